"""Which code each process has at which addresses, through forks, execs and exits."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from profref.addrspace.mappings import Load
from profref.model.extents import DisjointExtents, Extent, ExtentIndex


@dataclass(slots=True)
class Process:
    load: Load | None = None
    code: tuple[Extent, ...] = ()
    """Where the load puts the binary's code."""
    other_files: DisjointExtents = field(default_factory=DisjointExtents)
    fully_known: bool = False
    """The trace shows the `exec` that made its address space, so no mapping is missing."""
    ended: bool = False

    @property
    def extents(self) -> list[Extent]:
        return [*self.code, *self.other_files]

    def has_code_at(self, address: int) -> bool:
        in_binary = any(each.start <= address < each.end for each in self.code)
        return in_binary or self.other_files.at(address) is not None


class Processes:
    """Every process seen so far, by pid and by address."""

    def __init__(self) -> None:
        self.by_pid: dict[int, Process] = {}
        self._live, self._ended = ExtentIndex(), ExtentIndex()

    def __getitem__(self, pid: int) -> Process:
        return self.by_pid.get(pid) or Process()

    def fork(self, pid: int, parent: int) -> None:
        original = self[parent]
        copies = DisjointExtents(original.other_files)
        self._become(pid, replace(original, other_files=copies, ended=False))

    def exec(self, pid: int) -> None:
        self._become(pid, Process(fully_known=True))

    def exit(self, pid: int) -> None:
        self._become(pid, replace(self[pid], ended=True))

    def map_binary(self, pid: int, load: Load, code: Iterable[Extent]) -> None:
        """The binary's new load replaces the old one, and whatever was at its addresses."""
        process = self.by_pid.setdefault(pid, Process())
        self._set_load(process, load, tuple(code))
        for extent in process.code:
            self._index(process).remove(process.other_files.clear(extent))

    def map_other_file(self, pid: int, extent: Extent) -> None:
        """perf records no munmap: a file is known to be gone when another takes its place."""
        process = self.by_pid.setdefault(pid, Process())
        if any(map(extent.overlaps, process.code)):
            self._set_load(process, None, ())
        self._index(process).remove(process.other_files.put(extent))
        self._index(process).add([extent])

    def biases_at(self, address: int) -> set[int | None]:
        """What live processes have at `address`; None stands for another file.

        Ended processes answer only if no live one does: a last sample can follow the exit record.
        """
        return self._live.biases_at(address) or self._ended.biases_at(address)

    def _become(self, pid: int, process: Process) -> None:
        self._index(self[pid]).remove(self[pid].extents)
        self._index(process).add(process.extents)
        self.by_pid[pid] = process

    def _set_load(self, process: Process, load: Load | None, code: tuple[Extent, ...]) -> None:
        self._index(process).remove(process.code)
        self._index(process).add(code)
        process.load, process.code = load, code

    def _index(self, process: Process) -> ExtentIndex:
        return self._ended if process.ended else self._live
