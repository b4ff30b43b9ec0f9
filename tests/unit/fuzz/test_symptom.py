"""Which findings are the same."""

import pytest

from profaudit.compare.comparison import compare
from profaudit.compare.table import Entry, Kind
from profaudit.reduce.symptom import symptom_of
from profaudit.results.check import (
    Cause,
    Failure,
    FailureKind,
    Finding,
    Judgement,
    Stage,
    StageResult,
    State,
    Verdict,
)

RIGHT = {Entry(Kind.BODY, "f", "1"): 100, Entry(Kind.BODY, "g", "1"): 100}


def differing(f, g, stage=Stage.FINAL, verdict=Verdict.NEW_DIVERGENCE, **rest):
    comparison = compare(RIGHT, dict(zip(RIGHT, (f, g), strict=True)))
    return Judgement(
        "tool", verdict, "", stages=(StageResult(stage, State.DIFFER, comparison),), **rest
    )


def known(*ids):
    findings = tuple(Finding(each, "") for each in ids)
    return differing(1, 100, verdict=Verdict.KNOWN_DIVERGENCE, findings=findings)


def failed(kind, status=1, log=""):
    stage = StageResult(Stage.FINAL, State.FAILED, failure=Failure(kind, "", status, log))
    return Judgement("tool", Verdict.TOOL_FAILURE, "", stages=(stage,))


def error(text):
    return failed(FailureKind.ERROR, log=f"warning: 3 things\nerror: {text}")


LIKELY = {"causes": (Cause("likely-bug:x", ""),)}


@pytest.mark.parametrize(
    ("first", "second", "same"),
    [
        (differing(50, 100), differing(99, 7), True),  # No longer the largest, but still there.
        (differing(50, 100), differing(100, 50), False),
        (differing(50, 100), differing(150, 100), False),
        (differing(50, 100), differing(0, 0), False),
        (differing(50, 100), differing(50, 100, Stage.COUNTERS), False),
        (differing(50, 100), differing(50, 100, verdict=Verdict.INCONCLUSIVE), False),
        (differing(50, 100), Judgement("tool", Verdict.AGREE, ""), False),
        (differing(1, 100), known("a"), False),
        (known("a"), differing(1, 100), False),
        (known("a", "b"), known("b", "a"), True),
        (known("a"), known("b"), False),
        (differing(1, 100, **LIKELY), differing(100, 700, **LIKELY), True),
        (differing(1, 100), differing(1, 100, **LIKELY), False),
        (failed(FailureKind.CRASH, 11), failed(FailureKind.CRASH, 6), True),
        (failed(FailureKind.CRASH, 11), failed(FailureKind.HANG), False),
        (error("bad record 0x10 in /tmp/a"), error("bad record 0x2f in /tmp/b"), True),
        (error("bad record 0x10"), error("Invalid perf script input!"), False),
    ],
)
def test_whether_a_finding_persists(first, second, same):
    assert symptom_of(first).persists_in(second) is same
