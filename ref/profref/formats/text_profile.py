"""clang's sample profile, as text.

    main:1200:3                 NAME:TOTAL:HEAD, or [CONTEXT]:TOTAL:HEAD
     2.1: 40 work:30 idle:10    LINE[.DISCRIMINATOR]: COUNT, then call targets
     3: helper:500              an inlinee and its total; its records are one space deeper
      1: 50
     !CFGChecksum: 1234         metadata closes a function's records
     !Attributes: 1

`formats.profile.as_kept` says what the format cannot hold.
"""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from pathlib import Path
from typing import BinaryIO

from profref.diagnostics import InputError, UnsupportedError
from profref.formats.profile_syntax import (
    MalformedError,
    Order,
    add_counts,
    checked,
    encode,
    looks_hashed,
    parse_context,
    parse_number,
)
from profref.formats.source import quote
from profref.limits import MAX_NESTING
from profref.model.profile import (
    Attribute,
    Context,
    Frame,
    FunctionProfile,
    Location,
    Profile,
    context_text,
)

# A name may be empty: llvm-profgen 22 writes such records, and a checker has to see them.
_HEADER = re.compile(r"(.*):([0-9]+):([0-9]+)")
_RECORD = re.compile(r"([0-9]+)(?:\.([0-9]+))?: +(.*)")
_BODY = re.compile(r"([0-9]+)(?: +(.*))?")
_INLINEE = re.compile(r"(.*):([0-9]+)")
_METADATA = re.compile(r"!(CFGChecksum|Attributes): *([0-9]+)")
# Names that are not mangled hold spaces and colons, so only `:COUNT` ends a call target.
_TARGET_END = re.compile(r":([0-9]+)(?: +|$)")
_NEGATIVE = re.compile(r"[: ]-[0-9]+(?:[: ]|$)")


def write_text_profile(profile: Profile, out: BinaryIO) -> None:
    order = Order(profile)
    for context, top in order.functions():
        out.write(encode("".join(_lines(profile, context, top, order))))


def _lines(profile: Profile, context: Context, top: FunctionProfile, order: Order) -> Iterator[str]:
    closing: list[str] = []  # The metadata of each function whose inlinees are being written.
    for depth, call_site, function in order.nested(top):
        while len(closing) > depth:
            yield closing.pop()
        name, indent = function.name, " " * (depth + 1)
        total = checked(function.total, name)
        if depth:
            yield f"{indent[1:]}{call_site}: {name}:{total}\n"
        else:
            title = f"[{context_text(context)}]" if profile.context_sensitive else name
            yield f"{title}:{total}:{checked(function.head, name)}\n"
        for location, count in sorted(function.body.items()):
            targets = order.targets(function.calls[location]) if location in function.calls else ()
            calls = "".join(f" {callee}:{checked(n, name)}" for callee, n in targets)
            yield f"{indent}{location}: {checked(count, name)}{calls}\n"
        checksum = f"{indent}!CFGChecksum: {function.checksum}\n" if profile.probe_based else ""
        attributes = f"{indent}!Attributes: {function.attributes:d}\n"
        closing.append(checksum + attributes if function.attributes else checksum)
    yield from reversed(closing)


def parse_text_profile(lines: Iterable[str], path: Path) -> Profile:
    """No lines make an empty profile: that is how llvm-profgen writes one."""
    parser = _Parser()
    for number, line in enumerate(lines, 1):
        try:
            parser.feed(line.rstrip(" \t"))
        except MalformedError as error:
            raise InputError(
                path,
                f"a count is negative in {quote(line)}" if _NEGATIVE.search(line) else str(error),
                line=number,
                remedy="use the text profile as it was written, whole and with its indentation",
            ) from None
    profile = parser.profile
    profile.hashed_names = looks_hashed(profile)
    return profile


