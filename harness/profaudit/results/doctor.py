"""What `doctor` found. Plain values, like a check's."""

from dataclasses import dataclass
from enum import StrEnum

from profaudit.results.check import Cause, Samples, Share
from profaudit.tools import ToolKind


class Health(StrEnum):
    HEALTHY = "healthy"
    UNHEALTHY = "unhealthy"


@dataclass(frozen=True, slots=True)
class DoctorResult:
    binary: str
    trace: str
    flags: tuple[str, ...]
    kind: ToolKind
    summary: str
    samples: Samples
    processes: tuple[Share, ...]
    files: tuple[Share, ...]
    problems: tuple[Cause, ...]
    notes: tuple[Cause, ...]
    traces: tuple[str, ...] = ()
    """All the recordings. `trace` is the first."""

    @property
    def verdict(self) -> Health:
        return Health.UNHEALTHY if self.problems else Health.HEALTHY

    @property
    def exit_status(self) -> int:
        return 1 if self.problems else 0

    @property
    def passed(self) -> bool:
        return not self.problems

    def __bool__(self) -> bool:
        """So that `assert doctor(...)` can fail."""
        return self.passed
