"""The truth file: what really ran, and which part of it each sample holds. See docs/truth.md."""

import base64
import json
import sys
import zlib
from array import array
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from profaudit.truth.arch import Flow, Instruction
from profaudit.truth.errors import RecordError, UnrecordableError
from profaudit.truth.execution import FIRST_PID, Execution, Origin
from profaudit.truth.program import code_digest, read_program
from profaudit.truth.sampling import Sampling, Stacks
from profaudit.truth.stacks import MAX_WALK

FORMAT = "profaudit-truth"
VERSION = 2
"""Version 1 has one flow of control. A run that has no more is still written as that."""
OUTSIDE = -1
"""Stands for every address outside the program's own file: libraries and the dynamic loader."""


class TrueStep(NamedTuple):
    instructions: tuple[int, ...]
    """They ran in this order. The last is the taken branch, except in a flow's tail."""
    flow: Flow
    target: int


class TrueStack(NamedTuple):
    caller: int
    """An index into `Truth.stacks`. Entry 0 is the empty stack."""
    call: int
    """The address of the innermost call that has not returned."""


class TrueFlow(NamedTuple):
    """A thread, or one run of a signal handler. Its tail is at the time after its last branch."""

    pid: int
    tid: int
    origin: Origin
    start: int
    length: int
    """How many branches it took."""
    phase: int


@dataclass(frozen=True)
class Truth:
    """What ran in one file. Addresses are its ELF addresses, or OUTSIDE.

    The flows that had the file mapped follow each other in time, however they really overlapped.
    """

    program: str
    architecture: str
    code_digest: str
    sampling: Sampling
    steps: Sequence[TrueStep]
    stacks: Sequence[TrueStack]
    step_history: Sequence[int]
    """The step at each time."""
    stack_history: Sequence[int]
    """The stack under which each step ran, and then the stack of the tail."""
    tail: tuple[int, ...]
    """What the last flow ran after its last taken branch. The others' tails are steps."""
    unwinds: frozenset[int]
    """The times of the steps that ended in a longjmp or at a landing pad."""
    sampled_frames: Sequence[int]
    """For each sample, how many of the innermost calls its stack lists before it skips one."""
    skipping_samples: frozenset[int]
    """The samples, by number, whose stack goes on after it has skipped a call."""
    flows: Sequence[TrueFlow]
    samples: int
    """In the whole recording, with those of the processes that did not map the file."""

    def windows(self) -> Iterator[range]:
        """The times in each sample."""
        for flow in self.flows:
            for window in self.sampling.windows(flow.length, flow.phase):
                yield range(flow.start + window.start, flow.start + window.stop)

    def calls(self, stack: int) -> tuple[int, ...]:
        """Outermost first."""
        calls = []
        while stack:
            stack, call = self.stacks[stack]
            calls.append(call)
        return tuple(reversed(calls))

    def step_counts(self) -> Counter[tuple[int, int]]:
        """How often each step ran under each stack, by (stack, step)."""
        return Counter(zip(self.stack_history, self.step_history, strict=False))

    def instruction_counts(self) -> Counter[int]:
        counts = Counter(self.tail)
        for step, count in Counter(self.step_history).items():
            for address in self.steps[step].instructions:
                counts[address] += count
        del counts[OUTSIDE]
        return counts

    def branch_counts(self) -> Counter[tuple[int, int]]:
        counts: Counter[tuple[int, int]] = Counter()
        for step, count in Counter(self.step_history).items():
            if self.steps[step].flow is not Flow.NEXT:
                counts[self.steps[step].instructions[-1], self.steps[step].target] += count
        return counts


def truths_of(execution: Execution, sampling: Sampling, *libraries: Path) -> list[Truth]:
    """Of each program that ran and can still be read, the first one first, and of `libraries`."""
    programs = dict.fromkeys(flow.program for flow in execution.flows() if flow.program.exists())
    files = {execution.program: None} | programs | {each.resolve(): None for each in libraries}
    return [truth_of(execution, sampling, file) for file in files]


def truth_of(execution: Execution, sampling: Sampling, file: Path | None = None) -> Truth:
    """Of a program or a library, by default the program that was started first."""
    file = file.resolve() if file else execution.program
    everything = list(execution.flows())
    flows = [flow for flow in everything if any(m.path == str(file) for m in flow.mappings)]
    if not flows:
        raise RecordError(f"{file}: the program never loaded it", remedy="name a file that it runs")
    history = _History(file)
    for flow in flows:
        history.add(flow, sampling)
    return Truth(
        program=file.name,
        architecture=flows[0].architecture,
        code_digest=code_digest(file),
        sampling=sampling,
        steps=list(history.steps),
        stacks=list(history.stacks),
        step_history=history.step_history,
        stack_history=history.stack_history,
        tail=history.tail,
        unwinds=frozenset(history.unwinds),
        sampled_frames=array("I", (frames for frames, _ in history.walks)),
        skipping_samples=frozenset(n for n, (_, skips) in enumerate(history.walks) if skips),
        flows=history.flows,
        samples=sum(1 for f in everything for _ in sampling.windows(len(f.history), f.phase)),
    )


