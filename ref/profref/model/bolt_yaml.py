"""BOLT's YAML profile as it is stored: its counts, and the shape of the code that they are of."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from profref.model.fdata import BlockCount, BlockProfile, BlockShape, Shape, Taken, add_taken

UNKNOWN_HASH = 0
"""Stands for a hash that was left out, or that profref cannot work out."""


class Call(NamedTuple):
    """One target of a call instruction."""

    offset: int
    """Within the block."""
    callee: int
    """Its `fid`, or 0 if it is unknown."""
    entry: int = 0
    """Which of the callee's entry points."""


@dataclass(frozen=True, slots=True)
class YamlBlock:
    instructions: int
    hash: int = UNKNOWN_HASH
    entered: int = 0
    events: int = 0
    successors: Mapping[int, Taken] = field(default_factory=dict)
    calls: Mapping[Call, Taken] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class YamlFunction:
    name: str
    fid: int
    """Its number in the binary, by which calls refer to it."""
    hash: int
    block_count: int
    executed: int = 0
    blocks: Mapping[int, YamlBlock] = field(default_factory=dict)
    """By number. Those without counts may be left out."""
    from_unknown: int = 0
    """How many of its executions came from code outside the binary."""


@dataclass(frozen=True, slots=True)
class YamlProfile:
    functions: tuple[YamlFunction, ...] = ()
    basic: bool = False
    depth_first: bool = False
    """Blocks are numbered in depth-first order, not by address."""
    hash_function: str = "xxh3"
    build_id: str = ""
    events: frozenset[str] = frozenset()

    def block_profile(self) -> BlockProfile:
        names = {function.fid: function.name for function in self.functions}
        counts: dict[BlockCount, Taken] = {}
        for function in self.functions:
            for key, taken in _counts(function, names):
                if any(taken):
                    add_taken(counts, key, taken)
        shapes = {function.name: _shape(function) for function in self.functions}
        return BlockProfile(counts, self.basic, self.depth_first, shapes, self.hash_function)


def _shape(function: YamlFunction) -> Shape:
    def of(block: YamlBlock) -> BlockShape:
        idle = frozenset(number for number, taken in block.successors.items() if not any(taken))
        return BlockShape(block.instructions, block.hash, idle, frozenset(block.successors))

    blocks = {number: of(block) for number, block in function.blocks.items()}
    return Shape(function.block_count, function.hash, blocks, function.from_unknown)


def _counts(function: YamlFunction, names: dict[int, str]) -> Iterator[tuple[BlockCount, Taken]]:
    name = function.name
    yield BlockCount(name, "exec"), Taken(function.executed)
    for number, block in function.blocks.items():
        yield BlockCount(name, "entry", number), Taken(block.entered)
        yield BlockCount(name, "events", number), Taken(block.events)
        for successor, taken in block.successors.items():
            yield BlockCount(name, "succ", number, successor), taken
        for call, taken in block.calls.items():
            callee = names.get(call.callee, "")
            yield (
                BlockCount(
                    name, "call", number, offset=call.offset, callee=callee, entry=call.entry
                ),
                taken,
            )
