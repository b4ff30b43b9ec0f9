"""Look up an address among ranges that may overlap."""

from bisect import bisect_right
from collections.abc import Iterable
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

    def next_change(self, address: int) -> int:
        """The next address at which `covering` gives another answer. One must cover this one."""
        following = bisect_right(self._starts, address)
        ends = [end for _, end, _ in self.covering(address)]
        return min(ends + self._starts[following : following + 1])
