"""What the profile formats share: their order, their contexts, and the size of a count."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache, partial

from profref.diagnostics import Diagnostics, InputError
from profref.formats.detect import FileKind, kind_of, wrong_kind
from profref.formats.source import Source, quote
from profref.limits import MAX_COUNT, MAX_NESTING
from profref.model.profile import NOWHERE, Context, Frame, FunctionProfile, Location, Profile

_FRAME = re.compile(r"(.*):(-?[0-9]{1,10})(?:\.([0-9]{1,10}))?")


class MalformedError(Exception):
    """What is wrong with a line. The reader that catches it adds the place."""


@contextmanager
def text_of(source: Source, kind: FileKind, diagnostics: Diagnostics | None) -> Iterator[None]:
    """Around the parsing of a text file: name a file of the wrong kind, and warn of a cut one."""
    try:
        yield
    except InputError:
        found = kind_of(source.head)
        if found in (kind, FileKind.UNKNOWN, FileKind.EMPTY):
            raise
        raise wrong_kind(source.path, found, kind) from None
    if diagnostics and not source.ends_in_newline:
        diagnostics.warn(
            "no-final-newline",
            f"{source.path}: the last line has no end, so the file may be cut short",
        )


def parse_number(digits: str, bits: int = 64) -> int:
    # The length comes first, since converting a huge number takes quadratic time.
    if len(digits) > 40 or int(digits) >> bits:
        raise MalformedError(f"the number {quote(digits)} does not fit in {bits} bits")
    return int(digits)


def add_counts(old: int, more: int) -> int:
    """Records that repeat add up, as they do in LLVM."""
    if old + more > MAX_COUNT:
        raise MalformedError("this count and an earlier one add up to more than 64 bits")
    return old + more


def parse_context(text: str) -> Context:
    """`main:2 @ work:1.3 @ leaf`. A location on the last frame means nothing, and is dropped."""
    *callers, leaf = text.split(" @ ")
    located = _FRAME.fullmatch(leaf)
    return (*map(_caller, callers), Frame(located[1] if located else leaf, NOWHERE))


@lru_cache(1 << 16)
def _caller(text: str) -> Frame:
    match = _FRAME.fullmatch(text)
    if match is None:
        raise MalformedError(f"expected a caller as NAME:LINE, found {quote(text)}")
    return Frame(match[1], Location(int(match[2]) % 2**32, parse_number(match[3] or "0", 32)))


def encode(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def checked(count: int, owner: str) -> int:
    """A count on its way to a file. LLVM would wrap or saturate one that does not fit."""
    if not 0 <= count <= MAX_COUNT:
        raise InputError(
            "the output",
            f"a count of {owner} is {count}, which does not fit in 64 bits",
            remedy="scale down the counts in the input",
        )
    return count


def names(profile: Profile) -> set[str]:
    """Every name that the profile's counts mention."""
    found = {frame.function for context in profile.functions for frame in context}
    for top in profile.functions.values():
        for function in top.walk():
            found.add(function.name)
            for targets in function.calls.values():
                found.update(targets)
    return found


def looks_hashed(profile: Profile) -> bool:
    """Where a format has no flag for hashed names, they show: no symbol is a number."""
    return bool(profile.functions) and all(
        name.isascii() and name.isdigit() and len(name) <= 20 and int(name) <= MAX_COUNT
        for name in _leaves_first(profile)
    )


def _leaves_first(profile: Profile) -> Iterator[str]:
    """One name nearly always settles `looks_hashed`, which saves a walk of the profile."""
    yield next(iter(profile.functions))[-1].function
    yield from names(profile)


class Order:
    """The order in which LLVM writes a profile. Names compare as bytes, hashes as numbers."""

    def __init__(self, profile: Profile) -> None:
        self._profile = profile
        self.name = partial(_name_key, hashed=profile.hashed_names)

    def context(self, context: Context) -> list[tuple[bytes, Location]]:
        """Each context comes just before those that extend it."""
        return [(self.name(frame.function), frame.location) for frame in context]

    def functions(self) -> list[tuple[Context, FunctionProfile]]:
        """By falling total, then by context."""
        items = self._profile.functions.items()
        return sorted(items, key=lambda item: (-item[1].total, self.context(item[0])))

    def targets(self, targets: Mapping[str, int]) -> list[tuple[str, int]]:
        """By falling count, then by name."""
        return sorted(targets.items(), key=lambda item: (-item[1], self.name(item[0])))

    def inlinees(self, function: FunctionProfile) -> list[tuple[Location, FunctionProfile]]:
        """By location, then by name."""
        return [
            (location, callees[name])
            for location, callees in sorted(function.inlinees.items())
            for name in sorted(callees, key=self.name)
        ]

    def nested(self, top: FunctionProfile) -> Iterator[tuple[int, Location, FunctionProfile]]:
        """`top`, at depth 0, then each inlinee followed by its own, with its call site."""
        pending = [(0, NOWHERE, top)]
        while pending:
            depth, _, function = entry = pending.pop()
            if depth > MAX_NESTING:
                raise InputError(
                    "the output",
                    f"inlinees of {top.name} nest more than {MAX_NESTING} deep",
                    remedy="limit the contexts with --csprof-max-context-depth",
                )
            yield entry
            pending += [(depth + 1, *inlinee) for inlinee in reversed(self.inlinees(function))]


def _name_key(name: str, *, hashed: bool) -> bytes:
    return encode(name.zfill(20) if hashed else name)
