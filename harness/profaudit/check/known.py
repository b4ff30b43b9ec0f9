"""Where a check consults the ledger of known divergences."""

from profaudit.check.reference import Outcome, Reference
from profaudit.check.result import FailureKind, Finding


def recognise(reference: Reference, outcome: Outcome) -> tuple[Finding, ...]:
    """The ledger's entries that together account for all of `outcome`, or none.

    `reference` holds the case and the LLVM version.
    """
    return ()


def reproduces(prediction: Reference, outcome: Outcome) -> bool:
    """Whether an altered reference gives exactly the tool's output, wherever it can be judged.

    Here two empty outputs are equal: that a bug loses everything is a prediction too.
    """
    compared = False
    for stage, run in outcome.runs.items():
        if run.failure and (
            stage is prediction.product or run.failure.kind in (FailureKind.HANG, FailureKind.CRASH)
        ):
            return False
        if run.output is None:
            continue
        comparison = prediction.compare(stage, run.output)
        if prediction.can_judge(stage, comparison):
            if comparison.differing:
                return False
            compared = True
    return compared
