"""Giving each branch and range of a sample its calling context.

The sampled stack is the context of the newest branch only. The unwinder plays the branches
backwards from there: undoing a call pops a frame, and undoing a return pushes one.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from profref.image.arch import Kind
from profref.image.binary import Image
from profref.model.counters import EXTERNAL, Branch, CallSites, Counters, Range
from profref.profgen.ranges import can_fall_through
from profref.profgen.samples import call_before

UNKNOWN_CALL = 0
"""The call site of a frame that returned to an address that follows no call."""


class Stack:
    """A stack of call sites. Equal stacks are one object, so they hash and compare at once."""

    __slots__ = ("_pushed", "below", "top")

    def __init__(self, below: "Stack | None" = None, top: int | None = None) -> None:
        self.below = below
        self.top = top
        self._pushed: dict[int, Stack] = {}

    def push(self, site: int) -> "Stack":
        stack = self._pushed.get(site)
        if stack is None:
            stack = self._pushed[site] = Stack(self, site)
        return stack

    def context(self) -> CallSites:
        """The call sites since the last external frame: what lies beyond one is unknown."""
        sites = []
        stack = self
        while stack.below is not None and stack.top != EXTERNAL:
            if stack.top:
                sites.append(stack.top)
            stack = stack.below
        return tuple(reversed(sites))


class State(NamedTuple):
    """A moment of the execution."""

    callers: Stack
    address: int | None
    """The source of the branch about to be taken. None at the sample itself."""
    lost: bool = False
    """The trace broke at a later moment, so the callers are unknown."""


def acts_as(branch: Branch, image: Image) -> Kind:
    """External code can only be judged by where it lands: just after a call, it has returned."""
    source, target = branch
    if instruction := image.code.at(source):
        return instruction.kind
    return Kind.CALL if call_before(target, image) is None else Kind.RETURN


def undo_branch(callers: Stack, branch: Branch, image: Image) -> Stack:
    """The stack before `branch` was taken, given the stack after."""
    source, target = branch
    kind = acts_as(branch, image)
    if kind is Kind.RETURN:
        return callers.push(call_before(target, image) or UNKNOWN_CALL)
    # A sample in a prologue lacks its caller's frame, and then there is nothing to pop.
    if kind is Kind.CALL and callers.below is not None and callers.top == source:
        return callers.below
    return callers


@dataclass(slots=True)
class Step:
    """Undoing one branch in one state: how often it was done, and where it leads."""

    earlier: State
    steps_from_earlier: dict[Branch, "Step"]
    count: int = 0


@dataclass
class Unwinder:
    """Counts steps. Each distinct step is worked out once, however many samples take it."""

    image: Image
    _empty: Stack = field(default_factory=Stack)
    _steps: defaultdict[State, dict[Branch, Step]] = field(
        default_factory=lambda: defaultdict(dict)
    )
    _possible: dict[Range, bool] = field(default_factory=dict)

    def start(self, sites: CallSites) -> State:
        """The state of a sample whose call stack has these call sites."""
        stack = self._empty
        for site in sites:
            stack = stack.push(site)
        return State(stack, None)

    def unwind(self, state: State, branches: Sequence[Branch], weight: int) -> None:
        steps = self._steps[state]
        for branch in branches:
            step = steps.get(branch)
            if step is None:
                earlier = self._step_back(state, branch)
                step = steps[branch] = Step(earlier, self._steps[earlier])
            step.count += weight
            state, steps = step.earlier, step.steps_from_earlier

    def counters(self) -> dict[Stack, Counters]:
        """A range counts under the callers that it ran with, and a branch under its source's."""
        counters: defaultdict[Stack, Counters] = defaultdict(Counters)
        for state, (source, target), step in self._all_steps():
            if state.address is not None and self._is_possible((target, state.address)):
                counters[state.callers].ranges[target, state.address] += step.count
            if target != EXTERNAL:
                callers = self._empty if source == EXTERNAL else step.earlier.callers
                counters[callers].branches[source, target] += step.count
        return counters

    def all_ranges(self) -> dict[Range, int]:
        """Every range between two records, possible or not."""
        ranges: defaultdict[Range, int] = defaultdict(int)
        for state, (_, target), step in self._all_steps():
            if state.address is not None:
                ranges[target, state.address] += step.count
        return ranges

    def surprises(self) -> Counter[str]:
        """How many branches there were, and how many did not fit the state they were undone in."""
        seen: Counter[str] = Counter()
        for state, (source, target), step in self._all_steps():
            seen["unwound-branches"] += step.count
            if target == state.address == EXTERNAL:
                seen["paired-external"] += 2 * step.count
            elif EXTERNAL in (target, state.address) and state.address is not None:
                seen["unpaired-external"] += step.count
            callers = state.callers
            kept = step.earlier.callers is callers and callers.below and not step.earlier.lost
            if kept and acts_as((source, target), self.image) is Kind.CALL:
                seen["call-not-on-stack"] += step.count
        return seen

    def _step_back(self, state: State, branch: Branch) -> State:
        source, target = branch
        continuous = (
            state.address is None
            or target == state.address == EXTERNAL
            or self._is_possible((target, state.address))
        )
        if state.lost or not continuous:
            # Records are missing, as after an interrupt, and they may have been calls or returns.
            return State(self._empty, source, lost=True)
        return State(undo_branch(state.callers, branch, self.image), source)

    def _is_possible(self, span: Range) -> bool:
        if span not in self._possible:
            self._possible[span] = can_fall_through(*span, self.image)
        return self._possible[span]

    def _all_steps(self) -> Iterator[tuple[State, Branch, Step]]:
        for state, steps in self._steps.items():
            for branch, step in steps.items():
                yield state, branch, step
