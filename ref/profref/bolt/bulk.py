"""The fast path for a long perf.data file: counting its samples by the thousand, with NumPy.

It takes a sample only if its process alone gives its bias. `BranchCounter` interprets each distinct
record and counts all other samples, and a property test holds this equal to it.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from profref.addrspace import Placer
from profref.bolt.counting import INTERRUPT, SKYLAKE_DEPTH, BranchCounter
from profref.bolt.neighbours import START
from profref.diagnostics import Drop
from profref.formats.array_memo import Array
from profref.formats.memo import Memo
from profref.formats.packed import PackedSample
from profref.formats.perfdata import abi
from profref.formats.perfdata.numbering import RecordNumbers
from profref.model.trace import BranchRecord

BATCH_SIZE = 1 << 11
"""Samples. Few enough for their records to stay in the processor's cache."""

Sizes = NDArray[np.int64]
"""How many records each sample has. An `Array` has those of all, end to end."""


class BulkCounter:
    def __init__(self, counter: BranchCounter, placer: Placer) -> None:
        self._counter = counter
        self._placer = placer
        self._account = placer.diagnostics.account
        self._numbers = RecordNumbers(self._code_of)
        self._waiting: defaultdict[tuple[int, int], list[bytes]] = defaultdict(list)
        """The records of each sample, by its bias and by how many of the newest are skipped."""
        self._room = BATCH_SIZE

    def sift(self, samples: Iterable[PackedSample]) -> Iterator[PackedSample]:
        counter, account = self._counter, self._account
        places = Memo(self._placer.locate_process)
        for sample in samples:
            bias, records = places[sample.pid], sample.records()
            # The first sample of a load, and one that may show Skylake, can cause a warning.
            if bias in counter.biases and not (
                counter.awaits_skylake and len(records) >= SKYLAKE_DEPTH * abi.BRANCH.size
            ):
                self._waiting[bias, counter.skipped].append(records)
                self._room -= 1
                if not self._room:
                    self.flush()
            elif isinstance(bias, Drop) and counter.biases:
                account.read += 1
                account.dropped[bias] += 1
            else:
                yield sample

    def flush(self) -> None:
        for (bias, skipped), samples in self._waiting.items():
            self._count(samples, bias, skipped)
        self._waiting.clear()
        self._room = BATCH_SIZE

    def _code_of(self, bias: int, record: BranchRecord) -> int:
        """The record's number, then a bit for whether it touches the binary."""
        branches = self._counter.branches
        (number,) = branches.numbers_of((record,), bias)
        return number << 1 | (number in branches.touching_binary)

    def _count(self, samples: list[bytes], bias: int, skipped: int) -> None:
        codes = self._numbers.of(b"".join(samples), bias)
        sizes = np.fromiter(map(len, samples), np.int64) // abi.BRANCH.size
        codes, sizes = _without(np.flatnonzero(codes == INTERRUPT), codes, sizes)

        first = _starts(sizes)[sizes > 1]
        newest = (codes[first + rank] >> 1 for rank in (0, 1))
        self._counter.newest_pairs.update(zip(*(n.tolist() for n in newest), strict=True))

        for _ in range(skipped):
            codes, sizes = _without(_starts(sizes)[sizes > 0], codes, sizes)
        starts = _starts(sizes)[sizes > 0]
        self._counter.neighbours.add_array(np.insert(codes >> 1, starts, START))

        used = int(np.count_nonzero(np.bitwise_or.reduceat(codes, starts) & 1))
        self._account.read += len(samples)
        self._account.used += used
        self._account.dropped += Counter(
            {Drop.OUTSIDE_BINARY: len(starts) - used, Drop.NO_BRANCHES: len(samples) - len(starts)}
        )


def _starts(sizes: Sizes) -> Sizes:
    starts: Sizes = sizes.cumsum() - sizes
    return starts


def _without(places: NDArray[np.intp], codes: Array, sizes: Sizes) -> tuple[Array, Sizes]:
    owners = sizes.cumsum().searchsorted(places, side="right")
    return np.delete(codes, places), sizes - np.bincount(owners, minlength=len(sizes))
