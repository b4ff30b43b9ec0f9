"""Rewrite a trace's events so that tools which get the original wrong get them right."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from profref.addrspace import PlacedSample
from profref.addrspace.mappings import file_name, kernel_name
from profref.addrspace.placement import code_addresses
from profref.diagnostics import Diagnostics
from profref.formats.memo import BulkMemo, Memo
from profref.model.extents import Extent, ExtentIndex
from profref.model.fdata import Aggregate, Arrival, Run, Taken, add_taken
from profref.model.layout import Layout, page_start
from profref.model.trace import KERNEL_PID, BranchRecord, Comm, Event, Fork, Mmap, Sample

_FEW_FILES = 32
_PID = 1
_WRAP = 2**64


def at_preferred_address(
    placed: Iterable[PlacedSample], layout: Layout, binary: Path, *, kernel: bool
) -> Iterator[Event]:
    """The binary's samples, as if one process had run them all with no load bias.

    That leaves a tool nothing to get wrong about processes, file names, segments or slides.
    """
    pid = KERNEL_PID if kernel else _PID
    path = kernel_name(layout) if kernel else str(binary.absolute())
    for segment in layout.code_segments[: 1 if kernel else None]:
        start = page_start(segment.address)
        last = layout.code_segments[-1] if kernel else segment
        size = -page_start(start - last.address - last.memory_size)
        offset = page_start(segment.file_offset)
        if kernel and not layout.module:
            offset = dict(layout.anchors).get("_text", start)
        yield Mmap(pid, start, size, offset, path, build_id=layout.build_id)
    movers = Memo(_branch_mover, capacity=64)
    for sample, bias in placed:
        yield sample._replace(
            branches=movers[bias].of(sample.branches),
            stack=tuple([(frame - bias) % _WRAP for frame in sample.stack]),
            ip=_moved(sample.ip, bias),
            data_address=_moved(sample.data_address, bias),
            pid=_PID,
        )


def _moved(address: int | None, bias: int) -> int | None:
    return address and (address - bias) % _WRAP  # Zero means that there is no address.


def _branch_mover(bias: int) -> BulkMemo[BranchRecord, BranchRecord]:
    def move(branch: BranchRecord) -> BranchRecord:
        source, target = _moved(branch.source, bias), _moved(branch.target, bias)
        return branch._replace(source=source or 0, target=target or 0)

    return BulkMemo(move)


def without_trace_records(
    aggregate: Aggregate, function_at: Callable[[int], object | None]
) -> Aggregate:
    """Each branch apart from the run after it, as perf2bolt needs before it has `T` records.

    The run then only says whether its branch came from the same function.
    """
    runs: dict[Run, Taken] = {}
    for (source, start, end), taken in aggregate.runs.items():
        assert isinstance(source, int)
        parts = {Run(source, start): taken}
        if end is not None:
            is_inside = function_at(source) is function_at(start)
            arrival = Arrival.FROM_INSIDE if is_inside else Arrival.FROM_OUTSIDE
            parts[Run(arrival, start, end)] = Taken(taken.times)
        for run, more in parts.items():
            add_taken(runs, run, more)
    return Aggregate(runs)


def without_deleted_marks(events: Iterable[Event]) -> Iterator[Event]:
    """LLVM's tools take ` (deleted)` for part of the file's name."""
    for event in events:
        if isinstance(event, Mmap):
            event = replace(event, path=event.path.removesuffix(" (deleted)"))
        yield event


def for_one_address_space(events: Iterable[Event], diagnostics: Diagnostics) -> Iterator[Event]:
    """Only samples and executable mappings, for llvm-profgen.

    It knows one load address for each file name: the last one announced. So a file's mappings
    are announced again whenever a sample runs it at another address.
    """
    spaces = _Spaces()
    sampled: set[int] = set()
    for event in events:
        if isinstance(event, Sample):
            if event.pid is not None:
                sampled.add(event.pid)
            yield from spaces.reminders_for(event)
            yield event
        elif isinstance(event, Mmap) and event.executable:
            yield from spaces.add(event)
        elif isinstance(event, Fork):
            spaces.by_pid[event.pid] = dict(spaces.by_pid.get(event.parent, {}))
        elif isinstance(event, Comm) and event.by_exec:
            spaces.by_pid.pop(event.pid, None)
    if len(sampled) > 1:
        diagnostics.warn(
            "several-processes",
            f"the samples are from {len(sampled)} processes, and the plain form cannot say which."
            " If they ran different programs at the same addresses, pass --binary",
        )


_Load = tuple[Mmap, ...]
"""One file's mappings in one process, oldest first."""


class _Spaces:
    def __init__(self) -> None:
        self.by_pid: dict[int, dict[str, _Load]] = {}
        self._announced: dict[str, _Load] = {}
        self._moved: set[str] = set()
        """Files that have been loaded at more than one address. Only they need reminders."""
        self._ever_mapped = ExtentIndex()
        self._numbers: dict[str, int] = {}
        self._names: list[str] = []
        """By the number that an extent has for its third field."""

    def add(self, mapping: Mmap) -> Iterator[Mmap]:
        name, space = file_name(mapping), self.by_pid.pop(mapping.pid, {})
        self.by_pid[mapping.pid] = space
        if not name or mapping.path.startswith(("[", "//")):
            yield mapping
            return
        if (number := self._numbers.setdefault(name, len(self._names))) == len(self._names):
            self._names.append(name)
        self._ever_mapped.add([Extent(mapping.start, mapping.start + mapping.size, number)])
        # Mapping the same part of a file again starts a new load.
        load = space.get(name, ())
        if any(earlier.file_offset >= mapping.file_offset for earlier in load):
            load = ()
        yield from self._announce(name, load)
        space[name] = (*load, mapping)
        if self._announced.get(name, space[name])[0].start != space[name][0].start:
            self._moved.add(name)
        self._announced[name] = space[name]
        yield mapping

    def reminders_for(self, sample: Sample) -> Iterator[Mmap]:
        if not self._moved:
            return
        space = self.by_pid.get(-2 if sample.pid is None else sample.pid) or self._holder(sample)
        names = self._names_at(_addresses(sample)) if len(space) > _FEW_FILES else space.keys()
        for name in sorted(name for name in names if name in self._moved and name in space):
            load = space[name]
            if self._is_stale(name, load) and any(_holds(load, a) for a in _addresses(sample)):
                yield from self._announce(name, load)

    def _is_stale(self, name: str, load: _Load) -> bool:
        return bool(load) and self._announced[name][0].start != load[0].start

    def _announce(self, name: str, load: _Load) -> Iterator[Mmap]:
        if self._is_stale(name, load):
            self._announced[name] = load
            yield from load

    def _holder(self, sample: Sample) -> dict[str, _Load]:
        """The newest process that has code where the sample ran."""
        for address in code_addresses(sample):
            names = self._names_at([address])
            for space in reversed(self.by_pid.values()) if names else ():
                if any(_holds(space[name], address) for name in space.keys() & names):
                    return space
        return {}

    def _names_at(self, addresses: Iterable[int]) -> set[str]:
        """The files that any process has ever had there."""
        numbers = set().union(*map(self._ever_mapped.biases_at, addresses))
        return {self._names[number or 0] for number in numbers}


def _addresses(sample: Sample) -> Iterator[int]:
    yield from code_addresses(sample)
    yield from sample.stack


def _holds(load: _Load, address: int) -> bool:
    return any(0 <= address - mapping.start < mapping.size for mapping in load)