class _Parser:
    def __init__(self) -> None:
        self.profile = Profile()
        self._open: list[FunctionProfile] = []  # The function at each depth, outermost first.
        self._closed_depth = 0  # Where the last line was metadata, its depth.

    def feed(self, line: str) -> None:
        text = line.lstrip(" \t")
        if not text or text[0] == "#":
            return
        if "\0" in text:
            raise MalformedError("found NUL bytes in a text profile")
        depth = len(line) - len(text)
        if depth == 0:
            self._header(text)
            return
        if "\t" in line[:depth]:
            raise MalformedError("the line is indented with a tab, but spaces give its depth")
        if depth > len(self._open):
            raise MalformedError(f"{quote(text)} is at depth {depth}, where no function is open")
        del self._open[depth:]
        if text[0] == "!":
            self._metadata(text)
            self._closed_depth = depth
        elif depth == self._closed_depth:
            raise MalformedError(f"{quote(text)} follows the metadata that ends its function")
        else:
            self._closed_depth = 0
            self._record(text)

    def _header(self, text: str) -> None:
        match = _HEADER.fullmatch(text)
        if match is None:
            if _RECORD.fullmatch(text) or text[0] == "!":
                raise MalformedError(f"{quote(text)} has lost its indentation")
            raise MalformedError(f"expected a function as NAME:TOTAL:HEAD, found {quote(text)}")
        title = match[1]
        has_context = title.startswith("[") and title.endswith("]")
        if self.profile.functions and has_context != self.profile.context_sensitive:
            raise MalformedError("functions with a [context] are mixed with functions without one")
        self.profile.context_sensitive = has_context
        function = self.profile.at(parse_context(title[1:-1]) if has_context else (Frame(title),))
        function.total = add_counts(function.total, parse_number(match[2]))
        function.head = add_counts(function.head, parse_number(match[3]))
        self._open = [function]
        self._closed_depth = 0

    def _record(self, text: str) -> None:
        location, count, rest = _split_record(text)
        function = self._open[-1]
        if count is not None:
            body = function.body
            body[location] = add_counts(body[location], count) if location in body else count
            if rest:
                _add_targets(function, location, rest)
        elif rest.startswith("vtables "):
            raise UnsupportedError(
                "profiles with vtable counts are not supported",
                remedy="make the profile without data access events",
            )
        elif inlinee := _INLINEE.fullmatch(rest):
            if len(self._open) > MAX_NESTING:
                raise MalformedError(f"inlinees nest more than {MAX_NESTING} deep")
            callee = function.inlinee(location, inlinee[1])
            callee.total = add_counts(callee.total, parse_number(inlinee[2]))
            self._open.append(callee)
        else:
            raise MalformedError(f"expected COUNT or INLINEE:TOTAL, found {quote(rest)}")

    def _metadata(self, text: str) -> None:
        if text == "!Flat":  # Says that it has no inlinees, so ThinLTO's link step may skip it.
            if self._open[-1].inlinees:
                raise MalformedError("!Flat marks a function that has inlinees")
            return
        match = _METADATA.fullmatch(text)
        if match is None:
            raise MalformedError(f"expected !CFGChecksum: N or !Attributes: N, found {quote(text)}")
        function = self._open[-1]
        if match[1] == "CFGChecksum":
            function.checksum = parse_number(match[2])
            self.profile.probe_based = True
        else:
            function.attributes = Attribute(parse_number(match[2], 32))
            self.profile.preinlined |= Attribute.SHOULD_BE_INLINED in function.attributes


@lru_cache(1 << 16)  # A function has the same few lines in each of its contexts.
def _split_record(text: str) -> tuple[Location, int | None, str]:
    """The location, the count if one follows, and the rest."""
    record = _RECORD.fullmatch(text)
    if record is None:
        raise MalformedError(f"expected LINE[.DISCRIMINATOR]: COUNT, found {quote(text)}")
    location = Location(parse_number(record[1], 32), parse_number(record[2] or "0", 32))
    if body := _BODY.fullmatch(record[3]):
        return location, parse_number(body[1]), body[2] or ""
    return location, None, record[3]


def _add_targets(function: FunctionProfile, location: Location, text: str) -> None:
    targets = function.calls.setdefault(location, {})
    start = 0
    for end in _TARGET_END.finditer(text):
        callee = text[start : end.start()]
        targets[callee] = add_counts(targets.get(callee, 0), parse_number(end[1]))
        start = end.end()
    if start < len(text):
        raise MalformedError(f"expected a call target as NAME:COUNT, found {quote(text[start:])}")
