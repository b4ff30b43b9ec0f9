"""Counting batches of samples for llvm-profgen, without contexts."""

import numpy as np

from profref.diagnostics import Drop
from profref.fast.array_memo import Array
from profref.fast.batch import Numbers, Records
from profref.fast.counters import SampleCounter
from profref.fast.pairs import NONE, Numbering, Pairs, bias_of_each, records_in, sums, without
from profref.model.counters import EXTERNAL, Range
from profref.profgen.samples import elf_branch


class FlatBatches:
    def __init__(self, counter: SampleCounter) -> None:
        self._counter = counter
        image = counter.image
        self._start = np.uint64(min((s.address for s in image.code.sections), default=0))
        self._end = np.uint64(min(max((s.end for s in image.code.sections), default=0), 2**64 - 1))
        self._numbering = Numbering(
            lambda *columns: [elf_branch(each, 0, image) for each in records_in(*columns)]
        )
        self._pairs = Pairs()

    def accepts(self, records: Records, biases: set[int]) -> bool:
        return self._counter.with_stacks is False

    def add(self, records: Records, biases: Array) -> None:
        biases = bias_of_each(biases, records.sizes)
        sources, targets = (self._rebased(ends, biases) for ends in records[1:3])
        numbers = self._numbering.of(sources, targets, records.flags)
        numbers, sizes = without(np.flatnonzero(numbers == NONE), numbers, records.sizes)
        self._pairs.add_neighbours(numbers, sizes)
        account, used = self._counter.diagnostics.account, int(np.count_nonzero(sizes))
        account.used += used
        if used < len(sizes):
            account.dropped[Drop.OUTSIDE_BINARY] += len(sizes) - used

    def finish(self) -> None:
        ends = np.array([branch or (0, 0) for branch in self._numbering.branches], np.uint64)
        addresses, places = np.unique(ends.ravel(), return_inverse=True)
        sources, targets = places.astype(np.uint64).reshape(-1, 2).T
        newer, older, counts = self._pairs.counts()

        def summed(firsts: Array, seconds: Array, weights: Numbers) -> dict[Range, int]:
            firsts, seconds, weights = sums(firsts << np.uint64(32) | seconds, weights)
            keys = zip(addresses[firsts].tolist(), addresses[seconds].tolist(), strict=True)
            return dict(zip(keys, weights.tolist(), strict=True))

        flat, is_pair = self._counter.flat, newer != NONE
        flat.batch_branches = summed(sources[older], targets[older], counts)
        flat.batch_ranges = summed(
            targets[older[is_pair]], sources[newer[is_pair]], counts[is_pair]
        )

    def _rebased(self, addresses: Array, biases: Array) -> Array:
        """One address stands for all that are outside the binary's code."""
        moved = addresses - biases
        np.putmask(moved, moved - self._start >= self._end - self._start, EXTERNAL)
        return moved
