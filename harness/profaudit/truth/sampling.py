"""Take samples of an execution, as a CPU's branch recorder and perf would."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum
from itertools import islice
from typing import NamedTuple

from profaudit.truth.execution import Execution
from profaudit.truth.stacks import MAX_WALK


class Stacks(StrEnum):
    NONE = "none"
    WALKED = "walked"
    """What following the frame pointer finds, as `perf record --call-graph fp` does."""
    EXACT = "exact"
    """Every call that has not returned, as a perfect unwinder would find."""


@dataclass(frozen=True)
class Sampling:
    period: int
    """Taken branches from one sample to the next."""
    depth: int = 32
    """Branches in a sample."""
    stacks: Stacks = Stacks.NONE
    both_ends: bool = False
    """Begin with a full sample of the run's first branches, and end with one of its last."""

    def __post_init__(self) -> None:
        if self.period < 1 or self.depth < 1:
            raise ValueError("the period and the depth must be at least 1")

    @classmethod
    def whole_run(cls, depth: int = 32, stacks: Stacks = Stacks.NONE) -> "Sampling":
        """Each range between two taken branches lies in exactly one sample.

        A range takes both its branches, so each sample begins with the last one's newest.
        """
        return cls(depth - 1, depth, stacks, both_ends=True)

    def windows(self, length: int, phase: int = 0) -> Iterator[range]:
        """The times in each sample, for a run of `length` taken branches after `phase` others."""
        stop = 0
        first = self.depth if self.both_ends else self.period - phase % self.period
        for stop in range(first, length + 1, self.period):
            yield range(max(stop - self.depth, 0), stop)
        if self.both_ends and stop < length:
            overlap = max(self.depth - self.period, 0)
            yield range(max(stop - overlap, length - self.depth, 0), length)


class Sample(NamedTuple):
    """Taken right after a branch, so the sampled address is the newest branch's target."""

    time: int
    """Of the newest branch."""
    ip: int
    branches: tuple[tuple[int, int], ...]
    """Source and target, newest first."""
    stack: tuple[int, ...]
    """The sampled address, then return addresses, innermost first. Empty without stacks."""


def samples(execution: Execution, sampling: Sampling) -> Iterator[Sample]:
    """Of one flow of control. `execution.flows()` gives the others."""
    branch_of = [(step.source, step.target) for step in execution.steps].__getitem__
    for window in sampling.windows(len(execution.history), execution.phase):
        branches = tuple(map(branch_of, execution.history[window.start : window.stop][::-1]))
        ip = branches[0][1]
        stack: tuple[int, ...] = ()
        if sampling.stacks is not Stacks.NONE:
            stack = (ip, *_return_addresses(execution, window.stop, sampling.stacks))
        yield Sample(window[-1], ip, branches, stack)


def _return_addresses(execution: Execution, time: int, kind: Stacks) -> Iterator[int]:
    stacks = execution.stacks
    if kind is Stacks.EXACT:
        return (call.end for call in stacks.calls(stacks.history[time]))
    return islice(stacks.walk(stacks.history[time]), MAX_WALK - 1)
