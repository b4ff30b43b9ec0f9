"""Look up an address among ranges that may overlap."""

from bisect import bisect_right
from collections.abc import Iterable
from functools import cached_property
from itertools import accumulate
from typing import Generic, TypeVar

T = TypeVar("T")


class Intervals(Generic[T]):
    """Half-open ranges, each with a value."""

    def __init__(self, items: Iterable[tuple[int, int, T]]) -> None:
        self._items = sorted(items, key=lambda item: item[0])
        self._starts = [item[0] for item in self._items]
        self._reach = list(accumulate((item[1] for item in self._items), max))

    def covering(self, address: int) -> list[tuple[int, int, T]]:
        """The ranges that hold `address`, by start, and then in the order given."""
        last = bisect_right(self._starts, address)
        first = bisect_right(self._reach, address, 0, last)
        return [item for item in self._items[first:last] if address < item[1]]

    def around(self, address: int) -> tuple[int, int]:
        """A half-open stretch that holds `address`, in which `covering` gives one answer."""
        index = bisect_right(self._bounds, address)
        if 0 < index < len(self._bounds):
            return self._bounds[index - 1], self._bounds[index]
        return address, address + 1

    @cached_property
    def _bounds(self) -> list[int]:
        return sorted({*self._starts, *(item[1] for item in self._items)})


def common(stretches: Iterable[tuple[int, int]]) -> tuple[int, int]:
    starts, ends = zip(*stretches, strict=True)
    return max(starts), min(ends)
