"""What the merges of all formats share: weights, saturation, and parts that do not go together."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import Generic, TypeVar

from profref.limits import MAX_COUNT
from profref.model.fdata import Taken

Value = TypeVar("Value")
Key = TypeVar("Key")


@dataclass(frozen=True, slots=True)
class Part(Generic[Value]):
    name: str
    profile: Value
    weight: int = 1


class Mixture(StrEnum):
    """What two parts disagree on."""

    PROBES = "probes-with-lines"
    CONTEXTS = "contexts-with-flat"
    DISCRIMINATORS = "flow-sensitive-with-plain"
    CHECKSUM = "two-checksums"
    BASIC = "basic-with-branch"
    BOLTED = "bolted-with-original"
    BLOCK_ORDER = "two-block-orders"
    HASH_FUNCTION = "two-hash-functions"
    SHAPE = "two-shapes"
    """A function's hash, its number of blocks, or a block's size or hash."""
    NUMBERING = "two-numberings"
    """A function's `fid`, or the function that a `fid` stands for."""


@dataclass(frozen=True, slots=True)
class Conflict:
    mixture: Mixture
    first: str
    second: str
    """The names of the parts. Where one has a property that the other lacks, it is `first`."""
    function: str = ""


@dataclass(frozen=True, slots=True)
class Merged(Generic[Value]):
    profile: Value
    """Of a conflict, it holds the side of the earlier part."""
    conflicts: tuple[Conflict, ...]


class Agreement:
    """Holds each part to what the first one said on the same matter."""

    def __init__(self) -> None:
        self._said: dict[tuple[Mixture, str, int | None], tuple[object, str]] = {}
        self._conflicts: dict[Conflict, None] = {}

    def holds(
        self, mixture: Mixture, part: str, value: object, function: str = "", at: int | None = None
    ) -> bool:
        """The matter is the whole profile, or `function`, or its block or number `at`."""
        earlier, other = self._said.setdefault((mixture, function, at), (value, part))
        if value != earlier:
            names = (part, other) if value is True else (other, part)
            self._conflicts[Conflict(mixture, *names, function)] = None
        return value == earlier

    def breaks(self, mixture: Mixture, part: str, function: str) -> None:
        self.holds(mixture, part, object(), function)

    def rename(self, new_name: Callable[[str], str]) -> None:
        self._said = {
            (mixture, function and new_name(function), at): said
            for (mixture, function, at), said in self._said.items()
        }

    @property
    def conflicts(self) -> tuple[Conflict, ...]:
        return tuple(self._conflicts)


def add(total: int, count: int, weight: int) -> int:
    """A sum that does not fit in 64 bits stays at the largest count, so that it is still hot."""
    return min(total + count * weight, MAX_COUNT)


def add_counts(totals: dict[Key, int], counts: Mapping[Key, int], weight: int) -> None:
    for key, count in counts.items():
        totals[key] = add(totals.get(key, 0), count, weight)


def add_branches(totals: dict[Key, Taken], counts: Mapping[Key, Taken], weight: int) -> None:
    for key, taken in counts.items():
        total = totals.get(key, Taken())
        totals[key] = Taken(
            add(total.times, taken.times, weight),
            add(total.mispredicted, taken.mispredicted, weight),
        )
