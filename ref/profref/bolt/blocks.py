"""The counts of a YAML profile: fdata's edges, by block instead of by offset."""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from profref.bolt.edges import Edges, Place, locate
from profref.bolt.program.flow import Analysis
from profref.bolt.program.functions import Function
from profref.bolt.program.graph import Block, Graph
from profref.image.arch import Instruction, Kind
from profref.image.bat import Original
from profref.model.fdata import Taken, add_taken

_SCALE = 1000
"""BOLT multiplies basic samples by this before it divides them."""


class CallTarget(NamedTuple):
    offset: int
    """Of the call, within its block."""
    callee: Function | None
    entry: int = 0
    """The number of the callee's entry point. Its start is 0."""


@dataclass(slots=True)
class BlockCounts:
    entered: int = 0
    """From outside the function."""
    events: int = 0
    successors: dict[int, Taken] = field(default_factory=dict)
    calls: dict[CallTarget, Taken] = field(default_factory=dict)


@dataclass(slots=True)
class FunctionCounts:
    executed: int = 0
    from_unknown: int = 0
    """How often it was entered from code outside the binary."""
    blocks: dict[int, BlockCounts] = field(default_factory=lambda: defaultdict(BlockCounts))


def count_by_block(edges: Edges, analysis: Analysis) -> dict[Function, FunctionCounts]:
    """An edge to a function's start is a call, even from the function itself."""
    counts: dict[Function, FunctionCounts] = defaultdict(FunctionCounts)
    for source, target in sorted(edges.counts, key=lambda ends: [end.offset for end in ends]):
        caller, callee, taken = source.function, target.function, edges.counts[source, target]
        if caller and caller is callee:
            if target.offset or _loops_to_start(caller, analysis):
                _add_successor(counts[caller], source, target, taken, analysis)
            if target.offset:
                continue
        if callee:
            # A fall-through is no entry, even into a block that BOLT added at the offset 0.
            fallen = edges.fallen_to_start[source] if target == Place(caller) else 0
            _add_entry(counts[callee], callee, target.offset, taken.times - fallen, analysis)
            if not caller and not target.offset and analysis.dialect.yaml_counts_every_entry:
                counts[callee].from_unknown += taken.times
        if caller:
            _add_call(counts[caller], caller, source.offset, target, taken, analysis)
    return counts


def count_events_by_block(
    places: Mapping[Place, int], events: frozenset[str], analysis: Analysis
) -> dict[Function, FunctionCounts]:
    """Basic samples. A block's count estimates how often it ran, in thousandths of a sample."""
    hits: dict[Function, Counter[int | None]] = defaultdict(Counter)
    for (function, offset), count in places.items():
        assert function
        graph = analysis.flow(function).graph
        hits[function][graph.number_at(function.address + offset) if graph else None] += count
    counts = {function: FunctionCounts() for function in hits}
    for function, total in counts.items():
        graph = analysis.flow(function).graph
        for number, block in enumerate(graph.blocks if graph else ()):
            if estimate := _SCALE * hits[function][number] // _events_per_run(block, events):
                total.blocks[number].events = estimate
                total.executed += estimate if block.is_entry else 0
    return counts


def _events_per_run(block: Block, events: frozenset[str]) -> int:
    if any("cycles" in event or "instructions" in event for event in events):
        return len(block.instructions)
    if any("branches" in event for event in events):
        return 1 + block.ends_in_call + sum(i.kind is Kind.CALL for i in block.instructions[:-1])
    return 1


def original_of(function: Function, analysis: Analysis) -> Original | None:
    """For a function that BOLT optimized, the note stands in for the graph."""
    bat = analysis.program.bat
    original = bat.originals.get(function.address) if bat else None
    return original if original and original.blocks else None


def successors_of(function: Function, graph: Graph, block: Block, analysis: Analysis) -> list[int]:
    """Their numbers. A jump after an epilogue is taken to be a tail call, wherever it went."""
    is_unknown = (
        block.last.kind is Kind.INDIRECT_JUMP
        and block.last.address not in analysis.jumps(function).through_table
    )
    if is_unknown and analysis.is_epilogue(function, block):
        return []
    return [number for number in map(graph.number_at, block.successors) if number is not None]


