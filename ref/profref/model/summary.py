"""The profile summary: how hot a count must be to lie in the hottest so-many percent."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from profref.model.profile import Attribute, FunctionProfile, Profile, add_bodies

MILLION = 1_000_000
CUTOFFS = (
    10_000,
    *range(100_000, MILLION, 100_000),
    950_000,
    990_000,
    999_000,
    999_900,
    999_990,
    999_999,
)
"""The shares of the total, per million, that a summary records."""


class Cutoff(NamedTuple):
    """The `counts` counts of at least `min_count` make up `share` per million of the total."""

    share: int
    min_count: int
    counts: int


@dataclass(frozen=True, slots=True)
class Summary:
    total: int
    """The sum of all body counts. Functions' totals play no part."""
    max_count: int
    max_head: int
    counts: int
    functions: int
    cutoffs: tuple[Cutoff, ...]

    def min_count(self, cutoff_per_million: int) -> int:
        """The least count needed to reach a share, which rounds up to the next one recorded.

        No count is needed to reach a share of 0, so its threshold is the largest there is.
        """
        if cutoff_per_million == 0:
            return 2**64 - 1
        for cutoff in self.cutoffs:
            if cutoff.share >= cutoff_per_million:
                return cutoff.min_count
        raise ValueError(f"a cutoff is at most {CUTOFFS[-1]}, not {cutoff_per_million}")


def summarize(functions: Iterable[FunctionProfile]) -> Summary:
    """Summarize these profiles as they are. `summarize_profile` merges contexts first."""
    functions = list(functions)
    histogram = Counter(count for function in functions for count in _body_counts(function))
    total = sum(count * times for count, times in histogram.items())
    return Summary(
        total=total,
        max_count=max(histogram, default=0),
        max_head=max((function.head for function in functions), default=0),
        counts=histogram.total(),
        functions=len(functions),
        cutoffs=tuple(_cutoffs(histogram, total)),
    )


def summarize_profile(profile: Profile) -> Summary:
    """Contexts are merged by function: splitting a count among callers makes it no colder."""
    if not profile.context_sensitive:
        return summarize(profile.functions.values())
    merged: dict[str, FunctionProfile] = {}
    for function in profile.functions.values():
        if function.name not in merged:
            merged[function.name] = FunctionProfile(function.name)
        into = merged[function.name]
        if function.inlinees:
            into.merge(function)
        else:  # As in nearly every context. A summary needs nothing else.
            into.head += function.head
            add_bodies(into.body, function.body)
    return summarize(merged.values())


def _body_counts(top: FunctionProfile) -> Iterator[int]:
    """An inlinee that was also copied into its function's own profile is counted there."""
    pending = [top]
    while pending:
        function = pending.pop()
        yield from function.body.values()
        pending += [
            inlinee
            for callees in function.inlinees.values()
            for inlinee in callees.values()
            if Attribute.DUPLICATED_INTO_BASE not in inlinee.attributes
        ]


def _cutoffs(histogram: Counter[int], total: int) -> Iterator[Cutoff]:
    """Take counts from the hottest down, equal ones together, until each share is reached."""
    remaining = sorted(histogram)
    reached = taken = least = 0
    for share in CUTOFFS:
        while reached < total * share // MILLION:
            least = remaining.pop()
            reached += least * histogram[least]
            taken += histogram[least]
        yield Cutoff(share, least, taken)
