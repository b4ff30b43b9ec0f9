"""How far apart two profiles of different runs may be."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum

from profaudit.compare.comparison import Comparison
from profaudit.compare.drift import Drift
from profaudit.compare.table import WEIGHTS, Table

HOT_PERCENT = 99
"""The heaviest functions that together hold this much of the weight are hot, as in LLVM."""

LOST_FACTOR = 10
"""A hot function is lost when its share shrinks by more than this. Merely falling below the hot
cut-off would not do: the lightest hot function does that by chance in every other run."""


class Measure(StrEnum):
    OVERLAP = "min-overlap"
    HOT_LOST = "max-hot-lost"
    TOTAL_CHANGE = "max-total-change"
    SOURCE_OVERLAP = "min-source-overlap"


@dataclass(frozen=True, slots=True)
class Thresholds:
    """Overlaps and total change are percentages. With no limit at all, profiles must be equal."""

    min_overlap: float | None = None
    max_hot_lost: int | None = None
    max_total_change: float | None = None
    min_source_overlap: float | None = None


@dataclass(frozen=True, slots=True)
class Measurement:
    measure: Measure
    value: float
    limit: float
    passed: bool


def measurements(
    limits: Thresholds, comparison: Comparison, hot_lost: int, drift: Drift | None
) -> Iterator[Measurement]:
    """One for each limit that is set. Neither profile may be empty."""
    if (limit := limits.min_overlap) is not None:
        overlap = 100 * comparison.overlap
        yield Measurement(Measure.OVERLAP, overlap, limit, overlap >= limit)
    if (limit := limits.min_source_overlap) is not None:
        overlap = 100 * drift.overlap if drift else 0.0
        yield Measurement(Measure.SOURCE_OVERLAP, overlap, limit, overlap >= limit)
    if (limit := limits.max_hot_lost) is not None:
        yield Measurement(Measure.HOT_LOST, hot_lost, limit, hot_lost <= limit)
    if (limit := limits.max_total_change) is not None:
        before, after = comparison.expected_weight, comparison.actual_weight
        change = 100 * abs(after - before) / before
        yield Measurement(Measure.TOTAL_CHANGE, change, limit, change <= limit)


def lost_hot_functions(before: Table, after: Table) -> tuple[str, ...]:
    """Heaviest first."""
    return lost_hot(own_weights(before), own_weights(after))


def lost_hot(old: Counter[str], new: Counter[str], *, rescaled: bool = True) -> tuple[str, ...]:
    """Unless `rescaled`, the weights are of the same samples, and compare as they are."""
    old_total, new_total = (old.total(), new.total() or 1) if rescaled else (1, 1)
    return tuple(
        name
        for name in hot_functions(old)
        if new[name] * old_total * LOST_FACTOR < old[name] * new_total
    )


def own_weights(table: Table) -> Counter[str]:
    """Inlined code counts for the function it came from, so inlining loses no function."""
    weights: Counter[str] = Counter()
    for entry, count in table.items():
        if entry.kind in WEIGHTS:
            weights[entry.innermost] += count
    return weights


def hot_functions(weights: Counter[str]) -> Iterator[str]:
    needed, covered = HOT_PERCENT * weights.total(), 0
    for name, count in sorted(weights.items(), key=lambda item: (-item[1], item[0])):
        if 100 * covered >= needed:
            return
        covered += count
        yield name
