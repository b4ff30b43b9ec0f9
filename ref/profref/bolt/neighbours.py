"""How often each number follows another. This is a fast path: it knows nothing of branches."""

from array import array
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from numpy import uint64
    from numpy.typing import NDArray

START = 0
"""What the first number of a sequence follows. The others are from 1 to 2**32 - 1."""

BATCH_SIZE = 1 << 19
"""Fewer numbers than this are counted before NumPy would have been imported."""


class Neighbours:
    def __init__(self) -> None:
        self._counts: Counter[tuple[int, int]] = Counter()
        self._batch = array("Q")
        """Sequences that wait to be counted, each after a `START`."""
        self._is_long = False

    def add(self, sequence: Sequence[int], weight: int) -> None:
        if weight != 1:
            for pair in pairwise((START, *sequence)):
                self._counts[pair] += weight
            return
        self._batch.fromlist([START, *sequence])
        self._count_if_full()

    def add_array(self, sequences: "NDArray[uint64]") -> None:
        """Each comes after a `START`."""
        self._batch.frombytes(sequences.tobytes())
        self._count_if_full()

    def counts(self) -> dict[tuple[int, int], int]:
        self._count_batch()
        return {pair: count for pair, count in self._counts.items() if pair[1] != START}

    def _count_if_full(self) -> None:
        if len(self._batch) >= BATCH_SIZE:
            self._is_long = True
            self._count_batch()

    def _count_batch(self) -> None:
        self._counts.update(
            _pairs_by_sorting(self._batch) if self._is_long else pairwise(self._batch)
        )
        del self._batch[:]


def _pairs_by_sorting(numbers: "array[int]") -> dict[tuple[int, int], int]:
    """Equals `Counter(pairwise(numbers))`."""
    import numpy as np

    words = np.frombuffer(numbers, np.uint64)
    distinct, counts = np.unique(words[:-1] << 32 | words[1:], return_counts=True)
    pairs = zip((distinct >> 32).tolist(), (distinct & 0xFFFF_FFFF).tolist(), strict=True)
    return dict(zip(pairs, counts.tolist(), strict=True))
