"""What one line or token of a trace says, taken alone."""

import re
from typing import NamedTuple

from profref import limits
from profref.formats.memo import BulkMemo, Memo
from profref.formats.source import quote
from profref.model.trace import BRANCH_TYPES, BranchRecord

PRINT_REMEDY = "print the trace with `perf script -F ip,brstack --show-mmap-events`"
DAMAGE_REMEDY = f"{PRINT_REMEDY} again, or pass --salvage to keep its sound records"

HEX = "[0-9a-fA-F]"
ADDRESS_WIDTH = 16
"""perf pads an address to this many columns. It pads no other number so far."""

_DSO = r" ?\(((?:[^()]++|\([^()]*+\))*+)\)"  # A path may hold `(deleted)`.
FIRST_BRANCH = re.compile(rf"0(?<!\S0)[xX]{HEX}++(?:/|{_DSO}/0[xX])")
_ADDRESS = rf"0[xX]0*({HEX}{{1,16}})"
# Prediction, transaction, abort and cycles; then the type and speculation of newer perfs.
_WORD = "[A-Z][A-Z_0-9]*|-"
_FLAGS = rf"/([MP-])N?/[X-]/[A-]/\d+(?:/({_WORD})?(?:/(?:{_WORD})?){{0,2}})?"
_BRANCH = re.compile(rf"{_ADDRESS}/{_ADDRESS}(?:{_FLAGS})?", re.ASCII)
LONGEST_BRANCH = 200
_TYPES = {"-": 0} | {name: number for number, name in enumerate(BRANCH_TYPES)}
_BRANCH_DSO = re.compile(rf"{_DSO}(?=/0[xX]|/[MP-]N?/)")
_FLAGS_ALONE = re.compile(r"/[MP-]N?/[X-]/[A-]/")
_PART_OF_BRANCH = re.compile(rf"(?<!\S)0[xX]\w*/|/0[xX]{HEX}+/[MP-]|{_FLAGS_ALONE.pattern}")
_ADDRESS_LINE = re.compile(rf"(\s*)(?:0[xX])?({HEX}+)(?:\s+([^\s\d].*))?", re.ASCII)


class DamagedLine(Exception):
    def __init__(self, cause: str, remedy: str = DAMAGE_REMEDY, line: int | None = None) -> None:
        self.line = line
        """Set if it is not the line being read."""
        self.cause = cause
        self.remedy = remedy


class BranchParser:
    """Parses the `brstack` column: `0xFROM/0xTO/P/-/-/CYCLES` for each branch."""

    def __init__(self) -> None:
        # Hardware varies the cycles, so many tokens share one record.
        self._records = Memo(branch_of)
        self._tokens = BulkMemo(self._parse_token)
        self.had_flags = False

    def parse(self, text: str, *, finished: bool) -> tuple[BranchRecord, ...]:
        """`finished` says that the line has its newline."""
        tokens = text.split(None, limits.MAX_BRANCHES)
        if len(tokens) > limits.MAX_BRANCHES:
            raise DamagedLine(f"a sample has more than the limit of {limits.MAX_BRANCHES} branches")
        branches = self._tokens.of(tokens)
        if self.had_flags and _looks_cut(tokens[0], tokens[-1], finished):
            raise DamagedLine(f"the line ends inside the branch {quote(tokens[-1])}")
        return branches

    def _parse_token(self, token: str) -> BranchRecord:
        fields = branch_fields(token)
        if fields is None:
            raise DamagedLine(_why_not_a_branch(token[:LONGEST_BRANCH]))
        self.had_flags |= fields[2] is not None
        return self._records[fields]


def branch_fields(token: str) -> tuple[str, ...] | None:
    """The source, the target, the prediction and the type, if the token is a branch."""
    match = _BRANCH.fullmatch(token) if len(token) < LONGEST_BRANCH else None
    return match.groups() if match else None


def branch_of(fields: tuple[str, ...]) -> BranchRecord:
    source, target, prediction, name = fields
    number = _TYPES.get(name or "", len(BRANCH_TYPES) - 1)
    return BranchRecord(int(source, 16), int(target, 16), prediction == "M", number)


def _looks_cut(first: str, last: str, finished: bool) -> bool:
    """Flags are optional, but a trace that has them does not lose them at the end of a line."""
    if finished:
        return last.count("/") == 1 < first.count("/")
    return last.count("/") < max(first.count("/"), 2)


