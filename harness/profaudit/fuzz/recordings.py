"""The ways to record one execution. However they differ, the truth of the run holds for each."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cache
from itertools import cycle
from pathlib import Path, PurePath
from typing import NamedTuple

from profaudit.converters import converter
from profaudit.doctor.hardware import Artefact
from profaudit.fuzz.dice import Dice
from profaudit.tools import ToolKind
from profaudit.truth import Execution, Mapping, Origin, Sampling, Stacks, samples
from profaudit.truth.timeline import Begin, End, timeline
from profref.formats.perfdata import write_perfdata
from profref.formats.perfscript import write_perfscript
from profref.model.trace import BranchRecord, Comm, Event, Exit, Fork, Mmap, Sample

FIRST_PID = 1000

_SMALL_PAGE = 4096
_IN_KERNEL = 0xFFFF_FFFF_8100_0100
_SLIDE_UNIT = 1 << 29
"""A multiple of every page size, and more than any generated program spans."""


class Processes(StrEnum):
    """The samples are dealt out among the processes, so their sum is the same."""

    ONE = "one process"
    IN_TURN = "one process after another"
    AT_ONCE = "two processes at once"
    FORKED = "a process and its forked child"
    AS_RUN = "the program's own threads and children"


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
    artefacts: tuple[Artefact, ...] = ()
    hidden_kernel: bool = False
    """An interrupt's other end is 0, as on Arm, and not an address in the kernel."""

    def __str__(self) -> str:
        sampling = self.sampling
        return (
            f"period {sampling.period}, depth {sampling.depth}, stacks: {sampling.stacks}, "
            f"{self.processes}, slid by {self.slides[0]:#x}, {self.page_size // 1024} KiB pages"
        ) + "".join(f", {each}" for each in self.artefacts)


