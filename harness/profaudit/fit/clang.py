"""What clang makes of each count of a sample profile.

clang starts at each function that it compiles, and from there follows the profile's inlinees by
call site and name. So an inlinee's counts apply only if its caller's record and call site do. The
contexts of a context profile do not nest: one whose caller is gone joins its function's others.
"""

from abc import ABC, abstractmethod
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cache, cached_property

from profaudit.consumer.applying import weight_of
from profaudit.consumer.clang_names import UNIQUE
from profaudit.fit import alignment
from profaudit.fit.build import Build, LineBuild, ProbeBuild, without_passes
from profaudit.fit.outline import Outline, calls_differ, outlines_of
from profaudit.fit.portions import EXACT, Outcome, Portion
from profaudit.fit.renames import Newcomers, base_name
from profaudit.results.fit import Fate, Reason
from profref.formats.profile_syntax import names
from profref.image.names import unsuffixed
from profref.model.profile import FunctionProfile, Location, Profile

_FEWEST_BLOCKS_TO_MATCH = 5
"""clang gives an unused profile to a new function by its checksum only if it has this many."""

_FEWEST_PLACES_TO_TELL = 3
_OPTIMIZED_AWAY = Outcome(Fate.UNKNOWN, Reason.OPTIMIZED_AWAY)


class Rules(ABC):
    """The profile's names are spelled out, as far as the build knows them."""

    def __init__(self, profile: Profile, build: Build) -> None:
        self._profile = profile
        self._build = build
        self._names = names(profile)
        self._old = outlines_of(profile, self._place)
        self.of_call = cache(self._of_call)
        self._new_name = cache(self._find_new_name)

    def portions(self) -> Iterator[Portion]:
        pending = [(top, False) for top in self._profile.functions.values()]
        while pending:
            function, is_inlinee = pending.pop()
            name = function.name
            if not self.weight(function):
                continue
            if outcome := self.of_function(function, is_inlinee):
                yield Portion(name, outcome, self.weight(function))
                continue
            yield from self.of_body(function)
            for place, callees in sorted(function.inlinees.items()):
                for callee in callees.values():
                    if outcome := self.of_call(name, self._place(place), callee.name):
                        yield Portion(name, outcome, self.weight(callee))
                    else:
                        pending.append((callee, True))

    def weight(self, function: FunctionProfile) -> int:
        return weight_of(function)

    @abstractmethod
    def of_function(self, function: FunctionProfile, is_inlinee: bool) -> Outcome | None:
        """What becomes of the whole record, or None if clang goes into it."""

    @abstractmethod
    def of_body(self, function: FunctionProfile) -> Iterator[Portion]: ...

    @abstractmethod
    def _has(self, name: str) -> bool:
        """Whether the build's source has the function."""

    @abstractmethod
    def _resembles(self, old: str, new: str) -> bool: ...

    @abstractmethod
    def _callees_now(self, caller: str, place: Location) -> set[str]:
        """What the call that the profile has at `place` calls in the build."""

    def _place(self, place: Location) -> Location:
        return without_passes(place) if self._profile.flow_sensitive else place

    def _of_call(self, caller: str, place: Location, callee: str) -> Outcome | None:
        """What becomes of an inlinee's record, or None if clang gets to it."""
        before, after = self._old[caller].calls[place], self._build.outlines[caller].calls
        if self._has(callee) and calls_differ(before, after.get(place)):
            return Outcome(Fate.LOST, Reason.CALL_CHANGED, place=str(place))
        return None

    def _gone(self, name: str) -> Outcome:
        if namesake := self._with_other_suffix(name):
            return Outcome(Fate.LOST, Reason.SUFFIX, namesake)
        new_name = self._new_name(name)
        return Outcome(Fate.LOST, Reason.RENAMED if new_name else Reason.GONE, new_name)

    def _with_other_suffix(self, name: str) -> str:
        """What the build calls a part, a clone or a unique name. A namesake that has a unique
        name and a profile of its own is another function."""
        namesakes = self._by_stem.get(unsuffixed(name), ())
        return next((n for n in namesakes if UNIQUE not in n or n not in self._names), "")

    @cached_property
    def _by_stem(self) -> dict[str, list[str]]:
        names = defaultdict(list)
        for name in sorted(self._build.functions):
            names[unsuffixed(name)].append(name)
        return names

    def _find_new_name(self, name: str) -> str:
        return self._newcomers.likely_name(
            name, self._called_instead(name), lambda new: self._resembles(name, new)
        )

    def _called_instead(self, name: str) -> Counter[str]:
        called: Counter[str] = Counter()
        for caller, place in self._call_sites[name]:
            called.update(sorted(self._callees_now(caller, place) - self._names))
        return called

    @cached_property
    def _call_sites(self) -> dict[str, list[tuple[str, Location]]]:
        sites = defaultdict(list)
        for caller, outline in self._old.items():
            for place, callees in outline.calls.items():
                for callee in callees:
                    sites[callee].append((caller, place))
        return sites

    @cached_property
    def _newcomers(self) -> Newcomers:
        return Newcomers(self._build.functions - self._names - (self._profile.symbols or set()))


