"""Differences that may be the reference's fault are set aside, and counted as not verified."""

from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from profaudit.compare.comparison import Comparison, compare
from profaudit.compare.table import WEIGHTS, Entry, Table, weight
from profaudit.results.check import Unverified


class Verification(NamedTuple):
    comparison: Comparison
    unverified: tuple[Unverified, ...] = ()
    unverified_percent: float = 0.0


def verify(expected: Table, actual: Table, why_unverified: Callable[[Entry], str]) -> Verification:
    """Compare, but for the functions that differ where there is a reason to distrust ours.

    Where the two sides are equal after all, the function is verified.
    No reason excuses an empty profile.
    """
    whole = compare(expected, actual)
    reasons = {
        function.function: reason
        for function in (whole.functions if whole.actual_weight else ())
        for difference in function.differences
        if (reason := why_unverified(difference.entry))
    }
    if not reasons:
        return Verification(whole)
    aside = {
        e for e in expected.keys() | actual.keys() if e.function in reasons and why_unverified(e)
    }
    weights = Counter(dict.fromkeys(reasons, 0))
    for entry in aside:
        if entry.kind in WEIGHTS:  # The larger count, so that a tool cannot hide one here.
            weights[entry.function] += max(expected.get(entry, 0), actual.get(entry, 0))
    ours, theirs = (
        {entry: count for entry, count in table.items() if entry not in aside}
        for table in (expected, actual)
    )
    return Verification(
        compare(ours, theirs),
        tuple(Unverified(name, reasons[name], count) for name, count in weights.most_common()),
        100 * weights.total() / (weights.total() + weight(ours) or 1),
    )
