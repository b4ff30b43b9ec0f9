"""The columns before a sample's branches or stack. `perf script -F` picks any of them:

    comm  pid/tid  [cpu]  time:  period  event:  addr  ip  symbol  (dso)

Nothing says which were picked, and comm and symbol are free text. So we find the columns that
have a shape of their own, and believe a bare number only where the rest of the trace supports it.
"""

import re
from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

from profref.formats.perfscript.syntax import ADDRESS_WIDTH, HEX, DamagedLine, split_dso
from profref.formats.perfscript.tasks import Tasks
from profref.formats.source import quote
from profref.model.trace import BranchRecord

_PERIOD_WIDTH = 10
_WORD = re.compile(
    r"\s*(?:(?P<ids>-?\d{1,10}/-?\d{1,10})|(?P<clock>\[\d+\]|\d+\.\d+:)"
    rf"|(?P<number>\d{HEX}*|{HEX}{{6,}}|(?<=\s{{11}}){HEX}+)"
    r"|(?P<event>\S*[^\s:]:)|(?P<text>\S+))(?!\S)",
    re.ASCII,
)
_LONE_ADDRESS = re.compile(rf" *{HEX}{{1,16}} ?")
_MOST_WORDS = 64
"""Later words can only be part of a symbol."""


class Columns(NamedTuple):
    ip: int | None = None
    pid: int | None = None
    event: str = ""
    data_address: int | None = None
    from_perf: bool = False
    """The text is laid out as only a sample is, so it is not a message."""
    extra: bool = False
    """There is more than one number, which is all that llvm-profgen allows."""


def parse_columns(text: str, tasks: Tasks, branches: Sequence[BranchRecord] = ()) -> Columns:
    if len(text) >= ADDRESS_WIDTH and _LONE_ADDRESS.fullmatch(text):
        return Columns(ip=int(text, 16), from_perf=True)  # The plain form, quickly.
    found = _WORD.finditer(split_dso(text.rstrip())[0].rstrip())
    words = list(islice(found, _MOST_WORDS))
    kinds = [word.lastgroup for word in words]
    extra = kinds not in ([], ["number"]) or text.rstrip().endswith(")")

    # A comm may end in a colon too, but the event comes after the ids and the clock.
    fixed_end = _after_last(kinds, "ids", "clock")
    event_end = _after_last(kinds, "event")
    event = words[event_end - 1]["event"][:-1] if event_end > fixed_end else ""
    numbers = [word for word in words[max(fixed_end, event_end) :] if word["number"]]
    while any(map(_is_padded, numbers)) and not _is_padded(numbers[-1]):
        numbers.pop()  # It is part of the symbol.

    ip = data_address = None
    padded = False
    # No period follows the event, so there any number is an address.
    if numbers and ((event and fixed_end) or _is_address(numbers[-1], tasks, branches)):
        word = numbers.pop()
        words.remove(word)
        ip, padded = _address(word), _is_padded(word)
        if numbers and event:
            data_address = _address(numbers[0])
    pid = _process(words[: event_end - 1] if event else words, tasks)
    return Columns(ip, pid, event, data_address, bool(fixed_end) or padded, extra)


def _after_last(kinds: list[str | None], *wanted: str) -> int:
    return next((i for i in range(len(kinds), 0, -1) if kinds[i - 1] in wanted), 0)


def _is_padded(word: re.Match[str]) -> bool:
    return len(word[0]) >= ADDRESS_WIDTH


def _is_address(word: re.Match[str], tasks: Tasks, branches: Sequence[BranchRecord]) -> bool:
    digits = word["number"]
    return _is_padded(word) or not digits.isdecimal() or tasks.is_code(int(digits, 16), branches)


def _address(word: re.Match[str]) -> int:
    address = int(word["number"], 16)
    if address >> 64:
        raise DamagedLine(f"the address {quote(word['number'])} is wider than 64 bits")
    return address


def _process(words: list[re.Match[str]], tasks: Tasks) -> int | None:
    """A lone id may be a thread's, or a period. It counts only if a record has announced it."""
    for word in reversed(words):
        if word["ids"]:
            return int(word["ids"].partition("/")[0])
    clock = next((i for i, word in enumerate(words) if word["clock"]), None)
    candidates = words[-2:] if clock is None else words[:clock][-1:]
    for word in candidates:
        digits = word["number"] or ""
        like_period = clock is None and len(word[0]) >= _PERIOD_WIDTH
        is_id = digits.isdecimal() and len(digits) <= 10 and not like_period
        if is_id and int(digits) in tasks.process_of:
            return tasks.process_of[int(digits)]
    return None
