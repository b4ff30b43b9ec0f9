"""What became of each case, and of the whole corpus."""

from collections import Counter
from dataclasses import dataclass

from profaudit.results.check import CheckResult, Verdict
from profaudit.results.status import ExitStatus

_OUTCOMES = {
    ExitStatus.VERIFIED: "passed",
    ExitStatus.INCONCLUSIVE: "not verified",
    ExitStatus.BAD_INPUT: "with bad input",
    ExitStatus.FAILED: "failed",
}
"""From best to worst. A wrong profile is a fact, whatever became of the other cases."""


@dataclass(frozen=True, slots=True)
class Problem:
    """Why a case has no result: its input is bad, or profaudit itself broke down."""

    exit_status: int
    summary: str
    remedy: str

    @property
    def verdict(self) -> Verdict | None:
        return Verdict.INCONCLUSIVE if self.exit_status == ExitStatus.INCONCLUSIVE else None


@dataclass(frozen=True, slots=True)
class CaseResult:
    name: str
    outcome: CheckResult | Problem

    @property
    def check(self) -> CheckResult | None:
        return self.outcome if isinstance(self.outcome, CheckResult) else None

    @property
    def label(self) -> str:
        allowed = self.check is not None and self.check.deciding.allowed
        return f"{self.outcome.verdict or 'bad input'}{' (allowed)' if allowed else ''}"


@dataclass(frozen=True, slots=True)
class CorpusResult:
    corpus: str
    cases: tuple[CaseResult, ...]
    """In the order of the file."""

    @property
    def deciding(self) -> CaseResult:
        """The first of the worst."""
        nothing = Problem(ExitStatus.INCONCLUSIVE, self.summary, "add a [[case]] table")
        return max(self.cases, key=_gravity, default=CaseResult(self.corpus, nothing))

    @property
    def verdict(self) -> Verdict | None:
        return self.deciding.outcome.verdict

    @property
    def exit_status(self) -> int:
        return int(self.deciding.outcome.exit_status)

    @property
    def summary(self) -> str:
        if not self.cases:
            return "the corpus lists no case, so nothing was verified"
        counts = Counter(case.outcome.exit_status for case in self.cases)
        total = len(self.cases)
        parts = [f"{counts.pop(0, 0):,} of {total:,} {'case' if total == 1 else 'cases'} passed"]
        parts += [f"{counts[s]:,} {_OUTCOMES[s]}" for s in reversed(_OUTCOMES) if s in counts]
        return ", ".join(parts)

    @property
    def broke_down(self) -> bool:
        """Some case was never judged, through no fault of its input."""
        return any(case.check is None and case.outcome.verdict for case in self.cases)


def _gravity(case: CaseResult) -> tuple[int, bool, bool]:
    verdict = case.outcome.verdict
    rank = list(_OUTCOMES).index(ExitStatus(case.outcome.exit_status))
    return rank, verdict is not Verdict.AGREE, verdict is not Verdict.KNOWN_DIVERGENCE
