"""Which process and which file each sample was taken in, for every file and not just the binary."""

from collections import defaultdict
from typing import NamedTuple

from profref.addrspace.placement import code_addresses
from profref.model.trace import KERNEL_PID, Comm, Event, Fork, Mmap, Sample

_PAGE_BITS = 12
_REGION_BITS = 26
_MOST_REGIONS = 64


class Spot(NamedTuple):
    pid: int | None
    """The sample's own; or else that of the only process with code at its address."""
    path: str | None
    """None where nothing is mapped."""


class Whereabouts:
    def __init__(self) -> None:
        self.names: dict[int, str] = {}
        """Each process's latest name; failing that, the name of the first file that it maps."""
        self._by_pid: dict[int, list[Mmap]] = {}
        self._by_region: defaultdict[int, list[Mmap]] = defaultdict(list)
        self._spots: dict[tuple[int | None, int], Spot] = {}

    def apply(self, event: Event) -> None:
        self._spots.clear()
        match event:
            case Mmap(executable=True):
                self._by_pid.setdefault(event.pid, []).append(event)
                self.names.setdefault(event.pid, event.path.rpartition("/")[2])
                first, last = (a >> _REGION_BITS for a in (event.start, event.start + event.size))
                for region in range(first, last + 1)[:_MOST_REGIONS]:
                    self._by_region[region].append(event)
            case Fork():
                self._by_pid[event.pid] = list(self._by_pid.get(event.parent, ()))
                self.names[event.pid] = self.names.get(event.parent, "")
            case Comm():
                self.names[event.pid] = event.name
                if event.by_exec:
                    self._by_pid[event.pid] = []

    def of(self, sample: Sample) -> Spot:
        address = next(code_addresses(sample), 0)
        key = sample.pid, address >> _PAGE_BITS
        spot = self._spots.get(key)
        if spot is None:
            spot = self._spots[key] = self._find(sample.pid, address)
        return spot

    def _find(self, pid: int | None, address: int) -> Spot:
        if pid is not None and pid in self._by_pid:
            candidates = [*self._by_pid.get(KERNEL_PID, ()), *self._by_pid[pid]]
        else:
            candidates = self._by_region.get(address >> _REGION_BITS, [])
        holders = [m for m in candidates if 0 <= address - m.start < m.size]
        owners = {mapping.pid for mapping in holders}
        if pid is None and len(owners) == 1:
            (pid,) = owners
        return Spot(pid, holders[-1].path if holders else None)
