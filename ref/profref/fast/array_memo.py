"""A memo for whole arrays of keys at once, with NumPy."""

from collections.abc import Callable, Iterable

import numpy as np
from numpy.typing import NDArray

_MIXER = np.uint64(0x9E37_79B9_7F4A_7C15)

Array = NDArray[np.uint64]


class ArrayMemo:
    """A key is `width` 64-bit numbers, and has one possible slot, as in a CPU's cache.

    The value of the key that is all 0 is 0.
    """

    def __init__(self, width: int, slot_bits: int) -> None:
        self._shift = 64 - slot_bits
        self._slots = np.zeros((1 << slot_bits, width + 1), np.uint64)
        """Each holds a key, then its value."""

    def of(self, columns: list[Array], compute: Callable[[Array], Iterable[int]]) -> Array:
        """The value of each row. `compute` gets the keys that are not held, as rows."""
        hashes = np.zeros(len(columns[0]), np.uint64)
        for column in columns:
            hashes ^= hashes >> 32
            hashes += column
            hashes *= _MIXER
        slots = (hashes >> self._shift).view(np.int64)
        values, is_miss = self._look_up(slots, columns)
        missed = np.flatnonzero(is_miss)
        while len(missed):  # Keys that want the same slot take turns.
            slots_missed, keys = slots[missed], [column[missed] for column in columns]
            wanted, first = np.unique(slots_missed, return_index=True)
            rows = np.column_stack([column[first] for column in keys])
            self._slots[wanted] = np.column_stack([rows, np.fromiter(compute(rows), np.uint64)])
            values[missed], is_miss = self._look_up(slots_missed, keys)
            missed = missed[is_miss]
        return values

    def _look_up(
        self, slots: NDArray[np.int64], columns: list[Array]
    ) -> tuple[Array, NDArray[np.bool_]]:
        *held, values = self._slots.take(slots, axis=0).T
        is_miss = np.zeros(len(slots), np.bool_)
        for ours, column in zip(held, columns, strict=True):
            is_miss |= ours != column
        return values, is_miss
