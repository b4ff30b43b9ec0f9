"""Counting batches of samples for perf2bolt."""

import itertools
from array import array
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator
from itertools import repeat

import numpy as np
from numpy.typing import NDArray

from profref.bolt.counting import INTERRUPT_SPACE, SKYLAKE_DEPTH, Branch, BranchCounter
from profref.diagnostics import Drop
from profref.fast.array_memo import Array
from profref.fast.batch import Records, starts_of
from profref.fast.pairs import (
    NONE,
    Numbering,
    Pairs,
    bias_of_each,
    paired,
    records_in,
    sums,
    without,
)
from profref.model.fdata import Run, Taken, add_taken
from profref.model.trace import RETURN
from profref.model.tuples import many, shared

_TOP = 2**64 - 1


class BranchBatches:
    """With `known_biases`, a sample at any other bias is left to the plain counter."""

    def __init__(self, counter: BranchCounter, known_biases: set[int] | None) -> None:
        self._counter = counter
        self._known_biases = known_biases
        self._start = np.uint64(counter.span.start)
        self._size = np.uint64(min(counter.span.size, _TOP))
        outside = 1 if counter.span.start > 1 else counter.span.start + counter.span.size
        self._has_outside = outside < INTERRUPT_SPACE and not counter.span.holds(_TOP, 0)
        self._stand_ins = np.array([outside & _TOP, _TOP], np.uint64)
        """For all addresses outside the binary: of a program, and of an interrupt."""
        self._numbering = Numbering(self._interpret)
        self._touches_binary = array("B")
        self._pairs, self._newest_pairs = Pairs(), Pairs()

    def accepts(self, records: Records, biases: set[int]) -> bool:
        may_show_skylake = self._counter.awaits_skylake and records.sizes.max() >= SKYLAKE_DEPTH
        are_known = self._known_biases is None or biases <= self._known_biases
        if self._counter.keep_outside_sources and biases != {0}:
            # No stand-in means what a source does that is outside, but would be inside at bias 0.
            are_known &= bool((records.sources - self._start >= self._size).all())
        if self._counter.skip_zero_sources and not records.sources.all():
            return False
        return self._has_outside and are_known and not may_show_skylake

    def add(self, records: Records, biases: Array) -> None:
        counter = self._counter
        biases = bias_of_each(biases, records.sizes)
        sources = self._rebased(records.sources, biases, keep=counter.keep_outside_sources)
        numbers = self._numbering.of(sources, self._rebased(records.targets, biases), records.flags)
        numbers, sizes = without(np.flatnonzero(numbers == NONE), numbers, records.sizes)

        newest = starts_of(sizes)[sizes > 1]
        self._newest_pairs.add(numbers[newest], numbers[newest + 1])
        for _ in range(counter.skipped):
            numbers, sizes = without(starts_of(sizes)[sizes > 0], numbers, sizes)
        self._pairs.add_neighbours(numbers, sizes)

        starts = starts_of(sizes)[sizes > 0]
        used = int(np.count_nonzero(np.logical_or.reduceat(self._touching(numbers), starts)))
        account = counter.diagnostics.account
        account.used += used
        account.dropped += Counter(
            {Drop.OUTSIDE_BINARY: len(starts) - used, Drop.NO_BRANCHES: len(sizes) - len(starts)}
        )

    def finish(self) -> None:
        counter, branches = self._counter, self._numbering.branches
        runs = self._runs()
        for run, taken in counter.runs.items():
            add_taken(runs, run, taken)
        counter.runs = runs
        for first, second, count in _rows(self._newest_pairs):
            newest, older = branches[first], branches[second]
            assert newest and older
            counter.newest_pairs[newest, older] += count

    def _interpret(self, sources: Array, targets: Array, flags: Array) -> list[Branch | None]:
        """A record inside the binary is its own branch, unless it is marked as a return."""
        starts, mispredicted = sources.tolist(), (flags & 1 == 1).tolist()
        branches: list[Branch | None] = []
        branches += many(Branch, starts, targets.tolist(), starts, mispredicted, repeat(True))
        farthest = np.maximum(sources - self._start, targets - self._start)
        odd = np.flatnonzero((farthest >= self._size) | (flags >> 1 == RETURN) | (sources == 0))
        records = records_in(sources[odd], targets[odd], flags[odd])
        for place, record in zip(odd.tolist(), records, strict=True):
            branches[place] = self._counter.branch_of(record, 0)
        return branches

    def _runs(self) -> dict[Run, Taken]:
        """Pairs that differ only in the newer branch's target, or in a flag, are one run."""
        firsts, seconds, counts = self._pairs.counts()
        if not len(counts):
            return {}
        nothing = Branch(None, 0, 0, mispredicted=False, touches_binary=False)
        rows = (branch or nothing for branch in self._numbering.branches)
        sources, targets, origins, mispredicted, _ = zip(*rows, strict=True)
        heads, ends, taken = sums(
            paired(
                _first_equal(zip(origins, targets, strict=True))[seconds],
                _first_equal(sources)[firsts],
            ),
            np.column_stack([counts, counts * np.array(mispredicted)[seconds]]),
        )
        numbers = heads.tolist()
        columns = map(origins.__getitem__, numbers), map(targets.__getitem__, numbers)
        runs = many(Run, *columns, map(sources.__getitem__, ends.tolist()))
        return dict(zip(runs, shared(Taken, *taken.T.tolist()), strict=True))

    def _rebased(self, addresses: Array, biases: Array, *, keep: bool = False) -> Array:
        """At bias 0, these mean to the rule what `addresses` do at theirs."""
        moved = addresses - biases
        outside = np.flatnonzero(moved - self._start >= self._size)
        recorded = addresses[outside]
        stand_ins = self._stand_ins[(recorded >= np.uint64(INTERRUPT_SPACE)).view(np.uint8)]
        moved[outside] = recorded if keep else stand_ins
        return moved

    def _touching(self, numbers: Array) -> NDArray[np.bool_]:
        new = self._numbering.branches[len(self._touches_binary) :]
        self._touches_binary.extend(bool(branch and branch.touches_binary) for branch in new)
        return np.frombuffer(self._touches_binary, np.bool_).take(numbers.view(np.int64))


def _first_equal(values: Iterable[Hashable]) -> Array:
    """For each value, the place of the first that equals it."""
    return np.fromiter(map({}.setdefault, values, itertools.count()), np.uint64)  # type: ignore[arg-type]


def _rows(pairs: Pairs) -> Iterator[tuple[int, ...]]:
    return zip(*(column.tolist() for column in pairs.counts()), strict=True)
