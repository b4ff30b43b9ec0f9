"""Parsing a block of `perf script` text with NumPy.

A *plain* line is any columns, a padded ip, and whole branch records that are parted by spaces:

    prefix   7f1b2c001040 0x7f1b2c001190/0x7f1b2c001000/P/-/-/0  0x7f1b2c0011c9/...
             '---ip-----'   '--source--'   '--target--' '-tail-'

Only the addresses are parsed here. What a tail or a prefix means is left to the plain reader.
"""

import binascii
import io
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from profref import limits
from profref.fast.array_memo import Array, ArrayMemo
from profref.fast.batch import Numbers, Records, flags_of
from profref.formats.perfscript.syntax import ADDRESS_WIDTH, branch_fields, branch_of

LONGEST_PREFIX = 200
LONGEST_TAIL = 56

_MARGIN = 2 * ADDRESS_WIDTH + LONGEST_TAIL
"""Spaces on both sides of a block, so that no look at a word's surroundings runs off it."""
_SPACE, _SLASH, _ZERO, _X = b" /0x"
_ZEROS = np.uint64(int.from_bytes(b"0" * 8))
_TAIL_SLOT_BITS = 18

_FIRST_BYTES = np.tril(np.full((LONGEST_TAIL + 1, LONGEST_TAIL), 0xFF, np.uint8), -1).view("<u8")
"""By size, the masks that keep the first so many bytes of a window."""
_DIGITS = _FIRST_BYTES[: ADDRESS_WIDTH + 1, :2].copy()
_PLACES = np.arange(1 << ADDRESS_WIDTH)
_LOWEST_BIT = np.log2(_PLACES & -_PLACES | (_PLACES == 0) << ADDRESS_WIDTH).astype(np.uint8)


class Block(NamedTuple):
    line_ends: Numbers
    """The offset after each line's newline."""
    plain: Numbers
    """The numbers of the plain lines. The other fields describe only those."""
    prefixes: list[bytes]
    ips: Array
    records: Records


