"""The fast path for long flat traces: counting plain lines by the block, on every core.

It holds no rule of its own. It takes lines for as long as each is a padded ip and then whole
branch records, and its addresses leave no doubt about its bias. From a block with any other line,
the plain path goes on, which a property test holds this one equal to.
"""

import os
import re
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from itertools import pairwise, takewhile
from typing import TYPE_CHECKING, NamedTuple

from profref import limits
from profref.addrspace import Placer
from profref.diagnostics import Drop
from profref.formats.perfscript import Skipped
from profref.model.counters import Branch
from profref.profgen.counting import SampleCounter
from profref.profgen.words import LEFT_OUT, LOAD_SHIFT, NEW_SAMPLE, UNEXPECTED, Words

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

SMALLEST_REST = 1 << 22
"""A shorter stretch of trace is done before NumPy would have been imported."""
BLOCK_SIZE = 1 << 20
"""Large enough that the calls into NumPy cost little."""
STRETCH_SIZE = 1 << 24
"""One core's turn."""

_LINE_START = re.compile(rb"(?=[ 0-9a-f]{16}) +[0-9a-f]{1,16} +0x")


class _Stretch(NamedTuple):
    """The counts of the plain lines at the start of a part of the file."""

    size: int
    lines: int
    whole: bool
    pairs: list[tuple[Branch | None, Branch, int]]
    """How often each branch came before another in time, or with None, was a sample's newest."""


class BulkCounter:
    def __init__(self, counter: SampleCounter, placer: Placer) -> None:
        self._counter = counter
        self._placer = placer
        self._words = Words(counter, placer)

    def take(self, descriptor: int, start: int) -> Skipped:
        """Count the file's lines from the byte `start` on, for as long as they are plain."""
        end = os.fstat(descriptor).st_size
        if self._counter.with_stacks is not False or end - start < SMALLEST_REST:
            return Skipped()
        code = self._placer.known_code()
        if code is None:
            return Skipped()
        self._words.follow(code)
        size = lines = 0
        for stretch in self._stretches(descriptor, start, end):
            self._add(stretch)
            size, lines = size + stretch.size, lines + stretch.lines
        return Skipped(size, lines)

    def _stretches(self, descriptor: int, start: int, end: int) -> Iterator[_Stretch]:
        """The first is short and is counted here: it shows whether forking is worth it, and
        spares each copy from decoding the same hot code."""
        from profref.parallel import forked_map

        count = partial(self._count, descriptor)
        middle = _next_line(descriptor, start + STRETCH_SIZE // 8, end)
        yield (first := count((start, middle)))
        if not first.whole:
            return
        cuts = {_next_line(descriptor, at, end) for at in range(middle, end, STRETCH_SIZE)[1:]}
        parts = list(pairwise(sorted({middle, *cuts, end})))
        with closing(forked_map(count, parts)) as stretches:
            for stretch in stretches:
                yield stretch
                if not stretch.whole:
                    return

    def _add(self, stretch: _Stretch) -> None:
        flat, account = self._counter.flat, self._counter.diagnostics.account
        used = 0
        for newer, older, count in stretch.pairs:
            if newer:
                flat.pairs[newer, older] += count
            else:
                flat.newest[older] += count
                used += count
        account.read += stretch.lines
        account.used += used
        if used < stretch.lines:
            account.dropped[Drop.OUTSIDE_BINARY] += stretch.lines - used

    def _count(self, descriptor: int, part: tuple[int, int]) -> _Stretch:
        import numpy as np

        start, end = part
        position, lines, pairs = start, 0, [np.empty(0, np.int64)]
        while position < end:
            block = os.pread(descriptor, min(BLOCK_SIZE, end - position), position)
            plain = list(takewhile(_LINE_START.match, block.split(b"\n")[:-1]))
            size = sum(map(len, plain)) + len(plain)
            words = self._words_of(block[:size], len(plain)) if plain else None
            if words is None:
                break
            pairs.append(words[:-1] << 32 | words[1:])
            position += size
            lines += len(plain)

        distinct, counts = np.unique(np.concatenate(pairs), return_counts=True)
        branches = self._words.branches()
        counted = [
            (branches[pair >> 32], older, count)
            for pair, count in zip(distinct.tolist(), counts.tolist(), strict=True)
            if (older := branches[pair & 0xFFFF_FFFF])
        ]
        return _Stretch(position - start, lines, position == end, counted)

    def _words_of(self, block: bytes, lines: int) -> "NDArray[np.int64] | None":
        """The numbers of the lines' ips and of the branches that count; None unless plain."""
        import numpy as np

        if (found := self._words.numbers(block, lines)) is None:
            return None
        numbers = found.astype(np.int64)
        words, loads = numbers & (1 << LOAD_SHIFT) - 1, numbers >> LOAD_SHIFT
        starts = np.flatnonzero(words == NEW_SAMPLE)
        # Every line starts with an ip, so an extra one is in the middle of a line.
        if words.min() == UNEXPECTED or len(starts) != lines:
            return None
        highest = np.maximum.reduceat(loads, starts).repeat(np.diff(starts, append=len(words)))
        if np.any((loads != 0) & (loads != highest)) or len(words) > limits.MAX_BRANCHES:
            return None
        kept: NDArray[np.int64] = words[words != LEFT_OUT]
        return kept


def _next_line(descriptor: int, position: int, end: int) -> int:
    """Where a line starts soon after `position`. Within a very long one, counting stops anyway."""
    return min(position + os.pread(descriptor, BLOCK_SIZE, position).find(b"\n") + 1, end)
