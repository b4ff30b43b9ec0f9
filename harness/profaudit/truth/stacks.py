"""The call stack at every time, by replaying the calls and returns of a run.

A tail call is a jump, so it leaves no frame. longjmp and exceptions drop several frames at once.
The log has no register values, so which frames follows from the code: see `_Replay.landings`.
Every return is checked against the stack, and a run that does not fit one stack is refused.
"""

import struct
from array import array
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple

from elftools.common.exceptions import ELFError

from profaudit.truth.arch import Effect, Flow, Instruction
from profaudit.truth.errors import UnrecordableError
from profaudit.truth.landing_pads import LandingPads
from profaudit.truth.steps import Mapping, Step, mapping_at

_FRAME_EFFECTS = (Effect.LINKS_FRAME, Effect.RESTORES_FRAME, Effect.CLOBBERS_FRAME)
MAX_WALK = 127
"""The kernel's default for perf_event_max_stack."""


class Frame(NamedTuple):
    """One activation of a function. With its callers, it is a whole stack."""

    caller: int
    """An index into `CallStacks.frames`."""
    call: Instruction | None
    """None in the outermost frame."""
    pointer: Effect = Effect.RESTORES_FRAME
    """What the function last did to the frame pointer. It starts with its caller's."""
    setjmps: frozenset[int] = frozenset()
    """Where a longjmp could come back to it."""


class Start(NamedTuple):
    """The stack that a flow of control begins with."""

    frames: Sequence[Frame] = (Frame(0, None),)
    """Outermost first."""
    is_handler: bool = False
    """The kernel called it, so it may return though no call was seen."""


@dataclass(frozen=True)
class CallStacks:
    frames: Sequence[Frame]
    history: Sequence[int]
    """The frame in which each step began, and then the frame that the last step led to."""
    unwinds: frozenset[int]
    """The times of the steps that ended in a longjmp or at a landing pad."""

    def calls(self, frame: int) -> Iterator[Instruction]:
        """The calls that have not returned, innermost first."""
        while call := self.frames[frame].call:
            yield call
            frame = self.frames[frame].caller

    def walk(self, frame: int) -> Iterator[int]:
        """The return addresses that following the frame pointer finds.

        A function that has not set the pointer (yet, any more, or at all) hides its own return
        address, and so its caller. One that keeps other data in the register ends the walk.
        """
        while (current := self.frames[frame]).call and current.pointer is not Effect.CLOBBERS_FRAME:
            if current.pointer is Effect.LINKS_FRAME:
                yield current.call.end
            frame = current.caller

    def fork(self, time: int, since_branch: Sequence[Instruction]) -> Start:
        """A copy of the stack, some instructions into the step at `time`."""
        current = self.frames[self.history[time]]
        chain = [current._replace(pointer=_last_frame_effect(since_branch) or current.pointer)]
        while chain[-1].call:
            chain.append(self.frames[chain[-1].caller])
        return Start([f._replace(caller=max(n - 1, 0)) for n, f in enumerate(reversed(chain))])


def replay(
    program: Path,
    distinct: Sequence[Step],
    steps: Sequence[int],
    mappings: Sequence[Mapping],
    start: Start,
) -> CallStacks:
    """Where a longjmp fits several frames, take the innermost that every later return fits."""
    machine = _Replay(distinct, mappings, start)
    known: dict[tuple[int, int], int] = {}
    frame = len(start.frames) - 1
    history = array("I", [frame])
    unwinds: list[int] = []
    untried: list[tuple[int, int]] = []
    tried: set[tuple[int, int]] = set()
    time = furthest = 0
    while time < len(steps):
        key = (frame, steps[time])
        after = known.get(key)
        if after is None:
            step = distinct[steps[time]]
            if landings := machine.landings(frame, step, time):
                fresh = [(time, f) for f in reversed(landings) if (time, f) not in tried]
                untried += fresh
                tried.update(fresh)
            elif (after := machine.advance(frame, step)) is not None:
                known[key] = after
        if after is None:
            furthest = max(furthest, time)
            if not untried:
                raise _lost(program, distinct[steps[furthest]])
            time, after = untried.pop()
            del history[time + 1 :]
            while unwinds and unwinds[-1] >= time:
                unwinds.pop()
            unwinds.append(time)
        history.append(frame := after)
        time += 1
    return CallStacks(machine.frames, history, frozenset(unwinds))


