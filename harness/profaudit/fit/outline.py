"""What a profile, or a build, shows of a function's source: its places, and its calls."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from profref.model.profile import Location, Profile

ANY_CALLEE = ""
"""Stands for the target of a call that does not show it: an indirect one, or one through a stub."""


@dataclass(slots=True)
class Outline:
    """It joins all copies of the function: in every context, inlined or not."""

    places: set[Location] = field(default_factory=set)
    """Line offsets, or probes."""
    calls: dict[Location, set[str]] = field(default_factory=dict)

    def add_call(self, place: Location, callees: Iterable[str]) -> None:
        self.places.add(place)
        self.calls.setdefault(place, set()).update(callees)


def calls_differ(before: set[str] | None, after: set[str] | None) -> bool:
    """Both are known, and have no callee in common."""
    return bool(before and after and ANY_CALLEE not in after and before.isdisjoint(after))


def outlines_of(profile: Profile, place_of: Callable[[Location], Location]) -> dict[str, Outline]:
    """Of every function that the profile has counts for."""
    outlines: defaultdict[str, Outline] = defaultdict(Outline)
    for top in profile.functions.values():
        for function in top.walk():
            outline = outlines[function.name]
            outline.places.update(map(place_of, function.body))
            for place, targets in function.calls.items():
                outline.add_call(place_of(place), targets)
            for place, callees in function.inlinees.items():
                outline.add_call(place_of(place), callees)
    return dict(outlines)