class ProbeRules(Rules):
    """With probes, clang matches stale and unused profiles unless it is told not to."""

    _build: ProbeBuild

    def __init__(self, profile: Profile, build: ProbeBuild) -> None:
        super().__init__(profile, build)
        build.read(self._names)

    def of_function(self, function: FunctionProfile, is_inlinee: bool) -> Outcome | None:
        name, build = function.name, self._build
        if name in build.checksums:
            is_same = function.checksum in build.checksums[name]
            return None if is_same else Outcome(Fate.GUESSED, Reason.CHECKSUM_CHANGED)
        if name in build.symbols or not build.checksums:
            return Outcome(Fate.LOST, Reason.NO_PROBES)
        gone = self._gone(name)
        return gone._replace(fate=Fate.GUESSED) if self._is_salvaged(name, gone.new_name) else gone

    def of_body(self, function: FunctionProfile) -> Iterator[Portion]:
        yield Portion(function.name, EXACT, sum(function.body.values()))

    def _is_salvaged(self, old: str, new: str) -> bool:
        """clang pairs the two if a profiled caller calls the new one in the old one's place, and
        they have one base name or, if they are not small, one checksum."""
        if self._profile.hashed_names or new not in self._called_instead(old):
            return False
        if old.startswith("_Z") and base_name(old) == base_name(new):
            return True
        return len(self._old[old].places) >= _FEWEST_BLOCKS_TO_MATCH and self._resembles(old, new)

    def _has(self, name: str) -> bool:
        return name in self._build.checksums

    def _resembles(self, old: str, new: str) -> bool:
        """Small functions share a few checksums."""
        is_telling = len(self._old[old].places) >= _FEWEST_PLACES_TO_TELL
        return is_telling and self._old_checksums[old] in self._build.checksums.get(new, ())

    def _callees_now(self, caller: str, place: Location) -> set[str]:
        if self._old_checksums[caller] not in self._build.checksums.get(caller, ()):
            return set()
        return self._build.outlines[caller].calls.get(place, set())

    @cached_property
    def _old_checksums(self) -> dict[str, int]:
        tops = self._profile.functions.values()
        return {function.name: function.checksum for top in tops for function in top.walk()}


