"""Samples of perf.data whose branch records are still bytes, for a caller that counts in bulk."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from profref.model.trace import Sample


class PackedSample(NamedTuple):
    pid: int | None
    body: bytes
    start: int
    end: int
    place: int
    decode: Callable[[bytes, int], tuple[Sample, int, object]]

    def records(self) -> bytes:
        """As the file has them, newest first. Many samples may wait, so they hold no copy."""
        return self.body[self.start : self.end]

    def unpacked(self) -> Sample:
        return self.decode(self.body, self.place)[0]


Sieve = Callable[[Iterable[PackedSample]], Iterator[PackedSample]]
"""Counts some of the samples between two other events, and yields the rest to be read as usual."""
