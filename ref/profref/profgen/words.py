"""A number for each word of a plain line of samples, so that `bulk` can count with arrays."""

import re
from bisect import bisect_left
from typing import TYPE_CHECKING

from profref.addrspace import Placer
from profref.addrspace.processes import Extent
from profref.diagnostics import Drop
from profref.formats.memo import Memo
from profref.formats.perfscript.syntax import LONGEST_BRANCH, branch_fields, branch_of
from profref.model.counters import Branch
from profref.model.trace import BranchRecord
from profref.profgen.counting import SampleCounter

if TYPE_CHECKING:
    from profref.formats.array_memo import Array
    from profref.formats.perfscript.numbering import WordNumbers

UNEXPECTED, LEFT_OUT, NEW_SAMPLE = range(3)
"""What a word is, if not a branch that counts. Those have the numbers above."""
LOAD_SHIFT = 32
"""The bits from here up number the load of the binary that the word has an address in, if any."""

_IP = re.compile(rb"[0-9a-f]{1,16}")
_PAGE_BITS = 12


class Words:
    def __init__(self, counter: SampleCounter, placer: Placer) -> None:
        self._counter = counter
        self._placer = placer
        self._are_flags: Memo[bytes, bool] = Memo(
            lambda flags: _record(b"0x0/0x0/" + flags) is not None
        )
        self._numbers: dict[Branch, int] = {}
        self._loads: dict[int, int] = {}
        self._code: set[Extent] = set()
        self._by_word: WordNumbers | None = None
        """Made when needed, as it imports NumPy."""
        self._forget()

    def follow(self, code: set[Extent]) -> None:
        """Take in the mappings so far. Most changes are where no sample has been yet."""
        pages = sorted(self._pages_seen)
        for start, end, _ in code ^ self._code:
            if bisect_left(pages, start >> _PAGE_BITS) < bisect_left(
                pages, (end >> _PAGE_BITS) + 1
            ):
                self._forget()
                break
        self._code = code

    def numbers(self, text: bytes, lines: int) -> "Array | None":
        if self._by_word is None:
            from profref.formats.perfscript.numbering import WordNumbers

            self._by_word = WordNumbers(self._number_of)
        return self._by_word.of(text, lines)

    def branches(self) -> list[Branch | None]:
        """By number."""
        return [*[None] * (NEW_SAMPLE + 1), *self._numbers]

    def _forget(self) -> None:
        self._by_word = None
        self._by_ends = Memo(self._number_of_ends)
        self._bias_at = Memo(self._find_bias)
        self._pages_seen: set[int] = set()

    def _number_of(self, word: bytes) -> int:
        """Hardware varies a record's flags and cycles, so they are parsed apart from its ends."""
        match word.split(b"/", 2):
            case [_] if _IP.fullmatch(word):
                return self._in_load(NEW_SAMPLE, self._bias_at[int(word, 16)])
            case [source, target, flags] if len(word) < LONGEST_BRANCH and self._are_flags[flags]:
                return self._by_ends[source + b"/" + target]
        return UNEXPECTED

    def _number_of_ends(self, ends: bytes) -> int:
        record = _record(ends)
        if record is None:
            return UNEXPECTED
        match list({self._bias_at[end] for end in record[:2]} - {Drop.OUTSIDE_BINARY}):
            case []:
                return LEFT_OUT
            case [int(bias)]:
                branch = self._counter.rebaser(bias).branch_of(record)
                new = NEW_SAMPLE + 1 + len(self._numbers)
                return self._in_load(
                    self._numbers.setdefault(branch, new) if branch else LEFT_OUT, bias
                )
        return UNEXPECTED

    def _in_load(self, number: int, bias: int | Drop) -> int:
        if isinstance(bias, Drop):
            return number if bias is Drop.OUTSIDE_BINARY else UNEXPECTED
        return number | self._loads.setdefault(bias, len(self._loads) + 1) << LOAD_SHIFT

    def _find_bias(self, address: int) -> int | Drop:
        self._pages_seen.add(address >> _PAGE_BITS)
        return self._placer.sure_bias_at(address)


def _record(word: bytes) -> BranchRecord | None:
    fields = branch_fields(word.decode("latin-1"))
    return branch_of(fields) if fields else None
