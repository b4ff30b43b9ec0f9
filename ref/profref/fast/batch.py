"""Many samples as arrays."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import repeat
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from profref.fast.array_memo import Array
from profref.fast.array_memo import Numbers as Numbers
from profref.model.trace import BranchRecord, Event, Sample

SHORTEST_BATCH = 8
"""Fewer samples than this are quicker to count one by one."""

_new = tuple.__new__  # Twice as fast as calling a named tuple's class.


def flags_of(record: BranchRecord) -> int:
    """The fields after its two ends, in one byte."""
    return record.type << 1 | record.mispredicted


def record_of(source: int, target: int, flags: int) -> BranchRecord:
    return _new(BranchRecord, (source, target, bool(flags & 1), flags >> 1))


def records_of(
    sources: Iterable[int], targets: Iterable[int], flags: bytes
) -> tuple[BranchRecord, ...]:
    """`record_of` each, with no Python code for each."""
    mispredicted, types = map(_MISPREDICTED.__getitem__, flags), flags.translate(_TYPES)
    fields = zip(sources, targets, mispredicted, types, strict=True)
    return tuple(map(_new, repeat(BranchRecord), fields))


_MISPREDICTED = [bool(flags & 1) for flags in range(256)]
_TYPES = bytes(flags >> 1 for flags in range(256))


class Records(NamedTuple):
    """The branch records of some samples, end to end. Each sample has one at least."""

    sizes: Numbers
    """How many each sample has."""
    sources: Array
    targets: Array
    flags: NDArray[np.uint8]

    def of_samples(self, chosen: NDArray[np.bool_]) -> "Records":
        if chosen.all():
            return self
        kept = chosen.repeat(self.sizes)
        return Records(self.sizes[chosen], self.sources[kept], self.targets[kept], self.flags[kept])

    def part(self, first: int, stop: int) -> "Records":
        """Of the samples from `first` up to `stop`."""
        start, sizes = self.sizes[:first].sum(), self.sizes[first:stop]
        kept = slice(start, start + sizes.sum())
        return Records(sizes, self.sources[kept], self.targets[kept], self.flags[kept])


class Batch(NamedTuple):
    """Adjacent samples of weight 1, with no other event among them. Each has an ip, which is
    also the leaf of its stack if it has one."""

    pids: Sequence[int | None]
    ips: Array
    records: Records
    sample_at: Callable[[int], Callable[[], Sample]]
    """What can make the sample at a place in the batch, later, without the batch."""

    def without_first(self, count: int) -> "Batch":
        records = self.records.part(count, len(self.pids))
        return Batch(
            self.pids[count:], self.ips[count:], records, lambda at: self.sample_at(at + count)
        )


Take = Callable[[Batch], bool]
"""Counts all the samples of a batch, as read too; or none, if one may have another effect."""


def offer(
    batch: Batch, take: Take, singly: Callable[[int, int], Iterable[Event]]
) -> Iterator[Event]:
    """Let `take` count the batch. While it will not, the first samples come as events.

    It mostly waits for one sample, such as the binary's first, so ever more are tried in turn.
    """
    done, size = 0, len(batch.pids)
    while size - done >= SHORTEST_BATCH:
        if take(batch.without_first(done) if done else batch):
            return
        stop = min(2 * done + 1, size)
        yield from singly(done, stop)
        done = stop
    yield from singly(done, size)


def starts_of(sizes: Numbers) -> Numbers:
    starts: Numbers = sizes.cumsum() - sizes
    return starts