def _lost(program: Path, step: Step) -> UnrecordableError:
    return UnrecordableError(
        f"{program}: cannot follow its call stack: the return at {step.source:#x} goes to "
        f"{step.target:#x}, which is not its caller",
        remedy="a program that switches stacks (swapcontext, retpolines, a longjmp out of a "
        "signal handler) can only be recorded without --stacks and --truth",
    )


def _last_frame_effect(instructions: Sequence[Instruction]) -> Effect | None:
    return next((i.effect for i in reversed(instructions) if i.effect in _FRAME_EFFECTS), None)


def _may_unwind(step: Step) -> bool:
    return step.flow in (Flow.INDIRECT_JUMP, Flow.RETURN) and any(
        instruction.effect is Effect.SWITCHES_STACK for instruction in step.instructions
    )


class _Replay:
    def __init__(self, steps: Sequence[Step], mappings: Sequence[Mapping], start: Start) -> None:
        self.frames = list(start.frames)
        self._mappings = mappings
        self._is_handler = start.is_handler
        self._index = {frame: index for index, frame in enumerate(self.frames)}
        self._pads = cache(LandingPads)
        self._pointer: dict[int, Effect | None] = {}
        self._unwinders = {id(step) for step in steps if _may_unwind(step)}
        self._longjmp_targets = {
            step.target
            for step in steps
            if id(step) in self._unwinders and step.flow is Flow.INDIRECT_JUMP
        }

    def advance(self, frame: int, step: Step) -> int | None:
        """The frame after an ordinary step; None if it returns where nothing called."""
        current = self.frames[frame]
        if step.flow is Flow.RETURN:
            if current.call is None:
                return 0 if self._is_handler else None
            if current.call.end != step.target:
                return None
            if step.target not in self._longjmp_targets:
                return current.caller
            caller = self.frames[current.caller]
            return self._intern(caller._replace(setjmps=caller.setjmps | {step.target}))
        if pointer := self._last_frame_effect(step):
            frame = self._intern(current._replace(pointer=pointer))
        if step.flow is Flow.CALL:
            return self._intern(Frame(frame, step.instructions[-1]))
        return frame

    def landings(self, frame: int, step: Step, time: int) -> list[int]:
        """The frames that a longjmp or an exception may have reached, innermost first.

        A longjmp reaches a frame in which setjmp once returned to the same address. An exception
        reaches the innermost frame whose pending call has the target as its landing pad.
        """
        if id(step) not in self._unwinders:
            return []
        found = []
        while call := self.frames[frame].call:
            frame = self.frames[frame].caller
            if step.flow is Flow.INDIRECT_JUMP and step.target in self.frames[frame].setjmps:
                found.append(frame)
            elif not found and self._landing_pad(call, time) == step.target:
                return [frame]
        return found

    def _landing_pad(self, call: Instruction, time: int) -> int | None:
        mapping = mapping_at(self._mappings, call.address, time)
        if mapping is None or not Path(mapping.path).is_file():
            return None
        shift = mapping.start - mapping.file_offset
        try:
            pad = self._pads(Path(mapping.path)).of_call(call.end - 1 - shift)
        except (OSError, ELFError, LookupError, ValueError, struct.error) as error:
            raise UnrecordableError(
                f"{mapping.path}: cannot read its exception tables ({error})",
                remedy="record without --stacks and --truth",
            ) from error
        return None if pad is None else pad + shift

    def _last_frame_effect(self, step: Step) -> Effect | None:
        if id(step) not in self._pointer:
            self._pointer[id(step)] = _last_frame_effect(step.instructions)
        return self._pointer[id(step)]

    def _intern(self, frame: Frame) -> int:
        index = self._index.setdefault(frame, len(self.frames))
        if index == len(self.frames):
            self.frames.append(frame)
        return index
