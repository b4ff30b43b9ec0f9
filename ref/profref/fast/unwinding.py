"""`profgen.unwinder`, with each distinct call stack kept once.

What a step does to the stack and to the counters depends on its two records alone. So that is
worked out once for each pair, and a sample only tallies its steps under their stacks.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from profref.fast.remember import remembered
from profref.image.arch import Kind
from profref.image.binary import Image
from profref.model.counters import EXTERNAL, Branch, CallSites, Range
from profref.profgen import unwinder
from profref.profgen.ranges import can_fall_through
from profref.profgen.samples import call_before
from profref.profgen.unwinder import UNKNOWN_CALL, Unwound

_CALL, _RETURN = Kind.CALL, Kind.RETURN
_MOST_WAITING = 1 << 14


@dataclass(slots=True, eq=False)
class _Step:
    """Undoing `branch`, given the source of the branch after it."""

    branch: Branch
    span: Range | None
    ran: bool
    """The span is code that can have run."""
    breaks: bool
    pushes: int | None
    pops: int | None
    is_plain: bool
    """The span ran, and the branch stays in the binary and leaves the stack alone."""
    earlier: dict[Branch, "_Step"]
    count: int = 0


@dataclass(slots=True, eq=False)
class _Stack:
    sites: CallSites
    callees: dict[int, "_Stack"]
    caller: "_Stack | None"
    """These two are the stacks that steps from here have led to."""
    steps: dict[_Step, int]


def _place(stack: _Stack) -> int:
    return next(iter(stack.steps)).branch[1] if stack.steps else 0


class Unwinder(unwinder.Unwinder):
    acts_as = remembered(unwinder.Unwinder.acts_as)

    def __init__(self, image: Image) -> None:
        super().__init__(image)
        self._waiting: list[tuple[CallSites, Sequence[Branch], int]] = []
        self._lost = _Stack((), {}, None, {})
        self._stacks: dict[CallSites, _Stack] = {}
        self._steps_before: defaultdict[int | None, dict[Branch, _Step]] = defaultdict(dict)

    def unwind(self, callers: CallSites, branches: Sequence[Branch], weight: int) -> None:
        self._waiting.append((callers, branches, weight))
        if len(self._waiting) >= _MOST_WAITING:
            self._unwind_waiting()

    def _unwind_waiting(self) -> None:
        """Samples of one place go together, so that their steps are in the processor's cache."""
        for sample in sorted(self._waiting, key=lambda sample: tuple(sample[1][:1])):
            self._unwind(*sample)
        self._waiting.clear()

    def _unwind(self, callers: CallSites, branches: Sequence[Branch], weight: int) -> None:
        stack = self._stack_of(callers)
        address, tally, steps = None, stack.steps, self._steps_before[None]
        for branch in branches:
            step = steps.get(branch)
            if step is None:
                step = steps[branch] = self._step(address, branch)
            tally[step] = tally.get(step, 0) + weight
            address, steps = branch[0], step.earlier
            if not step.is_plain:
                stack = self._undo(step, stack)
                tally = stack.steps

    def finish(self) -> Unwound:
        self._unwind_waiting()
        # With a function's stacks together, later stages find its data in the processor's cache.
        for stack in (*sorted(self._stacks.values(), key=_place), self._lost):
            if stack.steps:
                self._count_under(stack)
            stack.callees.clear()  # These are cycles, which the collector would take long to find.
        spans: defaultdict[Range | None, int] = defaultdict(int)
        for steps in self._steps_before.values():
            for step in steps.values():
                spans[step.span] += step.count
            steps.clear()
        for span, count in spans.items():
            self.tally_step(span, count)
        self._stacks.clear()
        self._lost.steps.clear()
        return super().finish()

    def _step(self, address: int | None, branch: Branch) -> _Step:
        source, target = branch
        span, ran = (None, False) if address is None else self._span(target, address)
        breaks = not (ran or address is None or target == address == EXTERNAL)
        kind, pushes, pops = self.acts_as(branch), None, None
        if kind is _RETURN:
            pushes = call_before(target, self.image) or UNKNOWN_CALL
        elif kind is _CALL:
            pops = source
        is_plain = ran and pushes is pops is None and source != EXTERNAL
        return _Step(branch, span, ran, breaks, pushes, pops, is_plain, self._steps_before[source])

    @remembered
    def _span(self, first: int, last: int) -> tuple[Range, bool]:
        return (first, last), can_fall_through(first, last, self.image)

    def _stack_of(self, sites: CallSites) -> _Stack:
        return self._stacks.get(sites) or self._stacks.setdefault(
            sites, _Stack(sites, {}, None, {})
        )

    def _undo(self, step: _Step, stack: _Stack) -> _Stack:
        if step.breaks or stack is self._lost:
            return self._lost
        if (site := step.pushes) is not None:
            if site not in stack.callees:
                stack.callees[site] = callee = self._stack_of((*stack.sites, site))
                callee.caller = stack
            return stack.callees[site]
        if not stack.sites or stack.sites[-1] != step.pops:
            return stack
        stack.caller = stack.caller or self._stack_of(stack.sites[:-1])
        return stack.caller

    def _count_under(self, stack: _Stack) -> None:
        counters = self._unwound.counters
        here = counters[stack.sites]
        ranges, branches = here.ranges, here.branches
        for step, count in stack.steps.items():
            step.count += count
            if step.ran:
                ranges[step.span] += count  # type: ignore[index]
            if step.is_plain:
                branches[step.branch] += count
                continue
            (source, target), earlier = step.branch, self._undo(step, stack)
            if target != EXTERNAL:
                counters[() if source == EXTERNAL else earlier.sites].branches[step.branch] += count
            if earlier is stack and stack.sites and step.pops is not None:
                self._unwound.surprises["call-not-on-stack"] += count
        if not (ranges or branches):
            del counters[stack.sites]
