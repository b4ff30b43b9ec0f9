"""Which code each process has at which addresses, through forks, execs and exits."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

from profref.addrspace.mappings import Load
from profref.formats.memo import Memo

_REGION_BITS = 26
_LARGEST_EXTENT = 2**32


class Extent(NamedTuple):
    """Run-time addresses that hold code: the binary's, or with no `bias`, another file's."""

    start: int
    end: int
    bias: int | None = None

    def overlaps(self, other: "Extent") -> bool:
        return self.start < other.end and other.start < self.end


@dataclass(frozen=True, slots=True)
class Process:
    load: Load | None = None
    extents: tuple[Extent, ...] = ()
    fully_known: bool = False
    """The trace shows the `exec` that made its address space, so no mapping is missing."""
    ended: bool = False

    def with_load(self, load: Load, code: Iterable[Extent]) -> "Process":
        """The binary's new load replaces the old one, and whatever was at its addresses."""
        ours = tuple(code)
        others = [e for e in self.extents if e.bias is None and not any(map(e.overlaps, ours))]
        return replace(self, load=load, extents=(*others, *ours))

    def with_other_file(self, extent: Extent) -> "Process":
        """perf records no munmap: a file is known to be gone when another takes its place."""
        unloaded = any(e.bias is not None and e.overlaps(extent) for e in self.extents)
        kept = [e for e in self.extents if not e.overlaps(extent)]
        if unloaded:
            return replace(self, load=None, extents=(*(e for e in kept if e.bias is None), extent))
        return replace(self, extents=(*kept, extent))


class Processes:
    """Every process seen so far, by pid and by address."""

    def __init__(self) -> None:
        self.by_pid: dict[int, Process] = {}
        # Many processes map the same file at the same place, so extents are counted, not listed.
        self._index: defaultdict[tuple[bool, int], Counter[Extent]] = defaultdict(Counter)
        self._biases = Memo(self._find_biases, 1 << 16)

    def __getitem__(self, pid: int) -> Process:
        return self.by_pid.get(pid) or Process()

    def __setitem__(self, pid: int, process: Process) -> None:
        old, new = _entries(self[pid]), _entries(process)
        self._count(old - new, -1)
        self._count(new - old, +1)
        self.by_pid[pid] = process
        self._biases.clear()

    def biases_at(self, address: int) -> set[int | None]:
        """What live processes have at `address`; None stands for another file.

        Ended processes answer only if no live one does: a last sample can follow the exit record.
        """
        return self._biases[address]

    def biases_ever_at(self, address: int) -> set[int | None]:
        """Likewise, of live and ended processes alike."""
        return self._biases_of(address, ended=False) | self._biases_of(address, ended=True)

    def _find_biases(self, address: int) -> set[int | None]:
        return self._biases_of(address, ended=False) or self._biases_of(address, ended=True)

    def _biases_of(self, address: int, *, ended: bool) -> set[int | None]:
        extents = self._index.get((ended, address >> _REGION_BITS), ())
        return {bias for start, end, bias in extents if start <= address < end}

    def all_extents(self) -> set[Extent]:
        return set().union(*self._index.values())

    def _count(self, entries: set[tuple[bool, Extent]], change: int) -> None:
        for ended, extent in entries:
            last = min(extent.end, extent.start + _LARGEST_EXTENT) - 1
            for region in range(extent.start >> _REGION_BITS, (last >> _REGION_BITS) + 1):
                extents = self._index[ended, region]
                extents[extent] += change
                if not extents[extent]:
                    del extents[extent]


def _entries(process: Process) -> set[tuple[bool, Extent]]:
    return {(process.ended, extent) for extent in process.extents}
