"""A cause with its gravity, and the shares above which a cause is a problem."""

from enum import Enum, auto
from typing import NamedTuple

from profaudit.check.result import Cause

# docs/doctor.md gives the reason for each.
REPEATS = 0.01
LOST = 0.01
AMBIGUOUS = 0.01
SLID = 0.05
MISFITS = 0.05
UNPROBED = 0.05
IMPOSSIBLE_RUNS = 0.10
BROKEN_STACKS = 0.20


class Gravity(Enum):
    PROBLEM = auto()
    LOSS = auto()
    """A note, unless nothing usable is left."""
    NOTE = auto()


class Symptom(NamedTuple):
    gravity: Gravity
    code: str
    text: str
    remedy: str = ""

    @property
    def cause(self) -> Cause:
        return Cause(self.code, self.text, self.remedy)


def problem_if(condition: bool) -> Gravity:
    return Gravity.PROBLEM if condition else Gravity.LOSS