class _History:
    """Puts flows one after another, in the ELF addresses of one file."""

    def __init__(self, file: Path) -> None:
        self.steps: dict[TrueStep, int] = {}
        self.stacks = {TrueStack(-1, OUTSIDE): 0}
        self.step_history = array("I")
        self.stack_history = array("I")
        self.tail: tuple[int, ...] = ()
        self.unwinds: list[int] = []
        self.walks: list[tuple[int, bool]] = []
        self.flows: list[TrueFlow] = []
        self._file = file
        self._segments = read_program(file).code

    def add(self, flow: Execution, sampling: Sampling) -> None:
        if self.flows:
            self.step_history.append(self._step(TrueStep(self.tail, Flow.NEXT, OUTSIDE)))
        start, length = len(self.step_history), len(flow.history)
        self.flows.append(TrueFlow(flow.pid, flow.tid, flow.origin, start, length, flow.phase))
        elf_address = cache(self._translator(flow))

        def addresses(instructions: Sequence[Instruction]) -> tuple[int, ...]:
            return tuple(dict.fromkeys(elf_address(each.address) for each in instructions))

        step_index = [
            self._step(TrueStep(addresses(step.instructions), step.flow, elf_address(step.target)))
            for step in flow.steps
        ]
        stack_index: list[int] = []
        for caller, call, *_ in flow.stacks.frames:  # Callers come first.
            stack = TrueStack(stack_index[caller], elf_address(call.address)) if call else None
            stack_index.append(self.stacks.setdefault(stack, len(self.stacks)) if stack else 0)

        self.step_history.extend(map(step_index.__getitem__, flow.history))
        self.stack_history.extend(map(stack_index.__getitem__, flow.stacks.history))
        self.tail = addresses(flow.tail)
        self.unwinds += (start + time for time in flow.stacks.unwinds)
        self.walks += (_walk(flow, w.stop, sampling) for w in sampling.windows(length, flow.phase))

    def _step(self, step: TrueStep) -> int:
        return self.steps.setdefault(step, len(self.steps))

    def _translator(self, flow: Execution) -> Callable[[int], int]:
        own = {each.timeless() for each in flow.mappings if each.path == str(self._file)}
        others = {each.timeless() for each in flow.mappings} - own
        if any(a.holds(b.start) or b.holds(a.start) for a in own for b in others):
            raise UnrecordableError(
                f"{self._file}: other code was mapped at its address, before or after it",
                remedy="keep the program from unloading it, or record without its truth",
            )

        def elf_address(address: int) -> int:
            mapping = next((each for each in own if each.holds(address)), None)
            if mapping is None:
                return OUTSIDE
            offset = address - mapping.start + mapping.file_offset
            return next(
                (
                    segment.address + offset - segment.file_offset
                    for segment in self._segments
                    if 0 <= offset - segment.file_offset < segment.size
                ),
                OUTSIDE,
            )

        return elf_address


def _walk(execution: Execution, time: int, sampling: Sampling) -> tuple[int, bool]:
    """How many frames of a sample's stack are right, and whether more follow."""
    if sampling.stacks is Stacks.NONE:
        return 0, False
    stacks = execution.stacks
    frame = stacks.history[time]
    if sampling.stacks is Stacks.EXACT:
        return sum(1 for _ in stacks.calls(frame)), False
    walked = list(stacks.walk(frame))[: MAX_WALK - 1]
    right = 0
    for address, call in zip(walked, stacks.calls(frame), strict=False):
        if address != call.end:
            break
        right += 1
    return right, right < len(walked)


def write_truth(truth: Truth, out: BinaryIO, others: Sequence[Truth] = ()) -> None:
    """`others` are those of more files in the same recording."""
    document = {"format": FORMAT, "version": VERSION, **_document(truth)}
    if others or len(truth.flows) > 1 or truth.samples > len(truth.sampled_frames):
        document["others"] = list(map(_document, others))
    else:
        document["version"] = 1
        del document["flows"], document["samples"]
    fields = (f'"{k}":{json.dumps(v, separators=(",", ":"))}' for k, v in document.items())
    out.write(("{" + ",\n".join(fields) + "}\n").encode())


