"""The counts that a YAML profile must hold: fdata's edges, by block instead of by offset."""

from bisect import bisect_right
from collections.abc import Iterator, Mapping

from profref.bolt.edges import Edges, Place, original
from profref.bolt.program.flow import Analysis
from profref.bolt.program.functions import Function
from profref.bolt.program.graph import Block, Graph
from profref.image.arch import Kind
from profref.model.fdata import BlockCount, Taken, add_taken

_Counts = Iterator[tuple[BlockCount, Taken]]


def count_by_block(edges: Edges, analysis: Analysis) -> dict[BlockCount, Taken]:
    counts: dict[BlockCount, Taken] = {}
    nameless = _shadowed_plt_names(edges, analysis)
    for (source, target), taken in edges.counts.items():
        fallen = edges.fallen_to_start[source] if target == Place(source.function) else 0
        for key, share in _shares(source, target, taken, fallen, analysis):
            if key.callee in nameless:
                key = key._replace(callee="")
            if any(share):
                add_taken(counts, key, share)
    return counts


def _shadowed_plt_names(edges: Edges, analysis: Analysis) -> set[str]:
    """A call is filed under the last PLT entry of its callee's name, and two entries share one
    if they share a resolver. If that entry has no counts, the file never says what it is named."""
    program = analysis.program
    last = {program.profile_name(f): f for f in program.functions if f.is_plt_entry}
    sampled = {end.function for ends in edges.counts for end in ends}
    called = {program.profile_name(f) for f in sampled if f and f.is_plt_entry}
    return {name for name in called if last[name] not in sampled}


def _shares(source: Place, target: Place, taken: Taken, fallen: int, analysis: Analysis) -> _Counts:
    """An edge to a function's start is a call, even from the function itself.

    But the `fallen` times that it was a fall-through do not count as entries.
    """
    if source.function and source.function is target.function and target.offset:
        yield from _successor(source.function, source.offset, target.offset, taken, analysis)
        return
    callee = ""
    if target.function:
        callee = analysis.program.profile_name(target.function)
        yield from _entry(target.function, target.offset, Taken(taken.times - fallen), analysis)
    if source.function:
        yield from _call(source.function, source.offset, callee, taken, analysis)


def _successor(
    function: Function, source: int, target: int, taken: Taken, analysis: Analysis
) -> _Counts:
    name = analysis.program.profile_name(function)
    if blocks := _original_blocks(function, analysis):
        ends = blocks[_start_before(blocks, source)], blocks[_start_before(blocks, target)]
        yield BlockCount(name, "succ", *ends), taken
    elif (graph := analysis.flow(function).graph) and source != target:
        first, second = (graph.number_at(function.address + end) for end in (source, target))
        if first is None or second is None:
            return
        if _can_leave(graph.blocks[first], function.address + source):
            start = graph.blocks[second].start
            if start == function.address + target and _leads_to(
                function, graph, first, start, analysis
            ):
                yield BlockCount(name, "succ", first, second), taken


def _can_leave(block: Block, address: int) -> bool:
    """BOLT knows where a block's branches and its last instruction are, and no others."""
    return any(i.address == address and (i.kind or i is block.last) for i in block.instructions)


def _leads_to(
    function: Function, graph: Graph, number: int, start: int, analysis: Analysis
) -> bool:
    """An indirect jump after an epilogue is taken to be a tail call, wherever it went."""
    block = graph.blocks[number]
    is_unknown = (
        block.last.kind is Kind.INDIRECT_JUMP
        and block.last.address not in analysis.jumps(function).through_table
    )
    if is_unknown and analysis.is_epilogue(function, block):
        return False
    return start in block.successors


def _entry(function: Function, offset: int, taken: Taken, analysis: Analysis) -> _Counts:
    name = analysis.program.profile_name(function)
    if offset == 0:
        yield BlockCount(name, "exec"), taken
    if blocks := _original_blocks(function, analysis):
        if offset in blocks:
            yield BlockCount(name, "entry", blocks[offset]), taken
    elif graph := analysis.flow(function).graph:
        number = graph.number_at(function.address + offset)
        if number is not None:
            block = graph.blocks[number]
            if block.start == function.address + offset and block.is_entry:
                yield BlockCount(name, "entry", number), taken


def _call(
    function: Function, offset: int, callee: str, taken: Taken, analysis: Analysis
) -> _Counts:
    name = analysis.program.profile_name(function)
    if blocks := _original_blocks(function, analysis):
        start = _start_before(blocks, offset)
        yield BlockCount(name, "call", blocks[start], offset=offset - start, callee=callee), taken
        return
    graph, address = analysis.flow(function).graph, function.address + offset
    number = graph.number_at(address) if graph else None
    if not graph or number is None:
        return
    block = graph.blocks[number]
    for branch in block.instructions:
        if branch.address != address or branch.kind in (Kind.PLAIN, Kind.RETURN):
            continue
        if branch.kind is not Kind.CALL and branch.target and branch.target in function:
            continue
        if branch.target is not None:
            callee = _direct_callee(function, branch.target, analysis)
        # A direct call or jump cannot go the wrong way, so it has no field for mispredictions.
        is_certain = branch.target is not None and branch.kind is not Kind.CONDITIONAL
        key = BlockCount(name, "call", number, offset=address - block.start, callee=callee)
        yield key, Taken(taken.times) if is_certain else taken


def _direct_callee(caller: Function, target: int, analysis: Analysis) -> str:
    """The instruction names it, wherever the record went. A caller's own label is no function."""
    callee = analysis.function_at(target)
    if not callee or (callee is caller and target != caller.address):
        return ""
    return analysis.program.profile_name(original(callee, analysis))


def _original_blocks(function: Function, analysis: Analysis) -> Mapping[int, int] | None:
    bat = analysis.program.bat
    return bat.blocks.get(function.address) if bat else None


def _start_before(blocks: Mapping[int, int], offset: int) -> int:
    starts = sorted(blocks)
    return starts[max(bisect_right(starts, offset) - 1, 0)]
