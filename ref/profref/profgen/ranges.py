"""Ranges: the code that ran between one taken branch and the next."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import pairwise

from profref.diagnostics import Diagnostics
from profref.image.arch import Kind
from profref.image.binary import Image
from profref.model.counters import EXTERNAL, Range

_PLAIN = Kind.PLAIN
_ODDITIES = {
    "range-ends-off-branch": (
        "Range is not on instruction boundary, likely due to profile and binary mismatch.",
        "are not on instruction boundary.",
    ),
    "range-outside-functions": (
        "Range does not belong to any functions, likely from PLT, .init or .fini section.",
        "do not belong to any functions.",
    ),
    "range-crosses-functions": (
        "Fall through range should not cross function boundaries.",
        "cross function boundaries.",
    ),
    "impossible-range": (
        "Range start is after or too far from range end.",
        "run backwards, or through a call, a return or a jump.",
    ),
}


def can_fall_through(first: int, last: int, image: Image) -> bool:
    """Whether the code can run from `first` to `last` without taking a branch."""
    if EXTERNAL in (first, last) or first > last:
        return False
    return not image.code.has_exit(first, last)


def flatten(
    ranges: Mapping[Range, int], zeros: Iterable[Range] = ()
) -> Iterator[tuple[Range, int]]:
    """Disjoint ranges in address order, where overlapping counts have been added.

    What `zeros` cover and no range does comes with a count of 0. The ends need not be
    instruction starts: an instruction belongs to the range that holds its first byte.
    """
    count_steps: defaultdict[int, int] = defaultdict(int)
    depth_steps: defaultdict[int, int] = defaultdict(int)
    for (first, last), count in [*ranges.items(), *((zero, 0) for zero in zeros)]:
        count_steps[first] += count
        count_steps[last + 1] -= count
        depth_steps[first] += 1
        depth_steps[last + 1] -= 1
    count = depth = 0
    for start, end in pairwise(sorted(count_steps)):
        count += count_steps[start]
        depth += depth_steps[start]
        if depth:
            yield (start, end - 1), count


def report_odd_ranges(
    ranges: Mapping[Range, int], image: Image, diagnostics: Diagnostics, detailed: bool
) -> None:
    """Warn of ranges that suggest the wrong binary or a broken trace."""
    odd: Counter[str] = Counter()
    for (first, last), count in sorted(ranges.items()) if detailed else ranges.items():
        for code in _oddities(first, last, image):
            odd[code] += count
            if detailed:
                diagnostics.warn(code, f"[{first:8x},{last:8x}]: {_ODDITIES[code][0]}")
    total = sum(ranges.values())
    diagnostics.account.tallies.update(odd, ranges=total)
    for code, (_, summary) in _ODDITIES.items():
        diagnostics.warn_share(code, odd[code], total, f"of samples are from ranges that {summary}")


def _oddities(first: int, last: int, image: Image) -> Iterator[str]:
    if first == last == EXTERNAL:
        return
    end = image.code.at(last)
    if first == EXTERNAL or end is None or end.kind is _PLAIN:
        yield "range-ends-off-branch"
    part = image.functions.range_at(first)
    if part is None:
        yield "range-outside-functions"
        return
    if last >= part.end:
        yield "range-crosses-functions"
    if end is not None and not can_fall_through(first, last, image):
        yield "impossible-range"
