"""A small, fair part of a recording, kept while it is read, to judge the recording by."""

from dataclasses import dataclass, field
from typing import NamedTuple

from profref.model.trace import Event, Sample

MOST_KEPT = 2048
"""Samples of each selection. Enough to know a share of 5% to within one point or so."""

GOLDEN_STEP = 0x9E3779B1
DRAWS = 1 << 32


class Specimen(NamedTuple):
    sample: Sample
    bias: int | None
    """None if the sample was not placed in the binary."""
    after: int
    """How many of the excerpt's records came before it."""


def draw(number: int) -> int:
    """Steps of the golden ratio spread evenly, and fall in with no rhythm of a recording."""
    return number * GOLDEN_STEP % DRAWS


@dataclass(slots=True)
class Selection:
    """The samples whose draw is below `limit`, which halves whenever they get too many."""

    seen: int = 0
    """How many have been offered. That is also the number of the next."""
    limit: int = DRAWS
    kept: dict[int, Specimen] = field(default_factory=dict)

    def keep(self, number: int, specimen: Specimen) -> None:
        if draw(number) < self.limit:
            self.kept[number] = specimen
        while len(self.kept) > MOST_KEPT:
            self.limit //= 2
            self.kept = {n: each for n, each in self.kept.items() if draw(n) < self.limit}

    def specimens(self) -> list[Specimen]:
        """In order, each with the weight of all the samples that it stands for."""
        scale = DRAWS // (self.limit or DRAWS)
        return [
            each._replace(sample=each.sample._replace(weight=each.sample.weight * scale))
            for _, each in sorted(self.kept.items())
        ]


@dataclass(slots=True)
class Excerpt:
    """The binary's samples are selected apart, or a system-wide recording would drown them."""

    records: list[Event] = field(default_factory=list)
    """Every event that is not a sample."""
    placed: Selection = field(default_factory=Selection)
    unplaced: Selection = field(default_factory=Selection)
    mapped: bool = False
    """Whether an mmap record has matched the binary."""

    def keep_no_samples(self) -> None:
        self.placed.limit = self.unplaced.limit = 0

    def add(self, sample: Sample, bias: int | None) -> None:
        selection = self.unplaced if bias is None else self.placed
        number = selection.seen
        selection.seen += 1
        if draw(number) < selection.limit:
            selection.keep(number, Specimen(sample, bias, len(self.records)))
