"""The hash by which llvm-bolt tells whether a YAML profile is of a function's present code."""

from collections.abc import Iterator

from profref.bolt.program.flow import Analysis
from profref.bolt.program.functions import Function
from profref.bolt.program.graph import Block, Graph
from profref.image.arch import Instruction, Kind
from profref.image.elf import Machine


def function_hash(function: Function, analysis: Analysis, *, any_llvm: bool = False) -> int | None:
    """XXH3 of LLVM's names for its opcodes, in address order. Operands do not count.

    None if a name is not known. The names are LLVM 22's; with `any_llvm`, one that other versions
    spell differently is not known either.
    """
    graph = analysis.flow(function).graph
    if not graph:
        return 0
    if analysis.program.elf.machine is not Machine.X86_64 or analysis.doubt(function):
        return None
    from xxhash import xxh3_64_intdigest

    names = list(_opcodes(function, graph, analysis, any_llvm))
    return None if None in names else xxh3_64_intdigest("".join(filter(None, names)).encode())


def _opcodes(
    function: Function, graph: Graph, analysis: Analysis, any_llvm: bool
) -> Iterator[str | None]:
    from profref.bolt.program.opcodes import opcode_name

    body = analysis.program.body(function)
    for block in graph.blocks:
        for instruction in block.instructions:
            name = opcode_name(body.code.of(instruction))
            if not name or (any_llvm and not name.is_stable):
                yield None
            elif instruction.kind is Kind.INDIRECT_JUMP:
                yield _indirect_jump(name.text, function, block, analysis)
            else:
                decoded = body.instructions[body.index[instruction.address]]
                yield _as_rewritten(name.text, instruction, decoded, function)


def _as_rewritten(
    name: str, instruction: Instruction, decoded: Instruction, function: Function
) -> str | None:
    """BOLT hashes what it has made of a branch, so that the distance does not matter."""
    if instruction.kind is Kind.PLAIN and decoded.kind is not Kind.PLAIN:
        return "NOOP"  # It led to `__builtin_unreachable`.
    if instruction.kind is Kind.CONDITIONAL:
        return "JCC_1" if name.startswith("JCC_") else None
    if instruction.kind is Kind.JUMP:
        return "" if (instruction.target or 0) in function else "JMP_4"
    return name


def _indirect_jump(name: str, function: Function, block: Block, analysis: Analysis) -> str | None:
    """BOLT marks a tail call by giving it the 32-bit opcode."""
    is_tail_call = analysis.is_tail_call(function, block)
    if is_tail_call is None or not name.startswith("JMP64"):
        return None
    return name.replace("64", "32") if is_tail_call else name
