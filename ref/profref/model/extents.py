"""Stretches of run-time addresses, and two collections that find them without a scan."""

from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from operator import attrgetter
from typing import NamedTuple

_MOST_ANSWERS = 1 << 16


class Extent(NamedTuple):
    """Run-time addresses that hold code: the binary's, or with no `bias`, another file's."""

    start: int
    end: int
    bias: int | None = None

    def overlaps(self, other: "Extent") -> bool:
        return self.start < other.end and other.start < self.end


class DisjointExtents:
    def __init__(self, in_order: Iterable[Extent] = ()) -> None:
        self._extents = list(in_order)

    def __iter__(self) -> Iterator[Extent]:
        return iter(self._extents)

    def at(self, address: int) -> Extent | None:
        return next(iter(self._extents[self._under(Extent(address, address + 1))]), None)

    def put(self, extent: Extent) -> list[Extent]:
        """Add it in place of all that it overlaps, and return those."""
        return self._replace(extent, [extent])

    def clear(self, extent: Extent) -> list[Extent]:
        """Remove all that it overlaps, and return those."""
        return self._replace(extent, [])

    def _replace(self, extent: Extent, new: list[Extent]) -> list[Extent]:
        under = self._under(extent)
        old, self._extents[under] = self._extents[under], new
        return old

    def _under(self, extent: Extent) -> slice:
        first = bisect_right(self._extents, extent.start, key=attrgetter("end"))
        return slice(first, bisect_left(self._extents, extent.end, first, key=attrgetter("start")))


class ExtentIndex:
    """Extents that may overlap or repeat. Each is filed in the one or two cells that it touches,
    of a grid whose cells are somewhat larger than it."""

    def __init__(self) -> None:
        self._grids: dict[int, defaultdict[int, Counter[Extent]]] = {}
        """By the logarithm of the size of a cell."""
        self._answers: dict[int, set[int | None]] = {}

    def add(self, extents: Iterable[Extent]) -> None:
        self._count(extents, +1)

    def remove(self, extents: Iterable[Extent]) -> None:
        self._count(extents, -1)

    def biases_at(self, address: int) -> set[int | None]:
        found = self._answers.get(address)
        if found is None:
            if len(self._answers) >= _MOST_ANSWERS:
                self._answers.clear()
            found = self._answers[address] = {
                bias
                for bits, grid in self._grids.items()
                for start, end, bias in grid.get(address >> bits, ())
                if start <= address < end
            }
        return found

    def _count(self, extents: Iterable[Extent], change: int) -> None:
        self._answers.clear()
        for extent in extents:
            bits = (extent.end - extent.start).bit_length() | 0b11
            grid = self._grids.setdefault(bits, defaultdict(Counter))
            for cell in {extent.start >> bits, extent.end >> bits}:
                grid[cell][extent] += change
                if not grid[cell][extent]:
                    del grid[cell][extent]
