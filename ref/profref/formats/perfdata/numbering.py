"""Look up a number for each of very many branch records, with NumPy."""

from collections.abc import Callable, Iterator

import numpy as np

from profref.formats.array_memo import Array, ArrayMemo
from profref.formats.perfdata import abi
from profref.formats.perfdata.events import branch_record
from profref.model.trace import BranchRecord

_OUTCOME = abi.MISPREDICTED | abi.PREDICTED
"""The flags that matter. The others hold a count of cycles, which would make most records new."""


class RecordNumbers:
    """A memo of `number_of(bias, record)`."""

    def __init__(self, number_of: Callable[[int, BranchRecord], int]) -> None:
        self._number_of = number_of
        self._memo = ArrayMemo(3)
        self._tags: dict[int, int] = {}
        """Stands for a bias, in the place of the other flags. None is 0."""

    def of(self, packed: bytes, bias: int) -> Array:
        def compute(rows: Array) -> Iterator[int]:
            return (self._number_of(bias, branch_record(*row)) for row in rows.tolist())

        sources, targets, flags = np.frombuffer(packed, "<u8").reshape(-1, 3).T
        tag = self._tags.setdefault(bias, (len(self._tags) + 1) * (_OUTCOME + 1))
        return self._memo.of([sources, targets, flags & _OUTCOME | tag], compute)
