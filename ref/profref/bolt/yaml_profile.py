"""A YAML profile: counts by block, with the shape of the code by which llvm-bolt accepts them."""

from collections.abc import Callable, Mapping
from dataclasses import replace

from profref.bolt.blocks import BlockCounts, CallTarget, FunctionCounts, original_of, successors_of
from profref.bolt.hashes import function_hash
from profref.bolt.program.binary import Program
from profref.bolt.program.flow import Analysis
from profref.bolt.program.functions import Function
from profref.bolt.program.graph import Graph
from profref.image.bat import Original
from profref.model.bolt_yaml import UNKNOWN_HASH, Call, YamlBlock, YamlFunction, YamlProfile
from profref.model.fdata import Taken, add_taken

_ToBlock = Callable[[BlockCounts], YamlBlock]


def yaml_profile(
    counts: Mapping[Function, FunctionCounts],
    analysis: Analysis,
    *,
    basic: bool,
    events: frozenset[str],
    any_llvm: bool = False,
    every_block: bool = False,
) -> YamlProfile:
    """Functions are by address, but those that BOLT optimized come last, by name."""
    program = analysis.program
    fids = _function_numbers(program)
    # Two PLT entries have one name if they share a resolver. Calls of either name the last.
    by_name = {f.name: f for f in program.functions if f.is_plt_entry}

    def call(target: CallTarget) -> Call:
        offset, callee, entry = target
        return Call(offset, fids[by_name.get(callee.name, callee)] if callee else 0, entry)

    def to_block(block: BlockCounts) -> YamlBlock:
        calls: dict[Call, Taken] = {}
        for target in sorted(block.calls, key=_call_order):
            add_taken(calls, call(target), block.calls[target])
        return YamlBlock(0, UNKNOWN_HASH, block.entered, block.events, block.successors, calls)

    def to_function(function: Function) -> YamlFunction:
        own, original = counts[function], original_of(function, analysis)
        if original:
            hashed, size = original.hash, original.block_count
            blocks = _blocks_by_note(own, original, to_block)
        elif graph := analysis.flow(function).graph:
            hashed = function_hash(function, analysis, any_llvm=any_llvm) or UNKNOWN_HASH
            size = len(graph.blocks)
            blocks = _blocks_by_graph(own, function, graph, analysis, to_block, basic, every_block)
        else:
            hashed, size, blocks = 0, 0, {}
        name = program.profile_name(function)
        return YamlFunction(
            name, fids[function], hashed, size, own.executed, blocks, own.from_unknown
        )

    def order(function: Function) -> tuple[str, int]:
        return function.name if original_of(function, analysis) else "", function.address

    functions = tuple(map(to_function, sorted(counts, key=order)))
    build_id = program.layout.build_id
    return YamlProfile(functions, basic, build_id=build_id.hex() if build_id else "", events=events)


def _function_numbers(program: Program) -> dict[Function, int]:
    """In the order in which BOLT finds them: by symbols, in the PLT, then by unwind entries."""

    def order(function: Function) -> tuple[bool, int, bool]:
        plt = function.section.offset if function.is_stub else 0
        return not function.has_symbol, plt, not function.is_plt_entry

    return {f: number for number, f in enumerate(sorted(program.functions, key=order), 1)}


def _call_order(target: CallTarget) -> tuple[int, str, int]:
    return target.offset, target.callee.name if target.callee else "", target.entry


def _blocks_by_note(
    counts: FunctionCounts, original: Original, to_block: _ToBlock
) -> dict[int, YamlBlock]:
    """The note has hashes, but neither instructions nor edges."""
    hashes = {block.number: block.hash for _, block in sorted(original.blocks.items())[::-1]}
    return {
        number: replace(to_block(block), hash=hashes[number])
        for number, block in sorted(counts.blocks.items())
        if _has_counts(block)
    }


def _has_counts(block: BlockCounts) -> bool:
    exits = *block.successors.values(), *block.calls.values()
    return bool(block.entered or block.events) or any(taken.times for taken in exits)


def _blocks_by_graph(
    counts: FunctionCounts,
    function: Function,
    graph: Graph,
    analysis: Analysis,
    to_block: _ToBlock,
    basic: bool,
    every_block: bool,
) -> dict[int, YamlBlock]:
    """Entry points, and the blocks at either end of an edge that ran, each with all its edges."""
    listed = {n for n, block in counts.blocks.items() if _has_counts(block)}
    for block in counts.blocks.values():
        listed.update(number for number, taken in block.successors.items() if taken.times)
    if not basic:
        listed.update(number for number, block in enumerate(graph.blocks) if block.is_entry)
    blocks = {}
    for number in range(len(graph.blocks)) if every_block else sorted(listed):
        code, own = graph.blocks[number], counts.blocks.get(number, BlockCounts())
        edges = () if basic else successors_of(function, graph, code, analysis)
        successors = {edge: own.successors.get(edge, Taken()) for edge in edges}
        size = len(code.instructions)
        blocks[number] = replace(to_block(own), instructions=size, successors=successors)
    return blocks
