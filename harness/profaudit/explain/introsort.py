"""The order in which libstdc++'s `std::sort` leaves equal items."""

from collections.abc import Callable, Iterable
from typing import TypeVar

T = TypeVar("T")

_SHORT = 16
"""A stretch this short is left to an insertion sort, which is stable."""


def introsorted(items: Iterable[T], key: Callable[[T], int]) -> list[T]:
    """Its fall-back to heapsort, for input that partitions very badly, is not followed."""
    keyed = [(key(item), item) for item in items]
    stretches = [(0, len(keyed))]
    while stretches:
        start, stop = stretches.pop()
        if stop - start > _SHORT:
            cut = _partition(keyed, start, stop)
            stretches += [(start, cut), (cut, stop)]
    return sorted((item for _, item in keyed), key=key)


def _partition(keyed: list[tuple[int, T]], start: int, stop: int) -> int:
    """Hoare's, around a median of three that is first moved to the front."""
    a, b, c = places = start + 1, (start + stop) // 2, stop - 1
    x, y, z = (keyed[place][0] for place in places)
    median = (b if y < z else c if x < z else a) if x < y else (a if x < z else c if y < z else b)
    keyed[start], keyed[median] = keyed[median], keyed[start]
    pivot, low, high = keyed[start][0], start + 1, stop - 1
    while True:
        while keyed[low][0] < pivot:
            low += 1
        while pivot < keyed[high][0]:
            high -= 1
        if low >= high:
            return low
        keyed[low], keyed[high] = keyed[high], keyed[low]
        low, high = low + 1, high - 1
