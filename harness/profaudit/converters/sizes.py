"""How much of a profile a bug moves."""

from collections.abc import Iterable

from profaudit.compare.comparison import FunctionDifference, compare
from profaudit.compare.table import Kind, Table
from profaudit.compare.thresholds import lost_hot_functions
from profaudit.results.check import Size

EVERYTHING = Size(100.0, empties=True)


def size_between(right: Table, found: Table) -> Size:
    comparison = compare(right, found)
    if comparison.expected_weight and not comparison.actual_weight:
        return Size(100.0, lost_hot_functions(right, found), True, comparison.expected_weight)
    moved = sum(map(_moved, comparison.functions))
    lost = lost_hot_functions(right, found) if moved else ()
    return size_of(moved, comparison.expected_weight, lost)


def size_of(moved: int, weight: int, lost_hot: tuple[str, ...] = ()) -> Size:
    return Size(100 * min(moved / (weight or 1), 1.0), lost_hot, moved=moved)


def largest(sizes: Iterable[Size]) -> Size:
    return max(
        sizes, key=lambda s: (s.empties, len(s.lost_hot_functions), s.moved_percent), default=Size()
    )


def _moved(function: FunctionDifference) -> int:
    """Calls are not part of the weight, but steer the compiler. A checksum decides on it all."""
    differences = function.differences
    if any(each.entry.kind is Kind.CHECKSUM for each in differences):
        return max(function.expected_weight, function.distance)
    calls = sum(each.size for each in differences if each.entry.kind is Kind.CALL)
    heads = sum(each.size for each in differences if each.entry.kind is Kind.HEAD)
    return max(function.distance, calls, heads)
