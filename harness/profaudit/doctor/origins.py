"""Which process and which file each sample was taken in, for every file and not just the binary."""

from collections import defaultdict
from typing import NamedTuple

from profref.addrspace.placement import code_addresses
from profref.model.extents import DisjointExtents, Extent, ExtentIndex
from profref.model.trace import KERNEL_PID, Comm, Event, Fork, Mmap, Sample


class Origin(NamedTuple):
    pid: int | None
    """The sample's own; or else that of the only process with code at its address."""
    path: str | None
    """None where nothing is mapped."""


class Origins:
    """Follows a trace's records in order. An extent's third field numbers its mapping."""

    def __init__(self) -> None:
        self.names: dict[int, str] = {}
        """Each process's latest name; failing that, the name of the first file that it maps."""
        self._mappings: list[Mmap] = []
        self._by_pid: defaultdict[int, DisjointExtents] = defaultdict(DisjointExtents)
        self._everywhere = ExtentIndex()
        self._unindexed: list[Extent] = []
        self._alike: dict[tuple[int, int], list[int]] = {}
        """By start and end: the latest mapping, after the latest of any other process if there is
        one. Many runs map the same addresses, so only the first of them is in `_everywhere`."""

    def apply(self, event: Event) -> None:
        match event:
            case Mmap(executable=True):
                extent = Extent(event.start, event.start + event.size, len(self._mappings))
                self._mappings.append(event)
                self._by_pid[event.pid].put(extent)
                earlier = self._alike.get(extent[:2], [])
                others = [n for n in earlier if self._mappings[n].pid != event.pid]
                self._alike[extent[:2]] = [*others[-1:], len(self._mappings) - 1]
                self._unindexed += [] if earlier else [extent]
                self.names.setdefault(event.pid, event.path.rpartition("/")[2])
            case Fork():
                self._by_pid[event.pid] = DisjointExtents(self._by_pid.get(event.parent, ()))
                self.names[event.pid] = self.names.get(event.parent, "")
            case Comm():
                self.names[event.pid] = event.name
                if event.by_exec:
                    self._by_pid[event.pid] = DisjointExtents()

    def of(self, sample: Sample) -> Origin:
        pid, mapping = self._find(sample)
        return Origin(pid, mapping.path if mapping else None)

    def mapping_of(self, sample: Sample) -> Mmap | None:
        return self._find(sample)[1]

    def _find(self, sample: Sample) -> tuple[int | None, Mmap | None]:
        address = next(code_addresses(sample), 0)
        if sample.pid is not None and sample.pid in self._by_pid:
            found = self._by_pid[sample.pid].at(address) or self._by_pid[KERNEL_PID].at(address)
            return sample.pid, self._mappings[found.bias or 0] if found else None
        if self._unindexed:
            self._everywhere.add(self._unindexed)
            self._unindexed.clear()
        firsts = (self._mappings[number or 0] for number in self._everywhere.biases_at(address))
        numbers = [n for each in firsts for n in self._alike[each.start, each.start + each.size]]
        if not numbers:
            return sample.pid, None
        latest = self._mappings[max(numbers)]
        is_sole = all(self._mappings[number].pid == latest.pid for number in numbers)
        return latest.pid if sample.pid is None and is_sole else sample.pid, latest
