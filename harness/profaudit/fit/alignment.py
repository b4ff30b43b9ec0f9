"""Where the lines of a profiled function are now.

A line profile has no checksum. But a function's lines that have code, and the calls on them, make a
pattern, and an edit shifts all of the pattern that follows it. So this aligns the profile's lines
with the build's, in order, for the best score. Each change of the shift has a cost, so that code
which the optimizer merely kept or dropped is not taken for an edit.
"""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from profaudit.fit.outline import Outline, calls_differ

_NEGATIVE = 0x8000
_SMALL_SHIFTS = range(-6, 7)
_SHIFTS_FROM_CALLS = 24

_SAME_LINE, _SAME_DISCRIMINATORS, _SAME_CALLEE, _OTHER_CALLEE = 10, 5, 20, -9
_SMALL_FUNCTION = 8
_SHIFT_COST_IF_SMALL, _SHIFT_COST = 9, 25


@dataclass(slots=True)
class Line:
    discriminators: set[int] = field(default_factory=set)
    callees: set[str] = field(default_factory=set)


def is_in_source(offset: int) -> bool:
    """Offsets are 16 bits wide. Code that the optimizer gave line 0 has a negative one."""
    return offset < _NEGATIVE


def lines_of(outline: Outline) -> dict[int, Line]:
    """By offset, in order."""
    lines: defaultdict[int, Line] = defaultdict(Line)
    for place in sorted(outline.places):
        if is_in_source(place.line):
            lines[place.line].discriminators.add(place.discriminator)
            lines[place.line].callees.update(outline.calls.get(place, ()))
    return dict(lines)


class _Chain(NamedTuple):
    """Pairs of an old and a new line, last first."""

    score: int
    old: int
    new: int
    earlier: "_Chain | None"


def shifts(old: Mapping[int, Line], new: Mapping[int, Line]) -> dict[int, int]:
    """How far each old line has moved. Those that have not are left out."""
    is_same = old.keys() == new.keys()
    if is_same and not any(calls_differ(old[n].callees, new[n].callees) for n in old):
        return {}
    paired = {}
    chain: _Chain | None = _best_chain(old, new)
    while chain:
        paired[chain.old] = chain.new - chain.old
        chain = chain.earlier
    moved, shift = {}, 0
    for line in old:
        # A line with no partner goes with the one before it.
        shift = paired.get(line, shift)
        if shift:
            moved[line] = shift
    return moved


def _best_chain(old: Mapping[int, Line], new: Mapping[int, Line]) -> _Chain:
    cost = _SHIFT_COST if len(old) > _SMALL_FUNCTION else _SHIFT_COST_IF_SMALL
    start = _Chain(0, -1, -1, None)
    by_shift = {0: start}  # The best chain that ends with each shift.
    front = [start]  # The best that ends at or before each new line: both rise along it.
    candidates = _candidates(old, new)
    for number, line in old.items():
        chains = []
        for shift in candidates if number else [0]:
            if number + shift not in new:
                continue
            before = front[bisect_left(front, number + shift, key=_end) - 1]
            score = before.score - cost
            if shift in by_shift and by_shift[shift].score >= score:
                before, score = by_shift[shift], by_shift[shift].score
            score += _likeness(line, new[number + shift])
            chains.append(_Chain(score, number, number + shift, before))
        for chain in chains:
            by_shift[chain.new - chain.old] = chain
            _insert(front, chain)
    return max(by_shift[0], front[-1], key=lambda chain: chain.score)


def _end(chain: _Chain) -> int:
    return chain.new


def _insert(front: list[_Chain], chain: _Chain) -> None:
    first = last = bisect_left(front, chain.new, key=_end)
    while last < len(front) and front[last].score < chain.score:
        last += 1
    is_first_there = last == len(front) or front[last].new > chain.new
    if is_first_there and front[first - 1].score < chain.score:
        front[first:last] = [chain]


def _likeness(old: Line, new: Line) -> int:
    score = _SAME_LINE
    if old.discriminators == new.discriminators != {0}:
        score += _SAME_DISCRIMINATORS
    if old.callees & new.callees:
        score += _SAME_CALLEE
    elif calls_differ(old.callees, new.callees):
        score += _OTHER_CALLEE
    return score


def _candidates(old: Mapping[int, Line], new: Mapping[int, Line]) -> list[int]:
    """Small shifts, those of the two ends, and those that bring most calls together."""
    if not old or not new:
        return [0]
    sites = defaultdict(list)
    for number, line in new.items():
        for callee in line.callees:
            sites[callee].append(number)
    votes: Counter[int] = Counter()
    for number, line in old.items():
        for callee in line.callees:
            votes.update(site - number for site in sites[callee])
    first = min(filter(None, new), default=0) - min(filter(None, old), default=0)
    from_calls = sorted(votes, key=lambda shift: (-votes[shift], shift))[:_SHIFTS_FROM_CALLS]
    return sorted({*_SMALL_SHIFTS, first, max(new) - max(old), *from_calls}, key=abs)