class BlockParser:
    def __init__(self) -> None:
        self._tails: dict[int, ArrayMemo] = {}

    def parse(self, text: bytes | memoryview) -> Block | None:
        """`text` ends with a newline. None if it has no plain line, or a garbled address."""
        # The last `x` spares the last source a test for whether there is a next one.
        padded = b"".join((b" " * _MARGIN, text, b"x".ljust(_MARGIN)))
        try:
            return None if b"\0" in padded else self._parse(padded)
        except binascii.Error:
            return None

    def _parse(self, text: bytes) -> Block | None:
        characters = np.frombuffer(text, np.uint8)
        line_ends = np.fromiter(map(len, io.BytesIO(text)), np.int64)[:-1].cumsum() - 1
        line_starts = np.concatenate([[_MARGIN], line_ends[:-1] + 1])

        # The `0x` of a source follows a space. The next `x` is then that of its target.
        marks = np.flatnonzero(characters[2:] == _X)  # Each is two bytes before its `x`.
        before = characters.take(marks) * (characters[1:].take(marks) == _ZERO)
        which = np.flatnonzero(before == _SPACE)
        if not len(which):
            return None
        sources, targets = (each.take(which) + len("/0x") for each in (marks, marks[1:]))
        source_sizes = targets - sources - len("/0x")
        target_digits = _windows(text, targets, 2)
        target_sizes = _first(target_digits.view(np.uint8) == _SLASH)

        # A record ends where the next starts, or with its line.
        bounds = sources.searchsorted(line_ends)
        sizes = np.diff(bounds, prepend=0)
        lines = np.flatnonzero(sizes)
        sizes, firsts = sizes[lines], bounds[lines] - sizes[lines]
        ends = np.append(sources[1:] - len(" 0x"), 0)
        ends[firsts + sizes - 1] = line_ends[lines]
        slashes = targets + target_sizes
        tails = slashes + 1
        tail_sizes = ends - tails

        is_sound = (before[1:].take(which) == _SLASH) & (characters.take(slashes) == _SLASH)
        is_sound &= (source_sizes > 0) & (source_sizes <= ADDRESS_WIDTH) & (target_sizes > 0)
        is_sound &= (tail_sizes > 0) & (tail_sizes <= LONGEST_TAIL)
        meanings = self._meanings(text, tails, tail_sizes * is_sound)

        ip_ends = sources[firsts] - len(" 0x")
        ip_ends -= characters[ip_ends - 1] == _SPACE
        ip_starts = ip_ends - ADDRESS_WIDTH
        indents = _first(_windows(text, ip_starts, 2).view(np.uint8) != _SPACE)
        prefix_sizes = ip_starts - line_starts[lines]

        is_plain = np.minimum.reduceat(meanings, firsts) > 0
        is_plain &= (prefix_sizes >= 0) & (prefix_sizes <= LONGEST_PREFIX)
        is_plain &= (indents < ADDRESS_WIDTH) & (sizes <= limits.MAX_BRANCHES)
        is_plain &= (indents > 0) | (prefix_sizes == 0) | (characters[ip_starts - 1] == _SPACE)
        if not is_plain.any():
            return None
        kept = slice(None) if is_plain.all() else is_plain.repeat(sizes)
        lines, ip_starts, indents = lines[is_plain], ip_starts[is_plain], indents[is_plain]
        prefixes = map(slice, line_starts[lines].tolist(), ip_starts.tolist())
        return Block(
            line_ends + 1 - _MARGIN,
            lines,
            list(map(text.__getitem__, prefixes)) if prefix_sizes.any() else [b""] * len(lines),
            _values(_windows(text, ip_starts + indents, 2), ADDRESS_WIDTH - indents),
            Records(
                sizes[is_plain],
                _values(_windows(text, sources[kept], 2), source_sizes[kept]),
                _values(target_digits[kept], target_sizes[kept]),
                meanings[kept] - np.uint8(1),
            ),
        )

    def _meanings(self, text: bytes, starts: Numbers, sizes: Numbers) -> NDArray[np.uint8]:
        """Of each tail: 0 if it is empty or not that of a record, or else 1 more than its flags."""
        width = (int(sizes.max(initial=1)) + 7) // 8
        keys = _windows(text, starts, width)
        keys &= _FIRST_BYTES[:, :width].take(sizes, axis=0)
        if width not in self._tails:
            self._tails[width] = ArrayMemo(width, _TAIL_SLOT_BITS)
        return self._tails[width].of(list(keys.T), _meanings_of).astype(np.uint8)


def _meanings_of(tails: Array) -> Iterator[int]:
    for tail in tails.view(f"S{tails[0].nbytes}").ravel().tolist():
        fields = branch_fields("0x0/0x0/" + tail.rstrip(b" ").decode("latin-1"))
        yield 1 + flags_of(branch_of(fields)) if fields else 0


def _windows(text: bytes, starts: Numbers, words: int) -> Array:
    """The bytes from each of `starts` on, as a row of so many 64-bit words."""
    every = np.ndarray(len(text) - 8 * words + 1, f"V{8 * words}", text, strides=(1,))
    return every[starts].view("<u8").reshape(-1, words)


def _first(marks: NDArray[np.bool_]) -> NDArray[np.uint8]:
    """The place of the first that is true in each row of 16, or 16."""
    rows: NDArray[np.uint16] = np.packbits(marks.ravel(), bitorder="little").view("<u2")
    return np.take(_LOWEST_BIT, rows)


def _values(digits: Array, sizes: NDArray[np.integer]) -> Array:
    """Each row starts with so many hexadecimal digits. This changes `digits`."""
    digits ^= _ZEROS
    digits &= _DIGITS.take(sizes, axis=0)
    digits ^= _ZEROS
    values = np.frombuffer(binascii.unhexlify(digits.data), ">u8")
    shifted: Array = values >> (64 - 4 * sizes.astype(np.uint8))
    return shifted
