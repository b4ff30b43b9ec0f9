"""Counting batches of samples for llvm-profgen, without contexts."""

import numpy as np

from profref.diagnostics import Drop
from profref.fast.array_memo import Array
from profref.fast.batch import Records
from profref.fast.pairs import NONE, Numbering, Pairs, bias_of_each, without
from profref.model.counters import EXTERNAL
from profref.profgen.counting import SampleCounter
from profref.profgen.samples import elf_branch


class FlatBatches:
    def __init__(self, counter: SampleCounter) -> None:
        self._counter = counter
        image = counter.image
        self._start = np.uint64(min((s.address for s in image.code.sections), default=0))
        self._end = np.uint64(min(max((s.end for s in image.code.sections), default=0), 2**64 - 1))
        self._numbering = Numbering(lambda record: elf_branch(record, 0, image))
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
        flat, branches = self._counter.flat, self._numbering.branches
        for first, second, count in self._pairs.counts():
            newer, older = branches[first], branches[second]
            assert older
            if newer:
                flat.pairs[newer, older] = flat.pairs.get((newer, older), 0) + count
            else:
                flat.newest[older] += count

    def _rebased(self, addresses: Array, biases: Array) -> Array:
        """One address stands for all that are outside the binary's code."""
        moved = addresses - biases
        moved[(moved < self._start) | (moved >= self._end)] = EXTERNAL
        return moved
