"""How llvm-bolt finds a function's profile, and tells whether it still fits.

It is all or nothing: one record that the function's graph does not allow makes the whole of its
profile stale, and llvm-bolt then leaves its blocks as they are.
"""

from collections import Counter
from collections.abc import Container, Iterable

from profref.bolt.program.binary import Program
from profref.bolt.program.functions import Function
from profref.bolt.program.graph import Block, Graph
from profref.image.arch import Instruction, Kind
from profref.model.bolt_yaml import YamlFunction
from profref.model.fdata import Edge

_VOLATILE_SUFFIXES = (".__uniq.", ".lto_priv.", ".constprop.", ".llvm.")


def name_looked_up(function: Function, names: Container[str]) -> str | None:
    """Of the function's names, the last that the profile has. Counts under the others go unused."""
    return next((name for name in reversed(function.names) if name in names), None)


def stable_part(name: str) -> str | None:
    """Some suffixes end in a number that changes with each build. Names that agree up to that
    number may share a profile, if it fits."""
    for suffix in _VOLATILE_SUFFIXES:
        head, found, _ = name.partition(suffix)
        if found:
            return head + suffix
    return None


class Matcher:
    """Holds records against one function. `bolted` is whether the samples were translated back
    from a binary that BOLT had optimized, which leaves less that can be checked."""

    def __init__(self, program: Program, function: Function, graph: Graph, *, bolted: bool) -> None:
        self._program = program
        self._function = function
        self._graph = graph
        self._bolted = bolted

    def first_misfit(self, edges: Iterable[Edge]) -> Edge | None:
        """Of the fdata records that start in the function."""
        return next((edge for edge in edges if not self._allows(edge)), None)

    def has_blocks_of(self, profile: YamlFunction, *, depth_first: bool) -> bool:
        """Whether a YAML profile has as many blocks, as long, with their edges and calls in place.

        llvm-bolt compares a hash of LLVM's names for the opcodes. The lengths stand in for that,
        but a profile that was translated back from an optimized binary gives them as 0.
        """
        blocks = self._graph.blocks
        if profile.block_count != len(blocks):
            return False
        if depth_first:  # profref does not number blocks in this order.
            lengths = Counter(counts.instructions for counts in profile.blocks.values())
            del lengths[0]
            return lengths <= Counter(len(block.instructions) for block in blocks)
        for number, counts in profile.blocks.items():
            block = blocks[number]
            if counts.instructions not in (0, len(block.instructions)):
                return False
            if not all(self._leads_to(block, blocks[other]) for other in counts.successors):
                return False
            if not all(self._branch_at(block.start + call.offset) for call in counts.calls):
                return False
        return True

    def _allows(self, edge: Edge) -> bool:
        source = self._function.address + edge.source.offset
        if edge.source.name != edge.target.name:
            return self._bolted or self._branch_at(source) is not None
        target = self._function.address + edge.target.offset
        first, second = self._graph.number_at(source), self._graph.number_at(target)
        if first is None or second is None:
            return False
        block, entered = self._graph.blocks[first], self._graph.blocks[second]
        # What leaves a block without successors is a return or a tail call, wherever it went.
        if source == target or not block.successors:
            return True
        if not self._is_start(entered, target):
            if entered.last.kind is Kind.JUMP and target == entered.last.address:
                return True
            if entered.last.kind and target <= entered.last.address:
                return False
            if second + 1 == len(self._graph.blocks):
                return False
            entered = self._graph.blocks[second + 1]
        return self._may_go(block, source, entered)

    def _may_go(self, block: Block, source: int, entered: Block) -> bool:
        branch = self._branch_at(source)
        is_known = branch or source == block.last.address
        if not is_known and not (self._bolted and source == block.start):
            return False
        if branch and branch.kind in (Kind.CALL, Kind.INDIRECT_JUMP) and entered.is_entry:
            return True  # Recursion.
        return (self._bolted and block is entered) or self._leads_to(block, entered)

    def _leads_to(self, block: Block, other: Block) -> bool:
        """Directly, or through the block that a conditional branch falls into, if that has no
        other way out."""
        successors = block.successors
        if other.start in successors:
            return True
        between = self._graph.number_at(successors[-1]) if len(successors) == 2 else None
        return between is not None and self._graph.blocks[between].successors == [other.start]

    def _is_start(self, block: Block, address: int) -> bool:
        """A branch may also skip the no-ops that a block starts with."""
        if address == block.start:
            return True
        code, text = self._program.body(self._function).code, self._program.architecture.text
        for instruction in block.instructions:
            if not text(code.of(instruction), instruction.address).startswith("nop"):
                return address == instruction.address
        return address == block.last.end

    def _branch_at(self, address: int) -> Instruction | None:
        """A call, a jump or a return."""
        body = self._program.body(self._function)
        place = body.index.get(address)
        return (
            body.instructions[place]
            if place is not None and body.instructions[place].kind
            else None
        )
