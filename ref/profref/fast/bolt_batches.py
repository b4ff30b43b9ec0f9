"""Counting batches of samples for perf2bolt."""

from array import array
from collections import Counter
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from profref.bolt.counting import INTERRUPT_SPACE, SKYLAKE_DEPTH, BranchCounter
from profref.diagnostics import Drop
from profref.fast.array_memo import Array
from profref.fast.batch import Records, starts_of
from profref.fast.pairs import NONE, Numbering, Pairs, bias_of_each, without
from profref.model.fdata import Run, Taken

_TOP = 2**64 - 1
_new = tuple.__new__  # Twice as fast as calling a named tuple's class.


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
        self._numbering = Numbering(lambda record: counter.branch_of(record, 0))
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
        runs, nothing = counter.runs, Taken()
        for first, second, count in _rows(self._pairs):
            newer, branch = branches[first], branches[second]
            assert branch
            run = _new(Run, (branch.origin, branch.target, newer.source if newer else None))
            times, missed = runs.get(run, nothing)
            runs[run] = _new(Taken, (times + count, missed + count * branch.mispredicted))
        for first, second, count in _rows(self._newest_pairs):
            newest, older = branches[first], branches[second]
            assert newest and older
            counter.newest_pairs[newest, older] += count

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


def _rows(pairs: Pairs) -> Iterator[tuple[int, ...]]:
    return zip(*(column.tolist() for column in pairs.counts()), strict=True)
