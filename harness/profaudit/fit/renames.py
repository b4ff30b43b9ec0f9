"""The likely new name of a function that a build no longer has."""

import re
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from difflib import SequenceMatcher
from functools import cached_property

import pycxxfilt

from profref.image.names import stem

_NEIGHBOURS = 20
_INNERMOST_BRACKETS = re.compile(r"<[^<>]*>|\([^()]*\)|\[[^\[\]]*\]")
_RUST_HASH = re.compile(r"::h[0-9a-f]{16}$")
_QUALIFIERS = re.compile(r"(?: (?:const|volatile|&&?))+$")


def base_name(name: str) -> str:
    """Without its scope, template arguments, parameters and suffixes."""
    name = name.partition("/")[0]
    if not name.startswith(("_Z", "_R")):
        return stem(name)
    try:
        text = pycxxfilt.demangle(name) or name
    except ValueError:
        return name
    found = 1
    while found:
        text, found = _INNERMOST_BRACKETS.subn("", text)
    text = _QUALIFIERS.sub("", _RUST_HASH.sub("", text.strip()))
    return re.split("::| ", text)[-1]


class Newcomers:
    """The build's functions that the profile never mentions: a renamed one is among them."""

    def __init__(self, names: Iterable[str]) -> None:
        self._names = set(names)

    def __contains__(self, name: str) -> bool:
        return name in self._names

    def likely_name(
        self, old: str, called_instead: Counter[str], resembles: Callable[[str], bool]
    ) -> str:
        """`called_instead` counts what the old function's callers now call in its place.

        Failing that, it is a function with a like name that `resembles` the profile, or the only
        one with the same base name. Empty if there is none.
        """
        for name, _ in called_instead.most_common():
            if name in self:
                return name
        namesakes = self._by_base_name.get(base_name(old), [])
        near = {*namesakes[:_NEIGHBOURS], *self._near(old)}
        ranked = sorted(near, key=lambda name: (-SequenceMatcher(None, old, name).ratio(), name))
        return next(filter(resembles, ranked), namesakes[0] if len(namesakes) == 1 else "")

    def _near(self, name: str) -> list[str]:
        """Those that start or end most like it. Comparing it with all would take too long."""
        forwards, backwards = self._sorted
        return _around(name, forwards) + [each[::-1] for each in _around(name[::-1], backwards)]

    @cached_property
    def _sorted(self) -> tuple[list[str], list[str]]:
        return sorted(self._names), sorted(name[::-1] for name in self._names)

    @cached_property
    def _by_base_name(self) -> dict[str, list[str]]:
        names = defaultdict(list)
        for name in self._sorted[0]:
            names[base_name(name)].append(name)
        return names


def _around(name: str, names: list[str]) -> list[str]:
    place = bisect_left(names, name)
    return names[max(place - _NEIGHBOURS, 0) : place + _NEIGHBOURS]
