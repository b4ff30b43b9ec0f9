"""Look up a number for each of very many branch records, with NumPy."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from profref.formats.perfdata import abi
from profref.formats.perfdata.events import branch_record
from profref.model.trace import BranchRecord

SLOT_BITS = 18

_OUTCOME = abi.MISPREDICTED | abi.PREDICTED
"""The flags that matter. The others hold a count of cycles, which would make most records new."""
_MIXERS = np.array([0x9E37_79B9_7F4A_7C15, 0xC2B2_AE3D_27D4_EB4F], np.uint64)

Words = NDArray[np.uint64]


class RecordNumbers:
    """A cache of `number_of(bias, record)`, in which each record has one possible slot."""

    def __init__(self, number_of: Callable[[int, BranchRecord], int]) -> None:
        self._number_of = number_of
        self._tags: dict[int, int] = {}
        self._slots = np.zeros((1 << SLOT_BITS, 4), np.uint64)
        """Source, target, outcome plus the bias's tag, and number. No tag is 0."""

    def of(self, packed: bytes, bias: int) -> Words:
        sources, targets, flags = np.frombuffer(packed, "<u8").reshape(-1, 3).T
        tag = self._tags.setdefault(bias, (len(self._tags) + 1) * (_OUTCOME + 1))
        keys = [sources, targets, flags & _OUTCOME | tag]
        hashes = (sources * _MIXERS[0] + targets + keys[2]) * _MIXERS[1]
        slots = (hashes >> 64 - SLOT_BITS).view(np.int64)
        numbers, is_miss = self._look_up(slots, keys)
        missed = np.flatnonzero(is_miss)
        # Records that want the same slot take turns.
        while len(missed):
            wanted, first = np.unique(slots[missed], return_index=True)
            self._store(wanted, [key[missed[first]] for key in keys], bias)
            numbers[missed], is_miss = self._look_up(slots[missed], [key[missed] for key in keys])
            missed = missed[is_miss]
        return numbers

    def _look_up(
        self, slots: NDArray[np.int64], keys: list[Words]
    ) -> tuple[Words, NDArray[np.bool_]]:
        *held, numbers = self._slots.take(slots, axis=0).T
        return numbers, (held[0] != keys[0]) | (held[1] != keys[1]) | (held[2] != keys[2])

    def _store(self, slots: NDArray[np.int64], keys: list[Words], bias: int) -> None:
        records = map(branch_record, *(key.tolist() for key in keys))
        numbers = np.array([self._number_of(bias, record) for record in records], np.uint64)
        self._slots[slots] = np.column_stack([*keys, numbers])