def _why_not_a_branch(token: str) -> str:
    if "\0" in token:
        return "the line holds NUL bytes"
    if re.search(rf"[xX]0*[1-9a-fA-F]{HEX}{{16}}", token):
        return f"an address in {quote(token)} is wider than 64 bits"
    return (
        f"expected a branch as 0xFROM/0xTO/P/-/-/CYCLES, found {quote(token)}:"
        " the line is cut, wrapped, joined to another or garbled"
    )


def without_dsos(branches: str) -> tuple[str, str]:
    """Take the `(dso)` off each address of a brstack column. Also give the first dso."""
    first = _BRANCH_DSO.search(branches)
    if first is None:
        return branches, ""
    # Nearly always one file has both ends of most branches, and replacing is quick.
    branches = branches.replace(first[0] + "/", "/")
    return _BRANCH_DSO.sub("", branches) if "(" in branches else branches, first[1]


def refuse_debris(text: str) -> None:
    """Refuse text that has no sound branch, but shows that it should have."""
    if "\0" in text:
        raise DamagedLine("the line holds NUL bytes")
    if "/" not in text or not _PART_OF_BRANCH.search(text):
        return
    token = next(word for word in text.split(None, 1 << 12) if _PART_OF_BRANCH.search(word))
    if _FLAGS_ALONE.search(token) and re.search(r"\+0x\w+[/(]|\[unknown\]", token):
        raise DamagedLine("the branches are symbols (`-F brstacksym`), not addresses", PRINT_REMEDY)
    raise DamagedLine(_why_not_a_branch(token))


class AddressLine(NamedTuple):
    """`NUMBER [symbol] [(dso)]`: a frame, a sample with no branches, or a count."""

    digits: str
    value: int
    indent: str
    symbol: str
    dso: str
    trailing_spaces: int
    padded: bool
    """Laid out as perf lays out an address."""
    tabbed: bool
    """Indented as perf indents a frame, though the tab may have been expanded."""
    maybe_decimal: bool
    """Nothing on the line rules out a count, a pid or a period."""


def parse_address_line(line: str) -> AddressLine | None:
    text = line.rstrip()
    match = _ADDRESS_LINE.fullmatch(text)
    if match is None or "\0" in text or "PERF_RECORD_" in text or _PART_OF_BRANCH.search(text):
        return None
    indent, digits, rest = match.groups("")
    tabbed = "\t" in indent or match.end(2) >= ADDRESS_WIDTH + 4 > len(digits) + 3
    padded = tabbed or (bool(indent) and match.end(2) >= ADDRESS_WIDTH)
    if not padded and len(digits) < 8 and digits.isalpha():
        return None  # A word, such as "Bad" or "dd".
    if not padded and rest and len(digits) < 4 and " " in rest and not rest.endswith(")"):
        return None  # A message, such as "5 out of order events".
    if padded and re.fullmatch(f"{HEX}{{8,}}", rest):
        return None  # Two addresses.
    maybe_decimal = not padded and not rest and text.lstrip().isdecimal()
    if len(digits) > 64 or (len(digits.lstrip("0")) > 16 and not maybe_decimal):
        raise DamagedLine(f"the number {quote(digits)} is wider than 64 bits")
    symbol, dso = split_dso(rest)
    spaces = len(line) - len(text)
    return AddressLine(
        digits, int(digits, 16), indent, symbol, dso, spaces, padded, tabbed, maybe_decimal
    )


def parse_negative_line(line: str) -> AddressLine | None:
    """A count that will be refused, or the pid column of an unknown task."""
    match = re.fullmatch(r"(\s*)(-[0-9]{1,64})(\s*)", line)
    return match and AddressLine(match[2], -1, match[1], "", "", len(match[3]), False, False, True)


def split_dso(text: str) -> tuple[str, str]:
    """Split `anything (dso)`. A C++ symbol has parentheses too, but no path in them."""
    if not text.endswith(")"):
        return text, ""
    match = re.search(r"(?:^|\s)\((?=[/\[]|[\w.+-]+(?: \(deleted\))?\)$)", text)
    return (text[: match.start()], text[match.end() : -1]) if match else (text, "")
