"""The exact difference of two tables, by function, largest first."""

from collections import Counter, defaultdict
from dataclasses import dataclass

from profaudit.compare.table import LABELS, WEIGHTS, Entry, Table, weight


@dataclass(frozen=True, slots=True)
class Difference:
    """One entry on which two profiles disagree. None means that a profile lacks it."""

    entry: Entry
    expected: int | None
    actual: int | None

    @property
    def size(self) -> int:
        if self.entry.kind in LABELS:
            return 0
        return abs((self.expected or 0) - (self.actual or 0))


@dataclass(frozen=True, slots=True)
class FunctionDifference:
    function: str
    expected_weight: int
    actual_weight: int
    distance: int
    """The sum of its counts' differences."""
    differences: tuple[Difference, ...]


@dataclass(frozen=True, slots=True)
class Comparison:
    compared: int
    """How many entries either profile has."""
    differing: int
    expected_weight: int
    actual_weight: int
    overlap: float
    """From 0 to 1: how much of their weight the two profiles put in the same places."""
    functions: tuple[FunctionDifference, ...] = ()

    @property
    def vacuous(self) -> bool:
        return not self.expected_weight and not self.actual_weight

    @property
    def agrees(self) -> bool:
        """Two empty profiles do not agree: nothing was shown to be right."""
        return not self.differing and not self.vacuous


def equality(entries: int, total: int) -> Comparison:
    """Of two equal tables."""
    return Comparison(entries, 0, total, total, 1.0 if total else 0.0)


def compare(expected: Table, actual: Table) -> Comparison:
    if expected == actual:
        return equality(len(expected), weight(expected))
    entries = expected.keys() | actual.keys()
    by_function: defaultdict[str, list[Difference]] = defaultdict(list)
    for entry in entries:
        if expected.get(entry) != actual.get(entry):
            difference = Difference(entry, expected.get(entry), actual.get(entry))
            by_function[entry.function].append(difference)
    expected_weights, actual_weights = _function_weights(expected), _function_weights(actual)
    functions = [
        FunctionDifference(
            name,
            expected_weights[name],
            actual_weights[name],
            distance=sum(each.size for each in differences if each.entry.kind in WEIGHTS),
            differences=tuple(sorted(differences, key=_largest_first)),
        )
        for name, differences in by_function.items()
    ]
    functions.sort(key=lambda each: (-each.distance, -each.differences[0].size, each.function))
    return Comparison(
        compared=len(entries),
        differing=sum(map(len, by_function.values())),
        expected_weight=expected_weights.total(),
        actual_weight=actual_weights.total(),
        overlap=_overlap(expected, actual),
        functions=tuple(functions),
    )


def _largest_first(difference: Difference) -> tuple[bool, int, Entry]:
    """Counts come before the totals that follow from them."""
    return difference.entry.kind not in WEIGHTS, -difference.size, difference.entry


def _function_weights(table: Table) -> Counter[str]:
    weights: Counter[str] = Counter()
    for entry, count in table.items():
        if entry.kind in WEIGHTS:
            weights[entry.function] += count
    return weights


def _overlap(first: Table, second: Table) -> float:
    """The sum, over all counts, of the smaller of its two shares. Scale does not matter."""
    first_weight, second_weight = weight(first), weight(second)
    if not first_weight or not second_weight:
        return 0.0
    shared = sum(
        min(count * second_weight, second.get(entry, 0) * first_weight)
        for entry, count in first.items()
        if entry.kind in WEIGHTS
    )
    return shared / (first_weight * second_weight)
