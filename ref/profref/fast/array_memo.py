"""A memo for whole arrays of keys at once, with NumPy."""

from collections.abc import Callable, Iterable

import numpy as np
from numpy.typing import NDArray

_MIXER = np.uint64(0x9E37_79B9_7F4A_7C15)

_FIRST_BITS = 13
_SLOTS_PER_KEY = 8

Array = NDArray[np.uint64]
Numbers = NDArray[np.int64]


class ArrayMemo:
    """A hash table with linear probing. A key is `width` 64-bit numbers.

    It grows to `2 ** slot_bits` slots, and then forgets. The value of the key that is all 0 is 0.
    """

    def __init__(self, width: int, slot_bits: int) -> None:
        self._most_bits = slot_bits
        self._held = 0
        self._slots = np.zeros((1 << min(slot_bits, _FIRST_BITS), width + 1), np.uint64)
        """Each holds a key, then its value."""

    def of(self, columns: list[Array], compute: Callable[[Array], Iterable[int]]) -> Array:
        """The value of each row. `compute` gets the keys that are not held, as rows."""
        values, missed = self._find(columns)
        if len(missed):
            keys = np.column_stack([column[missed] for column in columns])
            keys = keys[(order := np.lexsort(keys.T))]
            is_new = np.append(True, (keys[1:] != keys[:-1]).any(axis=1))
            computed = np.fromiter(compute(keys[is_new]), np.uint64)
            values[missed[order]] = computed[is_new.cumsum() - 1]
            self._keep(np.column_stack([keys[is_new], computed]))
        return values

    def _find(self, columns: list[Array]) -> tuple[Array, Numbers]:
        """The values, and the places of the keys that have none."""
        slots = self._homes(columns)
        values, is_miss = self._look_up(slots, columns)
        searching = np.flatnonzero(is_miss)
        missed, slots = [searching[:0]], slots[searching]
        while len(searching):
            is_taken = self._is_taken(slots)
            missed.append(searching[~is_taken])
            searching, slots = searching[is_taken], (slots[is_taken] + 1) % len(self._slots)
            values[searching], is_miss = self._look_up(slots, [c[searching] for c in columns])
            searching, slots = searching[is_miss], slots[is_miss]
        return values, np.concatenate(missed)

    def _keep(self, rows: Array) -> None:
        needed = _SLOTS_PER_KEY * (self._held + len(rows))
        if needed > len(self._slots):
            bits = min(needed.bit_length(), self._most_bits)
            if needed <= 1 << bits:
                rows = np.concatenate([rows, self._slots[self._slots[:, :-1].any(axis=1)]])
            self._slots, self._held = np.zeros((1 << bits, rows.shape[1]), np.uint64), 0
            rows = rows[: len(self._slots) // 2]
        self._held += len(rows)
        slots = self._homes(list(rows.T[:-1]))
        while len(rows):  # Of keys that want one free slot, the last gets it.
            is_free = ~self._is_taken(slots)
            self._slots[slots[is_free]] = rows[is_free]
            is_left = self._look_up(slots, list(rows.T[:-1]))[1]
            rows, slots = rows[is_left], (slots[is_left] + 1) % len(self._slots)

    def _homes(self, columns: list[Array]) -> Numbers:
        hashes = columns[0] * _MIXER
        for column in columns[1:]:
            hashes ^= hashes >> 32
            hashes += column
            hashes *= _MIXER
        hashes >>= 65 - len(self._slots).bit_length()
        return hashes.view(np.int64)

    def _is_taken(self, slots: Numbers) -> NDArray[np.bool_]:
        return np.asarray(self._slots[slots, :-1].any(axis=1))

    def _look_up(self, slots: Numbers, columns: list[Array]) -> tuple[Array, NDArray[np.bool_]]:
        *held, values = self._slots.take(slots, axis=0).T
        is_miss = held[0] != columns[0]
        for ours, column in zip(held[1:], columns[1:], strict=True):
            is_miss |= ours != column
        return values, is_miss
