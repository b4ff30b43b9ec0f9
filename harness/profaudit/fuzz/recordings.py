"""The ways to record one execution. However they differ, the truth of the run holds for each."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum
from functools import cache
from pathlib import Path, PurePath
from typing import NamedTuple

from profaudit.converters import converter
from profaudit.fuzz.dice import Dice
from profaudit.tools import ToolKind
from profaudit.truth import Execution, Mapping, Sampling, Stacks, samples
from profref.formats.perfdata import write_perfdata
from profref.formats.perfscript import write_perfscript
from profref.model.trace import BranchRecord, Comm, Event, Exit, Fork, Mmap, Sample

FIRST_PID = 1000

_SMALL_PAGE = 4096
_SLIDE_UNIT = 1 << 29
"""A multiple of every page size, and more than any generated program spans."""


class Processes(StrEnum):
    """The samples are dealt out among the processes, so their sum is the same."""

    ONE = "one process"
    IN_TURN = "one process after another"
    AT_ONCE = "two processes at once"
    FORKED = "a process and its forked child"


@dataclass(frozen=True)
class Recording:
    sampling: Sampling
    processes: Processes = Processes.ONE
    slides: tuple[int, int] = (0, 0)
    """What each process adds to the addresses that the emulator chose."""
    page_size: int = _SMALL_PAGE
    """The kernel's. It rounds the program's mappings."""
    mispredicts: bool = False
    is_perf_data: bool = False

    def __str__(self) -> str:
        sampling = self.sampling
        return (
            f"period {sampling.period}, depth {sampling.depth}, stacks: {sampling.stacks}, "
            f"{self.processes}, slid by {self.slides[0]:#x}, {self.page_size // 1024} KiB pages"
        )


def choose_recording(dice: Dice, execution: Execution, kind: ToolKind, perf: bool) -> Recording:
    """`perf` says whether llvm-profgen can read perf.data here."""
    is_for_bolt = not converter(kind).uses_source
    depth = dice.pick({1: 0.4, 2: 0.6, 4: 1, 8: 2, 16: 3, 32: 3, 64: 0.4})
    count = dice.choice([30, 300, 300, 1000]) * (2 if execution.interpreter else 1)
    period = max(1, len(execution.history) // count + dice.randrange(3))
    stacks = dice.pick({Stacks.NONE: 3, Stacks.WALKED: 4, Stacks.EXACT: 3})
    sharing = {Processes.IN_TURN: 1.0, Processes.AT_ONCE: 0.6, Processes.FORKED: 0.6}
    first, second = (unit * _SLIDE_UNIT for unit in dice.sample(range(0, 1 << 17, 4), 2))
    large_pages = execution.architecture == "aarch64" and dice.chance(0.3)
    return Recording(
        Sampling(period, depth, Stacks.NONE if is_for_bolt else stacks, dice.chance(0.2)),
        dice.pick({Processes.ONE: 10, **sharing}),
        (first, second),
        dice.choice([16384, 65536]) if large_pages else _SMALL_PAGE,
        mispredicts=dice.chance(0.4),
        is_perf_data=is_for_bolt or (perf and dice.chance(0.15 if stacks is Stacks.NONE else 0.02)),
    )


def write_trace(execution: Execution, recording: Recording, path: Path) -> None:
    write = write_perfdata if recording.is_perf_data else write_perfscript
    with path.open("wb") as out:
        write(events(execution, recording), out)


def events(execution: Execution, recording: Recording) -> Iterator[Event]:
    shape, layout = recording.processes, _read_layout(execution.program)
    slides = recording.slides if shape is not Processes.FORKED else recording.slides[:1] * 2
    first, second = (
        _Process(FIRST_PID + number, slide, execution, layout, recording)
        for number, slide in enumerate(slides)
    )
    taken = list(samples(execution, recording.sampling))
    yield from first.start()
    for number, sample in enumerate(taken):
        is_late = shape is not Processes.ONE and number >= len(taken) // 3
        if is_late and number == len(taken) // 3:
            if shape is Processes.IN_TURN:
                yield Exit(first.pid)
            yield from (
                [Fork(second.pid, first.pid)] if shape is Processes.FORKED else second.start()
            )
        is_seconds = is_late and (shape is Processes.IN_TURN or number % 2)
        yield (second if is_seconds else first).sample(sample.ip, sample.branches, sample.stack)


class _Layout(NamedTuple):
    relocatable: bool
    largest_page: int
    """A kernel refuses a program that was linked for smaller pages than its own."""


def _read_layout(program: Path) -> _Layout:
    from elftools.elf.elffile import ELFFile

    with program.open("rb") as file:
        elf = ELFFile(file)
        alignment = min(segment["p_align"] for segment in elf.iter_segments("PT_LOAD"))
        return _Layout(elf["e_type"] == "ET_DYN", alignment)


class _Process:
    def __init__(
        self, pid: int, slide: int, execution: Execution, layout: _Layout, recording: Recording
    ) -> None:
        self.pid = pid
        self._slide = slide
        self._execution = execution
        self._layout = layout
        self._recording = recording
        self._own = [m for m in execution.mappings if m.path == str(execution.program)]
        self._move = cache(self._moved)
        self._record = cache(self._branch_record)

    def start(self) -> Iterator[Event]:
        if self._recording.is_perf_data:
            yield Comm(self.pid, self._execution.program.name, by_exec=True)
        yield from map(self._mmap, self._execution.mappings)

    def sample(
        self, ip: int, branches: tuple[tuple[int, int], ...], stack: tuple[int, ...]
    ) -> Sample:
        records = tuple(map(self._record, branches))
        return Sample(records, tuple(map(self._move, stack)), self._move(ip), self.pid)

    def _branch_record(self, branch: tuple[int, int]) -> BranchRecord:
        source, target = branch
        mispredicted = self._recording.mispredicts and (source ^ target) % 5 == 0
        return BranchRecord(self._move(source), self._move(target), mispredicted)

    def _moved(self, address: int) -> int:
        if not any(0 <= address - each.start < each.size for each in self._own):
            # The emulator packs libraries too close to the program for large pages.
            return address + self._slide + _SLIDE_UNIT
        return address + self._slide if self._layout.relocatable else address

    def _mmap(self, mapping: Mapping) -> Mmap:
        start, size, offset = self._move(mapping.start), mapping.size, mapping.file_offset
        page = self._recording.page_size
        if mapping in self._own and page <= self._layout.largest_page:
            before = start % page
            start, size, offset = start - before, size + before, offset - before
            size += -size % page
        path = mapping.path if mapping.path == "//anon" else f"/fuzz/{PurePath(mapping.path).name}"
        return Mmap(self.pid, start, size, offset, path)
