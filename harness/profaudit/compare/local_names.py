"""BOLT's two names for a local function: `f/N`, and `f/FILE/N`.

perf2bolt writes the first, but the second for a binary that llvm-bolt has optimized. N counts the
functions of that name, in the whole binary or in files of that name.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

from profref.model.fdata import BlockProfile, Edge, Fdata, Location

_LOCAL = re.compile(r"(?P<stem>[^/]+)(?:/(?P<file>.+))?/(?P<number>\d{1,9})(?:\(\*\d+\))?")

_Counts = dict[str, Counter[object]]
"""By function, and by place in it."""


class _Local(NamedTuple):
    name: str
    has_file: bool
    number: int


def respelled(profile: Fdata | BlockProfile, like: Fdata | BlockProfile) -> Fdata | BlockProfile:
    """`profile`, with each local function under the name that `like` has for it."""
    names = _pairs(_counts(profile), _counts(like))
    return _renamed(profile, lambda name: names.get(name, name)) if names else profile


def _pairs(ours: _Counts, theirs: _Counts) -> dict[str, str]:
    """Without the binary, namesakes can be told apart only by their counts: the most alike pair."""
    pairs: dict[str, str] = {}
    others = _locals(theirs, besides=ours)
    for stem, namesakes in _locals(ours, besides=theirs).items():
        possible = [(a.name, b.name) for a in namesakes for b in others[stem] if _may_be_one(a, b)]
        possible.sort(key=lambda pair: (-_likeness(ours[pair[0]], theirs[pair[1]]), pair))
        taken = set()
        for name, other in possible:
            if name not in pairs and other not in taken:
                pairs[name] = other
                taken.add(other)
    return pairs


def _locals(counts: _Counts, besides: _Counts) -> defaultdict[str, list[_Local]]:
    found = defaultdict(list)
    for name in counts.keys() - besides.keys():
        if match := _LOCAL.fullmatch(name):
            found[match["stem"]].append(_Local(name, bool(match["file"]), int(match["number"])))
    return found


def _may_be_one(first: _Local, second: _Local) -> bool:
    plain, filed = sorted((first, second), key=lambda local: local.has_file)
    return plain.has_file != filed.has_file and filed.number <= plain.number


def _likeness(first: Counter[object], second: Counter[object]) -> int:
    return (first & second).total()


def _counts(profile: Fdata | BlockProfile) -> _Counts:
    counts: defaultdict[str, Counter[object]] = defaultdict(Counter)
    for name, place, count in _mentions(profile):
        counts[name][place] += count
    return counts


def _mentions(profile: Fdata | BlockProfile) -> Iterator[tuple[str, object, int]]:
    if isinstance(profile, BlockProfile):
        for key, taken in profile.counts.items():
            yield key.function, (key.kind, key.block, key.successor, key.offset), taken.times
            yield key.callee, "called", taken.times
        return
    times = {edge: taken.times for edge, taken in profile.branches.items()}
    for (source, target), count in (*times.items(), *profile.loads.items()):
        yield source.name, (source.offset, target.offset), count
        yield target.name, target.offset, count
    for location, count in profile.hits.items():
        yield location.name, location.offset, count


def _renamed(profile: Fdata | BlockProfile, rename: Callable[[str], str]) -> Fdata | BlockProfile:
    if isinstance(profile, BlockProfile):
        counts = {
            key._replace(function=rename(key.function), callee=rename(key.callee)): taken
            for key, taken in profile.counts.items()
        }
        return replace(profile, counts=counts)

    def location(old: Location) -> Location:
        return old._replace(name=rename(old.name))

    return replace(
        profile,
        branches={Edge(*map(location, edge)): taken for edge, taken in profile.branches.items()},
        loads={Edge(*map(location, edge)): count for edge, count in profile.loads.items()},
        hits={location(place): count for place, count in profile.hits.items()},
    )
