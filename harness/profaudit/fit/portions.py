"""A profile's weight, cut up by what becomes of it."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from profaudit.results.fit import Fate, Misfit, Reason, Weights


class Outcome(NamedTuple):
    """What becomes of some counts of a function. The fields are `Misfit`'s."""

    fate: Fate
    reason: Reason | None = None
    new_name: str = ""
    place: str = ""
    shift: int = 0


EXACT = Outcome(Fate.EXACT)


class Portion(NamedTuple):
    function: str
    outcome: Outcome
    weight: int


def add_up(portions: Iterable[Portion]) -> tuple[Weights, tuple[Misfit, ...]]:
    totals: Counter[str] = Counter()
    weights: defaultdict[tuple[str, Reason], Counter[str]] = defaultdict(Counter)
    first: dict[tuple[str, Reason], Outcome] = {}
    for function, outcome, weight in portions:
        totals[outcome.fate] += weight
        if weight and outcome.reason:
            weights[function, outcome.reason][outcome.fate] += weight
            first.setdefault((function, outcome.reason), outcome)
    misfits = [
        Misfit(*key, Weights(**weights[key]), each.new_name, each.place, each.shift)
        for key, each in first.items()
    ]
    misfits.sort(key=lambda each: (bool(each.weights.unknown), -each.weights.total, each.function))
    return Weights(**totals), tuple(misfits)
