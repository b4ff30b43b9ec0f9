"""What `check-merge` found. Plain values, like a check's."""

from dataclasses import dataclass

from profaudit.compare.comparison import Comparison
from profaudit.results.check import Cause, Failure, Finding, Verdict


@dataclass(frozen=True, slots=True)
class MergePart:
    name: str
    weight: int = 1
    """As given: how many times it is to count."""
    counts: int = 0
    """The sum of its own counts."""
    found_weight: int | None = None
    """How many times the profile counts it, where that is shown to be not `weight`."""


@dataclass(frozen=True, slots=True)
class MergeResult:
    subject: str
    """The merged profile, or the tool."""
    verdict: Verdict
    parts: tuple[MergePart, ...]
    summary: str = ""
    flags: tuple[str, ...] = ()
    tool_version: str | None = None
    command: str = ""
    """How the tool was run."""
    failure: Failure | None = None
    comparison: Comparison | None = None
    """`expected` is the right merge."""
    problems: tuple[Cause, ...] = ()
    findings: tuple[Finding, ...] = ()
    allowed: bool = False
    """The findings pass: they are on the allow list, or small enough to tolerate."""
    notes: tuple[Cause, ...] = ()

    @property
    def exit_status(self) -> int:
        return 0 if self.allowed else self.verdict.exit_status

    @property
    def passed(self) -> bool:
        return self.exit_status == 0

    def __bool__(self) -> bool:
        """So that `assert check_merge(...)` can fail."""
        return self.passed