def choose_recording(dice: Dice, execution: Execution, kind: ToolKind, perf: bool) -> Recording:
    """`perf` says whether llvm-profgen can read perf.data here."""
    is_for_bolt = not converter(kind).uses_source
    depth = dice.pick({1: 0.4, 2: 0.6, 4: 1, 8: 2, 16: 3, 32: 3, 64: 0.4})
    count = dice.choice([30, 300, 300, 1000]) * (2 if execution.interpreter else 1)
    period = max(1, execution.branches // count + dice.randrange(3))
    stacks = dice.pick({Stacks.NONE: 3, Stacks.WALKED: 4, Stacks.EXACT: 3})
    sharing = {Processes.IN_TURN: 1.0, Processes.AT_ONCE: 0.6, Processes.FORKED: 0.6}
    first, second = (unit * _SLIDE_UNIT for unit in dice.sample(range(0, 1 << 17, 4), 2))
    large_pages = execution.architecture == "aarch64" and dice.chance(0.3)
    recording = Recording(
        Sampling(period, depth, Stacks.NONE if is_for_bolt else stacks, dice.chance(0.2)),
        dice.pick({Processes.ONE: 10, **sharing}),
        (first, second),
        dice.choice([16384, 65536]) if large_pages else _SMALL_PAGE,
        mispredicts=dice.chance(0.4),
        is_perf_data=is_for_bolt or (perf and dice.chance(0.15 if stacks is Stacks.NONE else 0.02)),
    )
    return replace(
        recording,
        processes=Processes.AS_RUN if execution.children else recording.processes,
        artefacts=tuple(dice.some(dict.fromkeys(Artefact, 0.08))),
        hidden_kernel=dice.chance(0.5),
    )


def write_trace(
    execution: Execution, recording: Recording, path: Path, binary: Path | None = None
) -> None:
    """`binary` is the file to be converted, if that is not the program."""
    write = write_perfdata if recording.is_perf_data else write_perfscript
    with path.open("wb") as out:
        write(events(execution, recording, binary), out)


def events(
    execution: Execution, recording: Recording, binary: Path | None = None
) -> Iterator[Event]:
    layout = _read_layout(binary or execution.program)
    deal = _as_run if execution.children else _dealt_out
    for number, event in enumerate(deal(execution, recording, layout)):
        yield _with_artefacts(event, number, recording) if isinstance(event, Sample) else event


def _with_artefacts(sample: Sample, number: int, recording: Recording) -> Sample:
    """Each is in some of the samples only."""
    records, artefacts = list(sample.branches), recording.artefacts
    kernel = 0 if recording.hidden_kernel else _IN_KERNEL
    if Artefact.SKID in artefacts:
        del records[: min(number % 4, len(records) - 1)]
    if Artefact.INTERRUPTS in artefacts and number % 3 == 0:
        at = records[place := number % len(records)].target
        records[place:place] = BranchRecord(kernel, at), BranchRecord(at, kernel)
    if Artefact.INTERRUPTS in artefacts and recording.hidden_kernel and number % 2:
        records.insert(0, BranchRecord(records[0].target, kernel))
    if Artefact.REPEATS in artefacts and number % 5 == 0:
        records.insert(0, records[0])
    if Artefact.PADDING in artefacts and number % 7 == 0:
        records[1 + number % len(records) :] = []
        records += [BranchRecord(0, 0)] * (recording.sampling.depth - len(records))
    return sample._replace(branches=tuple(records))


def _as_run(execution: Execution, recording: Recording, layout: "_Layout") -> Iterator[Event]:
    """Each exec loads the program at the other slide."""
    slides, processes = cycle(recording.slides), dict[int, _Process]()
    for flow, event in timeline(execution, recording.sampling):
        if isinstance(event, Begin) and flow.origin is Origin.EXEC:
            processes[flow.pid] = _Process(flow.pid, next(slides), flow, layout, recording)
            yield Comm(flow.pid, flow.program.name, by_exec=True)
        elif isinstance(event, Begin) and flow.origin is Origin.FORK and flow.parent:
            slide = processes[flow.parent.pid].slide
            processes[flow.pid] = _Process(flow.pid, slide, flow, layout, recording)
            yield Fork(flow.pid, flow.parent.pid)
        elif isinstance(event, End) and flow.tid == flow.pid:
            yield Exit(flow.pid)
        elif isinstance(event, Mapping):
            yield processes[flow.pid].mmap(event)
        elif not isinstance(event, Begin | End):
            yield processes[flow.pid].sample(event.ip, event.branches, event.stack)


def _dealt_out(execution: Execution, recording: Recording, layout: "_Layout") -> Iterator[Event]:
    shape = recording.processes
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
    path: Path
    relocatable: bool
    largest_page: int
    """A kernel refuses a program that was linked for smaller pages than its own."""


def _read_layout(program: Path) -> _Layout:
    from elftools.elf.elffile import ELFFile

    with program.open("rb") as file:
        elf = ELFFile(file)
        alignment = min(segment["p_align"] for segment in elf.iter_segments("PT_LOAD"))
        return _Layout(program, elf["e_type"] == "ET_DYN", alignment)


class _Process:
    def __init__(
        self, pid: int, slide: int, execution: Execution, layout: _Layout, recording: Recording
    ) -> None:
        self.pid = pid
        self.slide = slide
        self._execution = execution
        self._layout = layout
        self._recording = recording
        self._own = [m for m in execution.mappings if m.path == str(layout.path)]
        self._move = cache(self._moved)
        self._record = cache(self._branch_record)

    def start(self) -> Iterator[Event]:
        if self._recording.is_perf_data:
            yield Comm(self.pid, self._execution.program.name, by_exec=True)
        yield from map(self.mmap, self._execution.mappings)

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
            return address + self.slide + _SLIDE_UNIT
        return address + self.slide if self._layout.relocatable else address

    def mmap(self, mapping: Mapping) -> Mmap:
        start, size, offset = self._move(mapping.start), mapping.size, mapping.file_offset
        page = self._recording.page_size
        if mapping.path == str(self._layout.path) and page <= self._layout.largest_page:
            before = start % page
            start, size, offset = start - before, size + before, offset - before
            size += -size % page
        path = mapping.path if mapping.path == "//anon" else f"/fuzz/{PurePath(mapping.path).name}"
        return Mmap(self.pid, start, size, offset, path)
