"""A function's basic blocks, and the edges between them."""

from bisect import bisect_right
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from profref.image.arch import Instruction, Kind

_ENDS_BLOCK = (Kind.RETURN, Kind.JUMP, Kind.CONDITIONAL, Kind.INDIRECT_JUMP)
_GOES_ON = (Kind.PLAIN, Kind.CALL, Kind.CONDITIONAL)
_DIRECT_JUMPS = (Kind.JUMP, Kind.CONDITIONAL)


class Block(NamedTuple):
    instructions: Sequence[Instruction]
    end: int
    """The next block's start, or the function's end."""
    successors: tuple[int, ...]
    """Their start addresses: branch targets, then the block that it falls into."""
    ends_in_call: bool
    """Tail calls included."""
    is_entry: bool
    """A call or a jump can arrive here from outside."""
    is_landing_pad: bool

    @property
    def start(self) -> int:
        return self.instructions[0].address

    @property
    def last(self) -> Instruction:
        return self.instructions[-1]


class Graph:
    def __init__(self, blocks: Sequence[Block]) -> None:
        self.blocks = blocks
        self._starts = [block.start for block in blocks]

    def number_at(self, address: int) -> int | None:
        """The place in `blocks` of the one that holds `address`."""
        number = bisect_right(self._starts, address) - 1
        return number if number >= 0 and address < self.blocks[number].end else None


@dataclass(frozen=True, slots=True)
class Outline:
    """What shapes a function's graph, besides its instructions."""

    end: int
    labels: Collection[int]
    """Addresses that something refers to."""
    entries: Collection[int]
    landing_pads: Collection[int]
    targets: Mapping[int, Sequence[int]]
    """For each branch, where it goes inside the function. A direct one with none is a tail call."""
    traps: Collection[int]


def build_graph(instructions: Sequence[Instruction], outline: Outline) -> Graph:
    starts = [0] + [
        index
        for index, (previous, instruction) in enumerate(pairwise(instructions), 1)
        if instruction.address in outline.labels
        or (
            (previous.kind in _ENDS_BLOCK or previous.address in outline.traps)
            and not _joins_block(previous, instruction, outline)
        )
    ]
    blocks = []
    for first, stop in pairwise([*starts, len(instructions)]):
        following = instructions[stop].address if stop < len(instructions) else None
        blocks.append(_block(instructions[first:stop], following, outline))
    return Graph(blocks)


def _joins_block(previous: Instruction, instruction: Instruction, outline: Outline) -> bool:
    """A conditional branch and the jump after it end one block together, as its two ways out."""
    if instruction.kind is not Kind.JUMP or instruction.address not in outline.targets:
        return False
    if previous.kind is Kind.CONDITIONAL:
        return previous.address in outline.targets
    return previous.address in outline.traps or _is_tail_jump(previous, outline)


def _is_tail_jump(instruction: Instruction, outline: Outline) -> bool:
    return instruction.kind is Kind.JUMP and instruction.address not in outline.targets


def _block(instructions: Sequence[Instruction], following: int | None, outline: Outline) -> Block:
    last = instructions[-1]
    successors = [t for i in instructions[-2:] for t in outline.targets.get(i.address, ())]
    if following is not None and last.kind in _GOES_ON and last.address not in outline.traps:
        successors.append(following)
    leaves = last.kind in _DIRECT_JUMPS and last.address not in outline.targets
    return Block(
        instructions,
        outline.end if following is None else following,
        tuple(successors),
        ends_in_call=last.kind is Kind.CALL or leaves,
        is_entry=instructions[0].address in outline.entries,
        is_landing_pad=instructions[0].address in outline.landing_pads,
    )
