"""Range and branch counters as text: what `--skip-symbolization` writes.

    [main:2 @ work]    the context, if there are any: source frames, or call sites `[0x2a @ 0x7f]`
      1                how many ranges
      10-2f:15         FIRST-LAST:COUNT, in hexadecimal less a base
      1                how many branches
      2f->10:14        SOURCE->TARGET:COUNT

It does not keep `CounterProfile.inlined` or `.called`.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import BinaryIO

from profref.diagnostics import Diagnostics, InputError
from profref.formats.detect import FileKind
from profref.formats.profile_syntax import (
    MalformedError,
    add_counts,
    checked,
    encode,
    parse_context,
    parse_number,
    text_of,
)
from profref.formats.source import open_source, quote
from profref.model.counters import CounterContext, CounterProfile, Counters
from profref.model.profile import Frame, context_text

_ADDRESS_SPACE = 2**64
_HEX = "([0-9a-fA-F]{1,16})"
_CALL_SITE = re.compile(f"0x{_HEX}")
_SIZE = re.compile("[0-9]+")
_RANGE = re.compile(f"{_HEX}-{_HEX}:([0-9]+)")
_BRANCH = re.compile(f"{_HEX}->{_HEX}:([0-9]+)")


def write_counters(counters: CounterProfile, out: BinaryIO, base: int) -> None:
    """Contexts go in the order of their text, records in the order of their addresses."""
    indent = "  " if counters.context_sensitive else ""
    titled = {encode(_title(key, base)): value for key, value in counters.contexts.items()}
    for title in sorted(titled):
        if counters.context_sensitive:
            out.write(b"[" + title + b"]\n")
        for table, arrow in (titled[title].ranges, "-"), (titled[title].branches, "->"):
            out.write("".join(f"{indent}{line}\n" for line in _table(table, arrow, base)).encode())


def _title(context: CounterContext, base: int) -> str:
    frames = tuple(frame for frame in context if isinstance(frame, Frame))
    return context_text(frames) or " @ ".join(
        f"{(site - base) % _ADDRESS_SPACE:#x}" for site in context if isinstance(site, int)
    )


def _table(table: Mapping[tuple[int, int], int], arrow: str, base: int) -> Iterator[str]:
    yield str(len(table))
    for (start, end), count in sorted(table.items()):
        record = f"{(start - base) % _ADDRESS_SPACE:x}{arrow}{(end - base) % _ADDRESS_SPACE:x}"
        yield f"{record}:{checked(count, record)}"


def read_counters(path: Path, base: int, diagnostics: Diagnostics | None = None) -> CounterProfile:
    with open_source(path) as source, text_of(source, FileKind.COUNTERS, diagnostics):
        return parse_counters(source.lines(), path, base)


def parse_counters(lines: Iterable[str], path: Path, base: int) -> CounterProfile:
    parser = _Parser(lines, base)
    try:
        return parser.parse()
    except MalformedError as error:
        raise InputError(
            path,
            str(error),
            line=parser.number,
            remedy="give the whole output of a run with --skip-symbolization",
        ) from None


class _Parser:
    def __init__(self, lines: Iterable[str], base: int) -> None:
        self.number = 0
        self._lines = self._significant(lines)
        self._base = base

    def _significant(self, lines: Iterable[str]) -> Iterator[str]:
        for self.number, line in enumerate(lines, 1):
            if (text := line.strip(" \t")) and text[0] != "#":
                yield text

    def parse(self) -> CounterProfile:
        profile = CounterProfile()
        for line in self._lines:
            has_context = line[0] == "["
            if profile.contexts and has_context != profile.context_sensitive:
                expected = "a [context]" if profile.context_sensitive else "no [context]"
                raise MalformedError(f"expected {expected}, as before, found {quote(line)}")
            profile.context_sensitive = has_context
            context = self._context(line) if has_context else ()
            counters = profile.contexts.setdefault(context, Counters())
            size = self._next("the number of ranges") if has_context else line
            self._fill(counters.ranges, size, _RANGE, "a range as FIRST-LAST:COUNT")
            size = self._next("the number of branches")
            self._fill(counters.branches, size, _BRANCH, "a branch as SOURCE->TARGET:COUNT")
        return profile

    def _next(self, expected: str) -> str:
        line = next(self._lines, None)
        if line is None:
            raise MalformedError(f"the file ends where it should have {expected}")
        return line

    def _context(self, line: str) -> CounterContext:
        if not line.endswith("]"):
            raise MalformedError(f"the context {quote(line)} has no closing bracket")
        text = line[1:-1]
        if not text:
            return ()
        sites = [_CALL_SITE.fullmatch(part) for part in text.split(" @ ")]
        if all(sites):
            return tuple(self._address(site[1]) for site in sites if site)
        return parse_context(text)

    def _fill(
        self, table: dict[tuple[int, int], int], size: str, record: re.Pattern[str], expected: str
    ) -> None:
        if not _SIZE.fullmatch(size):
            raise MalformedError(f"expected the number of records to follow, found {quote(size)}")
        for _ in range(parse_number(size)):
            line = self._next(expected)
            match = record.fullmatch(line)
            if match is None:
                raise MalformedError(f"expected {expected}, found {quote(line)}")
            key = self._address(match[1]), self._address(match[2])
            table[key] = add_counts(table.get(key, 0), parse_number(match[3]))

    def _address(self, digits: str) -> int:
        return (int(digits, 16) + self._base) % _ADDRESS_SPACE
