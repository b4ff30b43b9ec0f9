"""Ways to make a case smaller. They know only whether the finding still holds, and use no chance.

What is left must be something that a CPU could have recorded, or the report would prove nothing.
So a sample loses branches only at its ends, and frames only at the outer one.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import TypeVar

from profaudit.reduce.problem import OutOfTimeError, Problem, Record
from profref.model.trace import Sample

T = TypeVar("T")

_FIRST_GUESSES = (8, 128, 2048)


def reduce(problem: Problem) -> bool:
    """Run the passes until none gets any further. False if time ran out first."""
    with suppress(OutOfTimeError):
        before = None
        while before != problem.best:
            before = problem.best
            for step in (drop_samples, drop_flags, drop_other_records, shorten_samples):
                step(problem)
        return True
    return False


def thin_samples(problem: Problem) -> None:
    """Most bugs show in a few samples of any kind, and a trial costs as much as its input."""
    places = _places(problem, _is_sample)
    for count in _FIRST_GUESSES:
        if 4 * count < len(places) and _keeping(problem, places)(places[:: len(places) // count]):
            return
    if len(places) > _FIRST_GUESSES[-1]:
        middle = len(places) // 2
        any(map(_keeping(problem, places), (places[middle:], places[:middle])))


def drop_samples(problem: Problem) -> None:
    places = _places(problem, _is_sample)
    delete_chunks(places, _keeping(problem, places))


def drop_other_records(problem: Problem) -> None:
    places = _places(problem, lambda record: not _is_sample(record))
    delete_chunks(places, _keeping(problem, places))


def drop_flags(problem: Problem) -> None:
    start = problem.best
    delete_chunks(start.flags, lambda kept: problem.accepts(replace(start, flags=tuple(kept))))


def shorten_samples(problem: Problem) -> None:
    for index in _places(problem, lambda record: isinstance(record, Sample)):
        for size, cut in _CUTS:
            sample = problem.best.records[index]
            assert isinstance(sample, Sample)
            shorten(size(sample), partial(_accepts_cut, problem, index, partial(cut, sample)))


def _accepts_cut(problem: Problem, index: int, cut: Callable[[int], Sample], size: int) -> bool:
    return problem.accepts_record(index, cut(size))


def _oldest_branches(sample: Sample, count: int) -> Sample:
    branches = sample.branches[-count:]
    return sample._replace(branches=branches, ip=branches[0].target)


_CUTS: tuple[tuple[Callable[[Sample], int], Callable[[Sample, int], Sample]], ...] = (
    (lambda s: s.weight, lambda s, size: s._replace(weight=size)),
    (lambda s: len(s.branches), lambda s, size: s._replace(branches=s.branches[:size])),
    # A stack belongs to the newest branch, so that one must stay.
    (lambda s: 0 if s.stack else len(s.branches), _oldest_branches),
    (lambda s: len(s.stack), lambda s, size: s._replace(stack=s.stack[:size])),
)
"""How large a sample is in one respect, and the sample at a smaller size."""


def delete_chunks(items: Sequence[T], accepts: Callable[[list[T]], bool]) -> None:
    """Try without each half, then each quarter, and so on down to each item."""
    kept, size = list(items), len(items)
    while size:
        start = 0
        while start < len(kept):
            rest = kept[:start] + kept[start + size :]
            if accepts(rest):
                kept = rest
            else:
                start += size
        size = (min(size, len(kept)) + 1) // 2 if size > 1 else 0


def shorten(size: int, accepts: Callable[[int], bool]) -> None:
    """Look for the least size that is accepted, from 1 up to `size`, which is known to be."""
    refused, guess = 0, 1
    while size - refused > 1:
        if accepts(guess):
            size = guess
        else:
            refused = guess
        guess = min(2 * guess, (refused + size + 1) // 2)


def _is_sample(record: Record) -> bool:
    return isinstance(record, Sample | bytes)


def _places(problem: Problem, is_wanted: Callable[[Record], bool]) -> list[int]:
    return [index for index, record in enumerate(problem.best.records) if is_wanted(record)]


def _keeping(problem: Problem, places: list[int]) -> Callable[[list[int]], bool]:
    """Tries the case as it is now, with only some of the records at `places`."""
    start = problem.best
    others = sorted(set(range(len(start.records))) - set(places))

    def accepts(kept: list[int]) -> bool:
        records = tuple(start.records[index] for index in sorted(others + kept))
        return problem.accepts(replace(start, records=records))

    return accepts
