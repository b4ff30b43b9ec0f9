"""Counting adjacent branch records with arrays. It is what both converters' counts come from."""

from collections.abc import Callable, Hashable, Iterable
from itertools import islice
from typing import Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from profref.fast.array_memo import Array, ArrayMemo
from profref.fast.batch import Numbers, record_of, starts_of
from profref.model.trace import BranchRecord

Branch = TypeVar("Branch", bound=Hashable)

SLOT_BITS = 23
MOST_WAITING = 1 << 18

_HALF, _LOW_HALF = np.uint64(32), np.uint64(0xFFFF_FFFF)
_NARROW_BITS, _NARROW = np.uint64(30), np.uint64(1 << 30)
"""Two addresses this small leave four bits of a word for the flags of their record."""

NONE = 0
"""The number of a record that is left out, and of what comes after a sample's newest record."""


class Numbering(Generic[Branch]):
    """A number for each branch that `interpret` makes of a record. It is asked once for each, and
    is given their sources, targets and flags."""

    def __init__(self, interpret: Callable[[Array, Array, Array], Iterable[Branch | None]]) -> None:
        self._interpret = interpret
        self._memo = ArrayMemo(3, SLOT_BITS)
        self._narrow_memo = ArrayMemo(1, SLOT_BITS)
        self._numbers: dict[Branch | None, int] = {None: NONE}
        self.branches: list[Branch | None] = [None]
        """By number."""

    def of(self, sources: Array, targets: Array, flags: NDArray[np.uint8]) -> Array:
        if len(sources) and (sources | targets).max() < _NARROW:  # As in most binaries.
            keys = sources << _NARROW_BITS | targets
            keys <<= np.uint64(4)
            keys += flags + np.uint8(1)
            return self._narrow_memo.of([keys], self._compute_narrow)
        return self._memo.of([sources, targets, flags + np.uint64(1)], self._compute)

    def _compute_narrow(self, rows: Array) -> list[int]:
        ends, flags = np.divmod(rows, np.uint64(16))
        return self._compute(np.hstack([*np.divmod(ends, _NARROW), flags]))

    def _compute(self, rows: Array) -> list[int]:
        known, before = self._numbers, len(self._numbers)
        branches = self._interpret(rows[:, 0], rows[:, 1], rows[:, 2] - np.uint64(1))
        numbers = [known.setdefault(branch, len(known)) for branch in branches]
        self.branches += reversed(list(islice(reversed(known), len(known) - before)))
        return numbers


def records_in(sources: Array, targets: Array, flags: Array) -> Iterable[BranchRecord]:
    return map(record_of, sources.tolist(), targets.tolist(), flags.tolist())


class Pairs:
    """How often each two numbers came together. Numbers are small, as `Numbering` gives them.

    Most seconds nearly always have the same first. That pair is counted in place; only the others
    are sorted.
    """

    def __init__(self) -> None:
        self._usual_firsts: Array = np.zeros(0, np.uint64)
        self._usual_counts: Numbers = np.zeros(0, np.int64)
        self._pairs: Array = np.zeros(0, np.uint64)
        self._counts: Numbers = np.zeros(0, np.int64)
        self._waiting: list[Array] = []
        self._size = 0

    def add(self, firsts: Array, seconds: Array) -> None:
        places = seconds.view(np.int64)
        if (lacking := int(places.max(initial=0)) + 1 - len(self._usual_firsts)) > 0:
            room = 0, max(lacking, len(self._usual_firsts))
            self._usual_firsts = np.pad(self._usual_firsts, room)
            self._usual_counts = np.pad(self._usual_counts, room)
        is_usual = self._usual_firsts.take(places) == firsts
        np.add.at(self._usual_counts, places, is_usual.astype(np.int64))
        others = np.flatnonzero(~is_usual)
        self._waiting.append(paired(firsts.take(others), seconds.take(others)))
        self._size += len(self._waiting[-1])
        if self._size >= max(MOST_WAITING, len(self._pairs)):
            self._count()

    def add_neighbours(self, numbers: Array, sizes: Numbers) -> None:
        """Each record of some samples, after the next newer one, or after `NONE`."""
        newer = np.roll(numbers, 1)
        newer[starts_of(sizes)[sizes > 0]] = NONE
        self.add(newer, numbers)

    def counts(self) -> tuple[Array, Array, Numbers]:
        """The firsts, the seconds and the counts of the distinct pairs."""
        self._count()
        return self._pairs >> _HALF, self._pairs & _LOW_HALF, self._counts

    def _count(self) -> None:
        usual = np.flatnonzero(self._usual_counts)
        usual_pairs = paired(self._usual_firsts[usual], usual.view(np.uint64))
        waiting = np.concatenate([*self._waiting, usual_pairs[:0]])
        pairs, counts = np.unique(waiting, return_counts=True)
        firsts, seconds, self._counts = sums(
            np.concatenate([self._pairs, usual_pairs, pairs]),
            np.concatenate([self._counts, self._usual_counts[usual], counts]),
        )
        self._pairs = paired(firsts, seconds)
        self._waiting, self._size, self._usual_counts[:] = [], 0, 0
        commonest_last = self._counts.argsort()
        self._usual_firsts[seconds[commonest_last]] = firsts[commonest_last]


def paired(firsts: Array, seconds: Array) -> Array:
    """Two small numbers as one."""
    return firsts << _HALF | seconds


def sums(pairs: Array, counts: Numbers) -> tuple[Array, Array, Numbers]:
    """The two halves of each distinct pair, and the sum of its counts."""
    order = pairs.argsort(kind="stable")
    pairs, is_new = pairs[order], np.ones(len(pairs), np.bool_)
    is_new[1:] = pairs[1:] != pairs[:-1]
    starts = np.flatnonzero(is_new)
    return pairs[starts] >> _HALF, pairs[starts] & _LOW_HALF, np.add.reduceat(counts[order], starts)


def without(places: Numbers, numbers: Array, sizes: Numbers) -> tuple[Array, Numbers]:
    """Samples, less their records at these ascending places."""
    if not len(places):
        return numbers, sizes
    gone = places.searchsorted(np.append(0, sizes.cumsum()))
    return np.delete(numbers, places), sizes - (gone[1:] - gone[:-1])


def bias_of_each(biases: Array, sizes: Numbers) -> Array:
    """Of each record, given that of each sample. One stands for all if they are equal."""
    return biases[:1] if biases.min() == biases.max() else biases.repeat(sizes)
