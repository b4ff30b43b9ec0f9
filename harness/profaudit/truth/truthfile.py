"""The truth file: what really ran, and which part of it each sample holds. See docs/truth.md."""

import base64
import json
import sys
import zlib
from array import array
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from profaudit.truth.arch import Flow
from profaudit.truth.errors import RecordError
from profaudit.truth.execution import Execution
from profaudit.truth.program import code_digest
from profaudit.truth.sampling import Sampling, Stacks
from profaudit.truth.stacks import MAX_WALK

FORMAT = "profaudit-truth"
VERSION = 1
OUTSIDE = -1
"""Stands for every address outside the program's own file: libraries and the dynamic loader."""


class TrueStep(NamedTuple):
    instructions: tuple[int, ...]
    """They ran in this order. The last is the taken branch, except in the run's tail."""
    flow: Flow
    target: int


class TrueStack(NamedTuple):
    caller: int
    """An index into `Truth.stacks`. Entry 0 is the empty stack."""
    call: int
    """The address of the innermost call that has not returned."""


@dataclass(frozen=True)
class Truth:
    """Addresses are the program's ELF addresses, or OUTSIDE."""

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
    """The instructions that ran after the last taken branch."""
    unwinds: frozenset[int]
    """The times of the steps that ended in a longjmp or at a landing pad."""
    sampled_frames: Sequence[int]
    """For each sample, how many of the innermost calls its stack lists before it skips one."""
    skipping_samples: frozenset[int]
    """The samples, by number, whose stack goes on after it has skipped a call."""

    def windows(self) -> Iterator[range]:
        """The times in each sample."""
        return self.sampling.windows(len(self.step_history))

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
            counts[self.steps[step].instructions[-1], self.steps[step].target] += count
        return counts


def truth_of(execution: Execution, sampling: Sampling) -> Truth:
    own = [m for m in execution.mappings if m.time == 0 and m.path == str(execution.program)]

    def elf_address(address: int) -> int:
        inside = any(0 <= address - mapping.start < mapping.size for mapping in own)
        return address - execution.bias if inside else OUTSIDE

    steps: dict[TrueStep, int] = {}
    step_index = []
    for step in execution.steps:
        addresses = tuple(dict.fromkeys(elf_address(i.address) for i in step.instructions))
        true_step = TrueStep(addresses, step.flow, elf_address(step.target))
        step_index.append(steps.setdefault(true_step, len(steps)))

    stacks = {TrueStack(-1, OUTSIDE): 0}
    stack_index: list[int] = []
    for caller, call, *_ in execution.stacks.frames:  # Callers come first.
        stack = TrueStack(stack_index[caller], elf_address(call.address)) if call else None
        stack_index.append(stacks.setdefault(stack, len(stacks)) if stack else 0)

    walks = [_walk(execution, w.stop, sampling) for w in sampling.windows(len(execution.history))]
    return Truth(
        program=execution.program.name,
        architecture=execution.architecture,
        code_digest=code_digest(execution.program),
        sampling=sampling,
        steps=list(steps),
        stacks=list(stacks),
        step_history=array("I", map(step_index.__getitem__, execution.history)),
        stack_history=array("I", map(stack_index.__getitem__, execution.stacks.history)),
        tail=tuple(dict.fromkeys(elf_address(i.address) for i in execution.tail)),
        unwinds=execution.stacks.unwinds,
        sampled_frames=array("I", (frames for frames, _ in walks)),
        skipping_samples=frozenset(number for number, (_, skips) in enumerate(walks) if skips),
    )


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


def write_truth(truth: Truth, out: BinaryIO) -> None:
    sampling = truth.sampling
    document = {
        "format": FORMAT,
        "version": VERSION,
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
    }
    fields = (f'"{k}":{json.dumps(v, separators=(",", ":"))}' for k, v in document.items())
    out.write(("{" + ",\n".join(fields) + "}\n").encode())


def parse_truth(data: bytes, path: Path) -> Truth:
    remedy = "give the file that `profaudit record --truth` wrote along with the trace"
    try:
        document = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise RecordError(f"{path}: not a truth file, or cut short", remedy=remedy) from error
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise RecordError(f"{path}: not a truth file", remedy=remedy)
    if document.get("version") != VERSION:
        raise RecordError(
            f"{path}: a truth file of version {document.get('version')}, not {VERSION}",
            remedy="record the program again with this version of profaudit",
        )
    try:
        truth = _from_document(document)
        _validate(truth, document)
    except (ValueError, TypeError, LookupError, zlib.error) as error:
        raise RecordError(f"{path}: the truth file is damaged ({error})", remedy=remedy) from error
    return truth


def _from_document(document: dict[str, Any]) -> Truth:
    period, depth, stacks, both_ends = document["sampling"]
    return Truth(
        program=document["program"],
        architecture=document["architecture"],
        code_digest=document["code_digest"],
        sampling=Sampling(period, depth, Stacks(stacks), both_ends),
        steps=[TrueStep(tuple(run), Flow(flow), to) for run, flow, to in document["steps"]],
        stacks=[TrueStack(*stack) for stack in document["stacks"]],
        step_history=_unpack(document["step_history"]),
        stack_history=_unpack(document["stack_history"]),
        tail=tuple(document["tail"]),
        unwinds=frozenset(document["unwinds"]),
        sampled_frames=_unpack(document["sampled_frames"]),
        skipping_samples=frozenset(document["skipping_samples"]),
    )


def _validate(truth: Truth, document: dict[str, Any]) -> None:
    """The totals repeat what the history says, so damage to either shows."""
    if len(truth.stack_history) != len(truth.step_history) + 1:
        raise ValueError("the histories differ in length")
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