def _document(truth: Truth) -> dict[str, Any]:
    sampling = truth.sampling
    return {
        "program": truth.program,
        "architecture": truth.architecture,
        "code_digest": truth.code_digest,
        "sampling": [sampling.period, sampling.depth, sampling.stacks, sampling.both_ends],
        "instructions": sorted(truth.instruction_counts().items()),
        "branches": sorted((*branch, count) for branch, count in truth.branch_counts().items()),
        "steps": truth.steps,
        "stacks": truth.stacks,
        "counts": sorted((*key, count) for key, count in truth.step_counts().items()),
        "tail": truth.tail,
        "unwinds": sorted(truth.unwinds),
        "skipping_samples": sorted(truth.skipping_samples),
        "sampled_frames": _pack(truth.sampled_frames),
        "step_history": _pack(truth.step_history),
        "stack_history": _pack(truth.stack_history),
        "flows": truth.flows,
        "samples": truth.samples,
    }


def parse_truth(data: bytes, path: Path, digest: str | None = None) -> Truth:
    """Of the file whose code has that digest, or failing that, of the first program."""
    remedy = "give the file that `profaudit record --truth` wrote along with the trace"
    try:
        document = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise RecordError(f"{path}: not a truth file, or cut short", remedy=remedy) from error
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise RecordError(f"{path}: not a truth file", remedy=remedy)
    if document.get("version") not in (1, VERSION):
        raise RecordError(
            f"{path}: a truth file of version {document.get('version')}, not 1 or {VERSION}",
            remedy="record the program again with this version of profaudit",
        )
    try:
        parts = [document, *document.get("others", ())]
        document = next((part for part in parts if part["code_digest"] == digest), document)
        truth = _from_document(document)
        _validate(truth, document)
    except (ValueError, TypeError, LookupError, zlib.error) as error:
        raise RecordError(f"{path}: the truth file is damaged ({error})", remedy=remedy) from error
    return truth


def _from_document(document: dict[str, Any]) -> Truth:
    period, depth, stacks, both_ends = document["sampling"]
    step_history, frames = _unpack(document["step_history"]), _unpack(document["sampled_frames"])
    flows = document.get("flows") or [(FIRST_PID, FIRST_PID, Origin.EXEC, 0, len(step_history), 0)]
    return Truth(
        program=document["program"],
        architecture=document["architecture"],
        code_digest=document["code_digest"],
        sampling=Sampling(period, depth, Stacks(stacks), both_ends),
        steps=[TrueStep(tuple(run), Flow(flow), to) for run, flow, to in document["steps"]],
        stacks=[TrueStack(*stack) for stack in document["stacks"]],
        step_history=step_history,
        stack_history=_unpack(document["stack_history"]),
        tail=tuple(document["tail"]),
        unwinds=frozenset(document["unwinds"]),
        sampled_frames=frames,
        skipping_samples=frozenset(document["skipping_samples"]),
        flows=[TrueFlow(pid, tid, Origin(origin), *times) for pid, tid, origin, *times in flows],
        samples=int(document.get("samples", len(frames))),
    )


def _validate(truth: Truth, document: dict[str, Any]) -> None:
    """The totals repeat what the history says, so damage to either shows."""
    if len(truth.stack_history) != len(truth.step_history) + 1:
        raise ValueError("the histories differ in length")
    starts = [0, *(flow.start + flow.length + 1 for flow in truth.flows)]
    if starts != [*(flow.start for flow in truth.flows), len(truth.stack_history)]:
        raise ValueError("the flows do not fit the history")
    if len(truth.sampled_frames) != sum(1 for _ in truth.windows()):
        raise ValueError("the number of samples does not fit the sampling")
    if max(truth.stack_history) >= len(truth.stacks) or any(
        not 0 <= stack.caller < index for index, stack in enumerate(truth.stacks) if index
    ):
        raise ValueError("a stack is missing or has no caller")
    totals = (
        (truth.instruction_counts(), dict(document["instructions"])),
        (truth.branch_counts(), {(a, b): n for a, b, n in document["branches"]}),
        (truth.step_counts(), {(a, b): n for a, b, n in document["counts"]}),
    )
    if any(computed != stated for computed, stated in totals):
        raise ValueError("the counts do not fit the history")


def _pack(numbers: Sequence[int]) -> str:
    return base64.b64encode(zlib.compress(_little_endian(array("I", numbers)))).decode()


def _unpack(text: str) -> Sequence[int]:
    return _little_endian(array("I", zlib.decompress(base64.b64decode(text))))


def _little_endian(words: "array[int]") -> "array[int]":
    if sys.byteorder == "big":
        words.byteswap()
    return words
