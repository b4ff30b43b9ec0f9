"""Look up a number for each word of a large block of text, with NumPy."""

from collections.abc import Callable, Iterator

import numpy as np

from profref.formats.array_memo import Array, ArrayMemo
from profref.formats.memo import Memo
from profref.formats.perfscript.syntax import LONGEST_BRANCH

_SPACE = ord(" ")
_MASKS = np.array([2 ** (8 * size) - 1 for size in range(9)], np.uint64)
"""By size: the first so many bytes of eight."""


class WordNumbers:
    """A memo of `number_of(word)`."""

    def __init__(self, number_of: Callable[[bytes], int]) -> None:
        self._number_of = number_of
        self._by_width = Memo(ArrayMemo)

    def of(self, text: bytes, lines: int) -> Array | None:
        """`text` starts with a space and ends with a newline, and holds a word. None if it has
        any other control character, or a word too long to be a branch."""
        padded = text + bytes(LONGEST_BRANCH + 8)
        characters = np.frombuffer(padded, np.uint8, len(text))
        in_word = characters > _SPACE
        edges = np.flatnonzero(in_word[1:] != in_word[:-1]) + 1
        starts, sizes = edges[::2], edges[1::2] - edges[::2]
        if np.count_nonzero(characters < _SPACE) != lines or sizes.max() > LONGEST_BRANCH:
            return None
        # The key of a word is its bytes, filled up with zeros.
        width = -(-int(sizes.max()) // 8)
        windows = np.ndarray(len(text), f"V{8 * width}", padded, strides=(1,))
        keys = windows[starts].view("<u8").reshape(-1, width)
        masks = _MASKS[(np.arange(8 * width + 1)[:, None] - 8 * np.arange(width)).clip(0, 8)]
        keys &= masks.take(sizes, axis=0)
        return self._by_width[width].of(list(keys.T), self._compute)

    def _compute(self, rows: Array) -> Iterator[int]:
        return map(self._number_of, rows.view(f"S{rows[0].nbytes}").ravel().tolist())
