"""Giving each branch and range of a sample its calling context.

The sampled stack is the context of the newest branch only. The unwinder plays the branches
backwards from there: undoing a call pops a frame, and undoing a return pushes one.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from profref.image.arch import Kind
from profref.image.binary import Image
from profref.model.counters import EXTERNAL, Branch, CallSites, Counters, Range
from profref.profgen import ranges
from profref.profgen.samples import call_before

UNKNOWN_CALL = 0
"""The call site of a frame that returned to an address that follows no call."""


class State(NamedTuple):
    """A moment of the execution."""

    callers: CallSites
    address: int | None = None
    """The source of the branch about to be taken. None at the sample itself."""
    lost: bool = False
    """The trace broke at a later moment, so the callers are unknown."""


@dataclass(slots=True)
class Unwound:
    counters: defaultdict[CallSites, Counters] = field(
        default_factory=lambda: defaultdict(Counters)
    )
    """By stack. `context_of` gives the part of one that is known."""
    all_ranges: defaultdict[Range, int] = field(default_factory=lambda: defaultdict(int))
    """Every range between two records, possible or not."""
    surprises: Counter[str] = field(default_factory=Counter)
    """How many branches there were, and how many did not fit the state they were undone in."""


def context_of(stack: CallSites) -> CallSites:
    """The call sites since the last external frame: what lies beyond one is unknown."""
    while EXTERNAL in stack:
        stack = stack[stack.index(EXTERNAL) + 1 :]
    return tuple(site for site in stack if site != UNKNOWN_CALL) if UNKNOWN_CALL in stack else stack


class Unwinder:
    def __init__(self, image: Image) -> None:
        self.image = image
        self._unwound = Unwound()

    def unwind(self, callers: CallSites, branches: Sequence[Branch], weight: int) -> None:
        state = State(callers)
        for branch in branches:
            earlier = self.step_back(state, branch)
            self.count_step(state, branch, earlier, weight)
            state = earlier

    def finish(self) -> Unwound:
        return self._unwound

    def step_back(self, state: State, branch: Branch) -> State:
        source, target = branch
        callers, address, lost = state
        continuous = (
            address is None
            or target == address == EXTERNAL
            or self.can_fall_through(target, address)
        )
        if lost or not continuous:
            # Records are missing, as after an interrupt, and they may have been calls or returns.
            return State((), source, lost=True)
        return State(self.undo_branch(callers, branch), source)

    def undo_branch(self, callers: CallSites, branch: Branch) -> CallSites:
        """The stack before `branch` was taken, given the stack after."""
        source, target = branch
        kind = self.acts_as(branch)
        if kind is Kind.RETURN:
            return (*callers, call_before(target, self.image) or UNKNOWN_CALL)
        # A sample in a prologue lacks its caller's frame, and then there is nothing to pop.
        if kind is Kind.CALL and callers and callers[-1] == source:
            return callers[:-1]
        return callers

    def count_step(self, state: State, branch: Branch, earlier: State, count: int) -> None:
        """A range counts under the callers that it ran with, and a branch under its source's."""
        source, target = branch
        callers, address, _ = state
        counters = self._unwound.counters
        span = None if address is None else (target, address)
        if span and self.can_fall_through(*span):
            counters[callers].ranges[span] += count
        if target != EXTERNAL:
            counters[() if source == EXTERNAL else earlier.callers].branches[branch] += count
        if callers and len(earlier.callers) == len(callers) and self.acts_as(branch) is Kind.CALL:
            self._unwound.surprises["call-not-on-stack"] += count
        self.tally_step(span, count)

    def tally_step(self, span: Range | None, count: int) -> None:
        """What is counted of a step whatever its callers. The newest has no range."""
        surprises = self._unwound.surprises
        surprises["unwound-branches"] += count
        if span:
            self._unwound.all_ranges[span] += count
            if span == (EXTERNAL, EXTERNAL):
                surprises["paired-external"] += 2 * count
            elif EXTERNAL in span:
                surprises["unpaired-external"] += count

    def acts_as(self, branch: Branch) -> Kind:
        """External code can only be judged by where it lands: just after a call, it returned."""
        source, target = branch
        if instruction := self.image.code.at(source):
            return instruction.kind
        return Kind.CALL if call_before(target, self.image) is None else Kind.RETURN

    def can_fall_through(self, first: int, last: int) -> bool:
        return ranges.can_fall_through(first, last, self.image)
