"""The fast path for long flat traces: counting a block of plain lines at a time, with NumPy.

It holds no rule of its own. It takes a block only if every line is a padded ip and then whole
branch records, and if one bias fits every sample. Any other block goes down the plain path,
which a property test holds this one equal to.
"""

import re
from itertools import chain
from typing import TYPE_CHECKING

from profref import limits
from profref.addrspace import Placer
from profref.diagnostics import Drop
from profref.formats.memo import Memo
from profref.formats.perfscript.syntax import BranchParser, DamagedLine
from profref.model.counters import Branch
from profref.profgen.counting import SampleCounter

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

LINES_BEFORE_NUMPY = 2000
"""A shorter trace is done before NumPy would have been imported."""
_WORDS_PER_FLUSH = 1 << 20

_LINE_START = re.compile(r"(?=[ 0-9a-f]{16}) +[0-9a-f]{1,16} +0x")
_IP = re.compile(r"[0-9a-f]{1,16}")

# Each word of a line becomes a number: one of these, or above them, that of a branch.
_UNEXPECTED, _LEFT_OUT, _NEW_SAMPLE = range(3)


class BulkCounter:
    def __init__(self, counter: SampleCounter, placer: Placer) -> None:
        self._counter = counter
        self._placer = placer
        self._parser = BranchParser()
        self._bias = 0
        self._numbers = Memo(self._number_of)
        self._branches: dict[Branch, int] = {}
        self._pending: list[NDArray[np.int64]] = []
        self._pending_words = 0

    def take(self, lines: list[str]) -> bool:
        """Count all of `lines`, or return False having counted none."""
        account = self._counter.diagnostics.account
        if self._counter.with_stacks is not False or account.read < LINES_BEFORE_NUMPY:
            return False
        bias = self._placer.common_bias()
        if bias is None or not all(map(_LINE_START.match, lines)):
            return False
        if bias != self._bias:
            self._bias = bias
            self._numbers.clear()
        words = self._words_of(lines)
        if words is None:
            return False
        words = words[words != _LEFT_OUT]
        used = int(((words[:-1] == _NEW_SAMPLE) & (words[1:] != _NEW_SAMPLE)).sum())
        account.read += len(lines)
        account.used += used
        if used < len(lines):
            account.dropped[Drop.OUTSIDE_BINARY] += len(lines) - used
        self._pending.append(words[:-1] << 32 | words[1:])
        self._pending_words += len(words)
        if self._pending_words > _WORDS_PER_FLUSH:
            self.flush()
        return True

    def flush(self) -> None:
        """Hand the pairs counted so far to the plain counter."""
        if not self._pending:
            return
        import numpy as np

        pairs, counts = np.unique(np.concatenate(self._pending), return_counts=True)
        self._pending, self._pending_words = [], 0
        branches = {number: branch for branch, number in self._branches.items()}
        flat = self._counter.flat
        for pair, count in zip(pairs.tolist(), counts.tolist(), strict=True):
            newer, older = map(branches.get, divmod(pair, 1 << 32))
            if newer and older:
                flat.pairs[newer, older] += count
            elif older:
                flat.newest[older] += count

    def _words_of(self, lines: list[str]) -> "NDArray[np.int64] | None":
        import numpy as np

        if any("\t" in line or len(line) > limits.MAX_BRANCHES for line in lines):
            return None
        numbers = map(self._numbers.__getitem__, chain.from_iterable(map(str.split, lines)))
        words = np.fromiter(numbers, np.int64)
        # Every line starts with an ip, so an extra one is in the middle of a line.
        plain = words.min() != _UNEXPECTED and (words == _NEW_SAMPLE).sum() == len(lines)
        return words if plain else None

    def _number_of(self, word: str) -> int:
        if _IP.fullmatch(word):
            return _NEW_SAMPLE
        if word.count("/") < 2:
            return _UNEXPECTED
        try:
            records = self._parser.parse(word, finished=True)
        except DamagedLine:
            return _UNEXPECTED
        for branch in self._counter.rebaser(self._bias).rebase(records):
            return self._branches.setdefault(branch, _NEW_SAMPLE + 1 + len(self._branches))
        return _LEFT_OUT
