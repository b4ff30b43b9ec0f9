"""clang's sample profile."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from enum import IntFlag
from functools import cache
from itertools import compress
from operator import or_
from typing import NamedTuple


class Location(NamedTuple):
    """A place in a function: a line, counted from the function's first, or a probe's index."""

    line: int
    discriminator: int = 0

    def __str__(self) -> str:
        return f"{self.line}.{self.discriminator}" if self.discriminator else str(self.line)


NOWHERE = Location(0, 0)
_LONG_BODY = 20


class Frame(NamedTuple):
    """A function, and the place in it that runs or calls the next frame."""

    function: str
    location: Location = NOWHERE

    def __str__(self) -> str:
        return f"{self.function}:{self.location}"


Context = tuple[Frame, ...]
"""Outermost frame first. As the key of a profile, its last frame's location is NOWHERE."""


@cache
def leaf_frame(function: str) -> Frame:
    """The last frame of a context. All the contexts of a function share it."""
    return Frame(function)


def context_text(context: Context) -> str:
    """`main:2 @ work:1.3 @ leaf`"""
    return " @ ".join([*map(str, context[:-1]), context[-1].function]) if context else ""


@cache
def guid(name: str) -> int:
    """How probes and MD5 profiles identify a function: the low half of its name's MD5."""
    import hashlib

    digest = hashlib.md5(name.encode(errors="surrogateescape"), usedforsecurity=False).digest()
    return int.from_bytes(digest[:8], "little")


class Attribute(IntFlag):
    NONE = 0
    WAS_INLINED = 1
    SHOULD_BE_INLINED = 2
    DUPLICATED_INTO_BASE = 4


_union: Callable[[Attribute, Attribute], Attribute] = cache(or_)  # Arithmetic on flags is slow.


def add_bodies(body: dict[Location, int], more: dict[Location, int]) -> None:
    if not body:
        body.update(more)
    elif len(more) < _LONG_BODY:
        for location, count in more.items():
            body[location] = body.get(location, 0) + count
    else:  # Most of its counts are zeros, which only need a place.
        body.update(dict.fromkeys(set(more).difference(body), 0))
        for location, count in compress(more.items(), more.values()):
            body[location] += count


@dataclass(slots=True)
class FunctionProfile:
    """The counts of one function, in one context or at one inlined call site."""

    name: str
    total: int = 0
    head: int = 0
    body: dict[Location, int] = field(default_factory=dict)
    calls: dict[Location, dict[str, int]] = field(default_factory=dict)
    """Call targets. Every location here is in `body` too, and has at least one target."""
    inlinees: dict[Location, dict[str, "FunctionProfile"]] = field(default_factory=dict)
    checksum: int = 0
    """Of the control-flow graph, in a probe profile."""
    attributes: Attribute = Attribute.NONE

    def mark(self, attributes: Attribute) -> None:
        self.attributes = _union(self.attributes, attributes)

    def add_body(self, location: Location, count: int) -> None:
        self.body[location] = self.body.get(location, 0) + count

    def add_call(self, location: Location, callee: str, count: int) -> None:
        self.body.setdefault(location, 0)
        targets = self.calls.setdefault(location, {})
        targets[callee] = targets.get(callee, 0) + count

    def inlinee(self, location: Location, callee: str) -> "FunctionProfile":
        """The profile of `callee` inlined at `location`, made if need be."""
        callees = self.inlinees.setdefault(location, {})
        if callee not in callees:
            callees[callee] = FunctionProfile(callee)
        return callees[callee]

    def walk(self) -> Iterator["FunctionProfile"]:
        """This profile and all those nested in it, each before its own inlinees."""
        pending = [self]
        while pending:
            function = pending.pop()
            yield function
            for callees in function.inlinees.values():
                pending.extend(callees.values())

    def merge(self, other: "FunctionProfile") -> None:
        """Add `other`'s counts. Attributes are not merged: only a new inlinee brings its own."""
        pending: list[tuple[FunctionProfile, FunctionProfile]] = [(self, other)]
        while pending:
            into, source = pending.pop()
            into.checksum = into.checksum or source.checksum
            into.total += source.total
            into.head += source.head
            add_bodies(into.body, source.body)
            for location, targets in source.calls.items():
                known = into.calls.setdefault(location, {})
                for callee, count in targets.items():
                    known[callee] = known.get(callee, 0) + count
            for location, callees in source.inlinees.items():
                ours = into.inlinees.setdefault(location, {})
                for name, callee_profile in callees.items():
                    if name not in ours:
                        ours[name] = FunctionProfile(name, attributes=callee_profile.attributes)
                    pending.append((ours[name], callee_profile))

    def copy(self) -> "FunctionProfile":
        if not self.inlinees:
            calls = {location: targets.copy() for location, targets in self.calls.items()}
            counts = self.total, self.head, self.body.copy(), calls
            return FunctionProfile(self.name, *counts, {}, self.checksum, self.attributes)
        twin = FunctionProfile(self.name, attributes=self.attributes)
        twin.merge(self)
        return twin


@dataclass(slots=True)
class Profile:
    """A whole profile. Unless it is context-sensitive, every key is one frame long."""

    functions: dict[Context, FunctionProfile] = field(default_factory=dict)
    context_sensitive: bool = False
    """Keys are calling contexts, written `[a:1 @ b]`. False once contexts are nested."""
    probe_based: bool = False
    preinlined: bool = False
    flow_sensitive: bool = False
    hashed_names: bool = False
    """Each name is its `guid`, in decimal."""
    symbols: frozenset[str] | None = None
    """The profile symbol list: every function that the binary has."""

    def at(self, context: Context) -> FunctionProfile:
        """The profile of `context`, made if need be."""
        function = self.functions.get(context)
        if function is None:
            function = FunctionProfile(context[-1].function, 0, 0, {}, {}, {})
            self.functions[context] = function
        return function
