"""The values of the perf2bolt side: counts by address going in, counts by name coming out."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple, TypeVar

Key = TypeVar("Key")

OUTSIDE = 0
"""The address that stands for any code outside the binary."""


class Taken(NamedTuple):
    """How often control went one way, and how often the CPU had predicted another."""

    times: int = 0
    mispredicted: int = 0

    def plus(self, other: "Taken") -> "Taken":
        return Taken(self.times + other.times, self.mispredicted + other.mispredicted)


def add_taken(counts: dict[Key, Taken], key: Key, taken: Taken) -> None:
    earlier = counts.get(key)
    counts[key] = earlier.plus(taken) if earlier else taken


class Arrival(StrEnum):
    """What is known of a branch that was not recorded. Values are pre-aggregated record kinds."""

    FROM_INSIDE = "F"
    FROM_OUTSIDE = "f"
    BY_RETURN = "r"


class Run(NamedTuple):
    """A taken branch, and the straight-line code that ran after it. ELF addresses."""

    source: int | Arrival
    start: int
    """The branch's target."""
    end: int | None = None
    """The source of the next taken branch. None for the newest record of a sample."""


@dataclass(frozen=True, slots=True)
class Aggregate:
    """A recording, counted by ELF address: what a pre-aggregated file holds, and memory loads."""

    runs: Mapping[Run, Taken] = field(default_factory=dict)
    returns: frozenset[int] = frozenset()
    """Sources that the input declares to be returns, whatever the binary holds there."""
    hits: Mapping[int, int] = field(default_factory=dict)
    """Basic samples, by sampled address."""
    loads: Mapping[tuple[int, int], int] = field(default_factory=dict)
    """Memory samples, by instruction address and data address."""
    events: frozenset[str] = frozenset()
    """The names of the events behind `hits`."""


class Location(NamedTuple):
    """An offset into a named function or object. With no name, an address that has no symbol."""

    name: str
    offset: int

    def __str__(self) -> str:
        return f"{self.name or '[unknown]'}+{self.offset:#x}"


UNKNOWN = Location("", 0)


class Edge(NamedTuple):
    """A taken branch or a fall-through; or, for a load, the instruction and the data."""

    source: Location
    target: Location

    @property
    def function(self) -> str:
        """Whose profile it belongs to: its source's, unless that is unknown."""
        return self.source.name or self.target.name

    def __str__(self) -> str:
        return f"{self.source} -> {self.target}"


@dataclass(frozen=True, slots=True)
class Fdata:
    """BOLT's profile. It holds either `branches` and `loads`, or, if `basic`, `hits`."""

    branches: Mapping[Edge, Taken] = field(default_factory=dict)
    loads: Mapping[Edge, int] = field(default_factory=dict)
    hits: Mapping[Location, int] = field(default_factory=dict)
    basic: bool = False
    """Headed `no_lbr`."""
    events: frozenset[str] = frozenset()
    """The names after `no_lbr`."""
    bolted: bool = False
    """Headed `boltedcollection`: translated back from a binary that BOLT had optimized."""

    @property
    def total(self) -> int:
        taken = sum(taken.times for taken in self.branches.values())
        return taken + sum(self.loads.values()) + sum(self.hits.values())


class Statistics(NamedTuple):
    """The numbers of perf2bolt's line about non-empty execution profiles."""

    profiled: int
    functions: int
    unoptimizable: int = 0
    """Functions that have samples but are not in `profiled`, since BOLT cannot rewrite them."""


class BlockCount(NamedTuple):
    """Names one count of a YAML profile. Blocks are numbered within their function."""

    function: str
    kind: str
    """`exec` (of the function), `entry` (into a block), `events`, `succ` or `call`."""
    block: int | None = None
    successor: int | None = None
    offset: int | None = None
    """Of a call, within its block."""
    callee: str = ""
    entry: int = 0
    """Which of the callee's entry points."""

    def __str__(self) -> str:
        words = [self.function, self.kind]
        if self.block is not None:
            words.append(f"block {self.block}")
        if self.successor is not None:
            words.append(f"-> block {self.successor}")
        if self.offset is not None:
            words.append(f"at {self.offset:#x} -> {self.callee or '[unknown]'}")
        return " ".join(words)


class BlockShape(NamedTuple):
    instructions: int
    hash: int
    idle_successors: frozenset[int]
    """Those whose edges have no count."""
    successors: frozenset[int]


class Shape(NamedTuple):
    """What YAML says of a function besides its counts. llvm-bolt drops them if it does not fit."""

    block_count: int
    hash: int
    blocks: Mapping[int, BlockShape]
    from_unknown: int | None


@dataclass(frozen=True, slots=True)
class BlockProfile:
    """BOLT's YAML profile, by the names of functions. Zero counts are left out."""

    counts: Mapping[BlockCount, Taken] = field(default_factory=dict)
    basic: bool = False
    depth_first: bool = False
    """Blocks are numbered in depth-first order, not by address."""
    shapes: Mapping[str, Shape] = field(default_factory=dict, compare=False)
    hash_function: str = field(default="xxh3", compare=False)
