"""A cause with its gravity, and the shares above which a cause is a problem."""

from enum import Enum, auto
from typing import NamedTuple

from profaudit.results.check import Cause

# docs/doctor.md gives the reason for each.
LOST = 0.01
AMBIGUOUS = 0.01
SLID = 0.05
MISFITS = 0.05
STALE = 0.05
UNPROBED = 0.05
IMPOSSIBLE_RUNS = 0.10
BROKEN_STACKS = 0.20


class Gravity(Enum):
    PROBLEM = auto()
    HAZARD = auto()
    """LLVM's tool may not cope, but the reference does. A problem, unless a check has shown that
    the profile is right."""
    LOSS = auto()
    """A note, unless too little is left."""
    NOTE = auto()


class Symptom(NamedTuple):
    gravity: Gravity
    code: str
    text: str
    remedy: str = ""
    loss: float = 0.0
    """The share of the binary's own counts that it costs."""

    @property
    def cause(self) -> Cause:
        return Cause(self.code, self.text, self.remedy)

    @property
    def is_problem(self) -> bool:
        return self.gravity in (Gravity.PROBLEM, Gravity.HAZARD)


def problem_if(condition: bool) -> Gravity:
    return Gravity.PROBLEM if condition else Gravity.LOSS