def _loops_to_start(function: Function, analysis: Analysis) -> bool:
    """Whether a jump to the function's own start is an edge, besides an entry."""
    return analysis.dialect.yaml_counts_every_entry and not original_of(function, analysis)


def _add_successor(
    counts: FunctionCounts, start: Place, end: Place, taken: Taken, analysis: Analysis
) -> None:
    (function, source), target = start, end.offset
    assert function
    if original := original_of(function, analysis):
        left, reached = (original.blocks[_start_before(original, at)] for at in (source, target))
        add_taken(counts.blocks[left.number].successors, reached.number, taken)
    elif (graph := analysis.flow(function).graph) and source != target:
        first, second = (graph.number_at(function.address + at) for at in (source, target))
        if first is None or second is None:
            return
        if (
            _can_leave(graph.blocks[first], function.address + source)
            and graph.blocks[second].start == function.address + target
            and second in successors_of(function, graph, graph.blocks[first], analysis)
        ):
            add_taken(counts.blocks[first].successors, second, taken)


def _can_leave(block: Block, address: int) -> bool:
    """BOLT knows where a block's branches and its last instruction are, and no others."""
    return any(i.address == address and (i.kind or i is block.last) for i in block.instructions)


def _add_entry(
    counts: FunctionCounts, function: Function, offset: int, times: int, analysis: Analysis
) -> None:
    if offset == 0:
        counts.executed += times
    if original := original_of(function, analysis):
        if offset in original.blocks:
            counts.blocks[original.blocks[offset].number].entered += times
    elif graph := analysis.flow(function).graph:
        number = graph.number_at(function.address + offset)
        if number is not None:
            block = graph.blocks[number]
            is_pad = block.is_landing_pad and analysis.dialect.yaml_counts_every_entry
            if block.start == function.address + offset and (block.is_entry or is_pad):
                counts.blocks[number].entered += times


def _add_call(
    counts: FunctionCounts,
    function: Function,
    offset: int,
    target: Place,
    taken: Taken,
    analysis: Analysis,
) -> None:
    if original := original_of(function, analysis):
        start = _start_before(original, offset)
        callee = target.function
        # With no instruction to name the entry point, it is found through the callee's blocks.
        has_blocks = callee and (original_of(callee, analysis) or analysis.flow(callee).graph)
        entry = _entry_number(target, analysis) if has_blocks else 0
        call = CallTarget(offset - start, callee, entry)
        add_taken(counts.blocks[original.blocks[start].number].calls, call, taken)
        return
    graph, address = analysis.flow(function).graph, function.address + offset
    number = graph.number_at(address) if graph else None
    if not graph or number is None:
        return
    block = graph.blocks[number]
    branch = next((i for i in block.instructions if i.address == address), None)
    if not branch or not _can_call(branch, function):
        return
    call = CallTarget(address - block.start, target.function)
    if branch.target is not None:
        named = _direct_callee(function, branch.target, analysis)
        call = CallTarget(call.offset, named.function, _entry_number(named, analysis))
        # A direct call or jump cannot go the wrong way, so it has no field for mispredictions.
        taken = taken if branch.kind is Kind.CONDITIONAL else Taken(taken.times)
    add_taken(counts.blocks[number].calls, call, taken)


def _can_call(branch: Instruction, function: Function) -> bool:
    if branch.kind in (Kind.PLAIN, Kind.RETURN):
        return False
    return branch.kind is Kind.CALL or not (branch.target and branch.target in function)


def _direct_callee(caller: Function, target: int, analysis: Analysis) -> Place:
    """The instruction names it, wherever the record went. A caller's own label is no function."""
    if analysis.function_at(target) is caller and target != caller.address:
        return Place(None)
    return locate(target, analysis)


def _entry_number(place: Place, analysis: Analysis) -> int:
    """Entry points are numbered from 1, by address."""
    function, offset = place
    if not function or not offset:
        return 0
    offsets: Sequence[int]
    if original := original_of(function, analysis):
        offsets = original.entry_points
    else:
        offsets = sorted(entry - function.address for entry in analysis.entry_points(function))
    return offsets.index(offset) + 1 if offset in offsets else 0


def _start_before(original: Original, offset: int) -> int:
    starts = sorted(original.blocks)
    return starts[max(bisect_right(starts, offset) - 1, 0)]
