"""A function's basic blocks, and the edges between them."""

from bisect import bisect_right
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

from profref.image.arch import Instruction, Kind

_JUMP = Kind.JUMP  # Looking up an enum member costs more than the test that it is for.
_ENDS_BLOCK = frozenset({Kind.RETURN, Kind.JUMP, Kind.CONDITIONAL, Kind.INDIRECT_JUMP})
_GOES_ON = (Kind.PLAIN, Kind.CALL, Kind.CONDITIONAL)
_DIRECT_JUMPS = (Kind.JUMP, Kind.CONDITIONAL)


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


class Block:
    """Most blocks of a function are never asked about, so each answer is worked out on demand."""

    __slots__ = ("_following", "_outline", "instructions", "last", "start")

    def __init__(
        self, instructions: Sequence[Instruction], following: int | None, outline: Outline
    ) -> None:
        self.instructions = instructions
        self.start = instructions[0].address
        self.last = instructions[-1]
        self._following = following
        self._outline = outline

    @property
    def end(self) -> int:
        """The next block's start, or the function's end."""
        return self._outline.end if self._following is None else self._following

    @property
    def successors(self) -> list[int]:
        """Their start addresses: branch targets, then the block that it falls into."""
        targets = self._outline.targets
        found = [t for i in self.instructions[-2:] for t in targets.get(i.address, ())]
        return [*found, self._following] if self._following and self._goes_on() else found

    @property
    def leads_to_next(self) -> bool:
        """Whether the next block is a successor."""
        following = self._following
        return following is not None and (self._goes_on() or following in self.successors)

    def _goes_on(self) -> bool:
        return self.last.kind in _GOES_ON and self.last.address not in self._outline.traps

    @property
    def ends_in_call(self) -> bool:
        """Tail calls included."""
        last = self.last
        leaves = last.kind in _DIRECT_JUMPS and last.address not in self._outline.targets
        return last.kind is Kind.CALL or leaves

    @property
    def is_entry(self) -> bool:
        """A call or a jump can arrive here from outside."""
        return self.start in self._outline.entries

    @property
    def is_landing_pad(self) -> bool:
        return self.start in self._outline.landing_pads


class Graph:
    def __init__(self, blocks: Sequence[Block]) -> None:
        self.blocks = blocks
        self._starts = [block.start for block in blocks]

    def number_at(self, address: int) -> int | None:
        """The place in `blocks` of the one that holds `address`."""
        number = bisect_right(self._starts, address) - 1
        return number if number >= 0 and address < self.blocks[number].end else None


def build_graph(
    instructions: Sequence[Instruction], index: Mapping[int, int], outline: Outline
) -> Graph:
    """`index` has the place of each instruction, by its address."""
    ends = {place for place, i in enumerate(instructions) if i.kind in _ENDS_BLOCK}
    ends.update(index[trap] for trap in outline.traps if trap in index)
    ends.discard(len(instructions) - 1)
    starts = {0, *(index[label] for label in outline.labels if label in index)}
    starts.update(
        end + 1
        for end in ends
        if not _joins_block(instructions[end], instructions[end + 1], outline)
    )
    blocks = []
    for first, stop in pairwise([*sorted(starts), len(instructions)]):
        following = instructions[stop].address if stop < len(instructions) else None
        blocks.append(Block(instructions[first:stop], following, outline))
    return Graph(blocks)


def _joins_block(previous: Instruction, instruction: Instruction, outline: Outline) -> bool:
    """A conditional branch and the jump after it end one block together, as its two ways out."""
    if instruction.kind is not _JUMP or instruction.address not in outline.targets:
        return False
    if previous.kind is Kind.CONDITIONAL:
        return previous.address in outline.targets
    return previous.address in outline.traps or _is_tail_jump(previous, outline)


def _is_tail_jump(instruction: Instruction, outline: Outline) -> bool:
    return instruction.kind is Kind.JUMP and instruction.address not in outline.targets