class LineRules(Rules):
    """With lines, clang matches nothing unless it is told to: a count goes to the code that has
    its line offset now, if any does."""

    _build: LineBuild

    def __init__(self, profile: Profile, build: LineBuild) -> None:
        super().__init__(profile, build)
        build.read(self._names)
        build.search(name for name in self._old if not self._is_seen(name))
        self._old_lines = cache(lambda name: alignment.lines_of(self._old[name]))
        self._new_lines = cache(lambda name: alignment.lines_of(build.outlines[name]))
        self._shifts = cache(lambda n: alignment.shifts(self._old_lines(n), self._new_lines(n)))
        self._is_rewritten = cache(self._lacks_most_lines)
        self._of_place = cache(self._find_place)
        self._described = {name for name, outline in build.outlines.items() if outline.places}

    def weight(self, function: FunctionProfile) -> int:
        """Counts that are on no line of the source can apply to no build, and weigh nothing."""
        return sum(
            count
            for each in function.walk()
            for place, count in each.body.items()
            if alignment.is_in_source(place.line)
        )

    def of_function(self, function: FunctionProfile, is_inlinee: bool) -> Outcome | None:
        name, build = function.name, self._build
        if name in self._described:
            return None
        if name in build.linkage_names:
            return Outcome(Fate.LOST, Reason.SHORT_NAME, build.linkage_names[name])
        if name in build.line_numbers and self._has_line_numbers(name):
            return Outcome(Fate.LOST, Reason.ABSOLUTE_LINES)
        if self._has(name) or not build.shows_inlining:
            return Outcome(Fate.UNKNOWN, Reason.NO_DEBUG_INFO)
        # Inlined code may leave no trace. Only another function in its place shows it gone.
        is_small = len(self._old_lines(name)) < _FEWEST_PLACES_TO_TELL
        may_vanish = is_inlinee or (is_small and self._call_sites[name])
        if may_vanish and not (self._called_instead(name) or self._with_other_suffix(name)):
            return _OPTIMIZED_AWAY
        return self._gone(name)

    def of_body(self, function: FunctionProfile) -> Iterator[Portion]:
        for place, count in sorted(function.body.items()):
            if count and alignment.is_in_source(place.line):
                yield Portion(
                    function.name, self._of_place(function.name, self._place(place)), count
                )

    def _find_place(self, name: str, place: Location) -> Outcome:
        line, shifts = self._new_lines(name).get(place.line), self._shifts(name)
        if self._is_rewritten(name):
            return Outcome(Fate.MISPLACED if line else Fate.LOST, Reason.REWRITTEN)
        if place.line not in shifts:
            return EXACT if line else _OPTIMIZED_AWAY
        # The optimizer often leaves a line only the code of its later discriminators.
        lands = line and place.discriminator in {0, *line.discriminators}
        fate, first = Fate.MISPLACED if lands else Fate.LOST, min(shifts)
        return Outcome(fate, Reason.LINES_MOVED, "", str(first), shifts[first])

    def _of_call(self, caller: str, place: Location, callee: str) -> Outcome | None:
        if not alignment.is_in_source(place.line):
            return None
        line = self._new_lines(caller).get(place.line)
        callees = line.callees if line else set()
        if place.line in self._shifts(caller) or self._is_rewritten(caller):
            fate = Fate.MISPLACED if callee in callees else Fate.LOST
            return self._of_place(caller, place)._replace(fate=fate)
        if callees or not self._has(callee):
            return super()._of_call(caller, place, callee)
        # The call was either deleted or folded away. Several lines of code seldom fold away.
        if len(self._old_lines(callee)) >= _FEWEST_PLACES_TO_TELL:
            return Outcome(Fate.LOST, Reason.CALL_CHANGED, place=str(place))
        return _OPTIMIZED_AWAY

    def _lacks_most_lines(self, name: str) -> bool:
        """Wherever they moved. Only a function that has a symbol shows all of its code."""
        old, new, shifts = self._old_lines(name), self._new_lines(name), self._shifts(name)
        lacking = sum(line + shifts.get(line, 0) not in new for line in old)
        is_most = lacking >= _FEWEST_PLACES_TO_TELL and 2 * lacking > len(old)
        return is_most and name in self._build.symbols

    def _is_seen(self, name: str) -> bool:
        build = self._build
        return name in build.outlines or name in build.symbols or name in build.linkage_names

    def _has(self, name: str) -> bool:
        build = self._build
        return name in self._described or name in build.symbols or name in build.line_numbers

    def _has_line_numbers(self, name: str) -> bool:
        """Whether the profile too has the lines' numbers, in place of their offsets."""
        return self._old_lines(name).keys() <= self._build.line_numbers[name]

    def _resembles(self, old: str, new: str) -> bool:
        lines = self._old_lines(old).keys()
        if len(lines) < _FEWEST_PLACES_TO_TELL:
            return False
        self._build.read([new])
        return lines == alignment.lines_of(self._build.outlines.get(new, Outline())).keys()

    def _callees_now(self, caller: str, place: Location) -> set[str]:
        if caller not in self._described:
            return set()
        moved = place._replace(line=place.line + self._shifts(caller).get(place.line, 0))
        after = self._build.outlines[caller].calls.get(moved)
        return after if after and calls_differ(self._old[caller].calls[place], after) else set()
