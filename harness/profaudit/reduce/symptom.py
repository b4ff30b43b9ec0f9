"""What makes two findings the same one. `fuzz` groups by it, and `reduce` preserves it."""

import re
from dataclasses import dataclass

from profaudit.compare.comparison import Comparison, Difference
from profaudit.results.check import Failure, FailureKind, Judgement, StageResult, Verdict

_LIKELY, _PROBABLY = "likely-bug:", "probably "
_COMPLAINT = re.compile(r"(?i)(?:error|assertion|what\(\)|unreachable)\W*(.*)")


@dataclass(frozen=True)
class Symptom:
    verdict: Verdict
    known: tuple[str, ...] = ()
    """The ledger's ids. They say all that there is to say, so the other fields are then empty."""
    stage: str = ""
    """The first that goes wrong."""
    detail: str = ""
    """How the tool failed, or which kind of number is wrong, and in which direction."""
    function: str = ""
    """Where the largest difference is."""

    def __str__(self) -> str:
        return ", ".join(self.known) or f"{self.stage}: {self.detail}"

    def persists_in(self, judgement: Judgement) -> bool:
        """In a smaller case another difference may be the largest, so look at all of them."""
        other, first = symptom_of(judgement), judgement.first_divergence
        if other is None or other.detail.startswith(_PROBABLY) or not (first and first.comparison):
            return other == self
        if other.known or (other.verdict, other.stage) != (self.verdict, self.stage):
            return other == self
        return any(
            _detail(difference, first.comparison) == self.detail
            for function in first.comparison.functions
            if function.function == self.function
            for difference in function.differences
        )


def symptom_of(judgement: Judgement) -> Symptom | None:
    """None if nothing is wrong, or if that could not be told."""
    first = judgement.first_divergence
    if first is None or judgement.verdict in (Verdict.AGREE, Verdict.INCONCLUSIVE):
        return None
    if judgement.findings:
        return Symptom(judgement.verdict, tuple(sorted(each.id for each in judgement.findings)))
    for cause in judgement.causes:
        if cause.code.startswith(_LIKELY):  # Its output is arbitrary, so details mean nothing.
            detail = f"{_PROBABLY}{cause.code.removeprefix(_LIKELY)}"
            return Symptom(judgement.verdict, (), first.stage.value, detail)
    return _unexplained(judgement.verdict, first)


def _unexplained(verdict: Verdict, first: StageResult) -> Symptom:
    if first.failure:
        return Symptom(verdict, (), first.stage.value, _failure_text(first.failure))
    assert first.comparison
    worst = first.comparison.functions[0]
    detail = _detail(worst.differences[0], first.comparison)
    return Symptom(verdict, (), first.stage.value, detail, worst.function)


def _detail(difference: Difference, comparison: Comparison) -> str:
    if comparison.expected_weight and not comparison.actual_weight:
        return "no counts"
    if difference.expected is None or difference.actual is None:
        direction = "invented" if difference.expected is None else "missing"
    else:
        direction = "too high" if difference.actual > difference.expected else "too low"
    return f"{difference.entry.kind} {direction}"


def _failure_text(failure: Failure) -> str:
    """Without this case's names and numbers. One memory error can raise any signal."""
    if failure.kind is FailureKind.HANG:
        return "hang"
    complaints = _COMPLAINT.findall(failure.log)
    complaint = re.sub(r"\S*[\d/_]\S*", "*", complaints[-1])[:80].strip() if complaints else ""
    return f"{failure.kind}: {complaint}" if complaint else str(failure.kind)
