"""A profile of any format, as a flat map from each thing that it says to a number."""

from enum import StrEnum
from typing import NamedTuple


class Kind(StrEnum):
    """What a number stands for."""

    PROPERTY = "property"
    SYMBOL = "symbol"
    STATISTIC = "statistic"
    TOTAL = "total"
    HEAD = "head"
    BODY = "body"
    CALL = "call"
    CHECKSUM = "checksum"
    ATTRIBUTES = "attributes"
    RANGE = "range"
    BRANCH = "branch"
    EDGE = "edge"
    MISPREDICTS = "mispredicts"
    SAMPLES = "samples"
    MEMORY = "memory"


WEIGHTS = frozenset({Kind.BODY, Kind.RANGE, Kind.BRANCH, Kind.EDGE, Kind.SAMPLES, Kind.MEMORY})
"""The counts that make up a profile's weight. Totals, heads and the like repeat them."""

LABELS = frozenset({Kind.PROPERTY, Kind.SYMBOL, Kind.CHECKSUM, Kind.ATTRIBUTES})
"""Numbers that count nothing, so that one is no nearer to another than a third is."""


class Entry(NamedTuple):
    """One thing that a profile says."""

    kind: Kind
    function: str = ""
    """The function whose record holds it. Empty if it is about the whole profile."""
    place: str = ""
    """A location, an offset, a range of addresses, or a property's name."""
    target: str = ""
    """Of a call or an edge."""
    context: str = ""
    """The record's calling context, in a context-sensitive profile."""
    inlined: tuple[str, ...] = ()
    """The way down from the record to an inlinee, each step as `LOCATION: CALLEE`."""

    @property
    def innermost(self) -> str:
        """The function whose source code it is about."""
        return self.inlined[-1].partition(": ")[2] if self.inlined else self.function


Table = dict[Entry, int]
"""An entry of 0 is not a missing entry: the compiler takes one as cold, the other as unknown."""


def weight(table: Table) -> int:
    """The sum of a profile's counts. A profile of weight 0 is empty, whatever else it says."""
    return sum(count for entry, count in table.items() if entry.kind in WEIGHTS)
