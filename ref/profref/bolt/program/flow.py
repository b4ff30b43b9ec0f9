"""Which functions get a control-flow graph, and which of those BOLT could rewrite."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import cache
from typing import NamedTuple

from profref.bolt.program.binary import Program
from profref.bolt.program.functions import Function
from profref.bolt.program.graph import Block, Graph, Outline, build_graph
from profref.bolt.program.survey import Survey
from profref.dialect import Dialect
from profref.image.arch import Instruction, Kind
from profref.image.elf import Machine

_KERNEL_PATCH_TABLES = (".altinstructions", ".parainstructions", "__jump_table", "__ex_table")


class Flow(NamedTuple):
    graph: Graph | None = None
    simple: bool = False
    """BOLT's word for a function whose every transfer of control it understands."""


class Analysis(Survey):
    """A survey, and the flow of each function."""

    def __init__(
        self,
        program: Program,
        sampled: Collection[Function],
        dialect: Dialect,
        *,
        strict: bool,
        lite: bool | None = None,
        skipped: Collection[Function] = (),
    ) -> None:
        super().__init__(program, sampled, strict=strict, lite=lite, skipped=skipped)
        self.dialect = dialect
        self.flow = cache(self._flow)

    def is_simple(self, function: Function) -> bool:
        return self.flow(function).simple

    def is_return(self, address: int) -> bool:
        function = self.function_at(address)
        if not function:
            return False
        if self.flow(function).graph:
            body = self.program.body(function)
            place = body.index.get(address)
            return place is not None and body.instructions[place].kind is Kind.RETURN
        instruction = self.program.instruction_at(address)
        return instruction is not None and instruction.kind is Kind.RETURN

    def is_epilogue(self, function: Function, block: Block) -> bool:
        program = self.program
        if program.elf.machine is Machine.AARCH64 and not self.dialect.aarch64_epilogues:
            return False
        return program.machine.is_epilogue(program.body(function).code, block.instructions)

    def is_tail_call(self, function: Function, block: Block) -> bool | None:
        """Whether BOLT takes the indirect jump that ends the block to leave the function.

        None if it may have given up on the function before it came to this jump.
        """
        jumps, jump = self.jumps(function), block.last.address
        graph, simple = self.flow(function)
        assert graph
        if len(graph.blocks) == 1 or jump in jumps.tail_calls or jump in jumps.fixed:
            return True
        if self.strict and not self._held(function):
            return True
        if jump in jumps.through_table or not self.is_epilogue(function, block):
            return False
        earlier = (b for b in graph.blocks if b.start < block.start)
        indirect = (b for b in earlier if b.last.kind is Kind.INDIRECT_JUMP)
        return simple or all(self._is_understood(function, b) for b in indirect) or None

    def doubt(self, function: Function) -> str | None:
        """Why BOLT's view of the function may not be ours."""
        program = self.program
        if function.is_stub:
            return None
        if (address := program.body(function).undecodable) is not None:
            return f"the bytes at {address:#x} do not decode"
        if (address := self.jumps(function).not_modelled) is not None:
            return f"the jump at {address:#x} reads a fixed entry of a jump table"
        if (address := self._stray_branch_to(function)) is not None:
            return (
                f"the branch at {address:#x} leads here from bytes that BOLT may not read as code"
            )
        patch_tables = map(program.elf.section, _KERNEL_PATCH_TABLES if program.is_kernel else ())
        if table := next((table for table in patch_tables if table and table.size), None):
            return f"the kernel patches its own code ({table.name}), which profref does not model"
        return None

    def _stray_branch_to(self, function: Function) -> int | None:
        """A branch to its inside from code that BOLT gives up on, or into one of its instructions.

        Most are data that assembly code keeps in `.text`. What BOLT makes of them depends on the
        order of its passes, and on which nonsense its decoder accepts.
        """
        inside = range(function.address + 1, function.end)
        starts = self.program.body(function).index
        for other in self.program.referrers(inside, besides=function):
            if other.is_stub or not self._is_selected(other):
                continue
            is_abandoned = not other.well_formed or not self._decodes(other)
            for branch in self.program.body(other).branches:
                target = branch.target or 0
                enters = target in inside and branch.address not in function
                if enters and (is_abandoned or target not in starts):
                    return branch.address
        return None

    def _flow(self, function: Function) -> Flow:
        program = self.program
        if not self.is_readable(function):
            return Flow()
        if program.has_relocations and not (
            self.has_sound_padding(function) or self.is_padding_used(function)
        ):
            return Flow()
        body, entry_points = program.body(function), self.entry_points(function)
        if entry_points and not (
            program.has_relocations or program.bat or self.dialect.entry_points_in_any_binary
        ):
            return Flow()
        if self._has_refused_call(function):
            return Flow()
        instructions = self._simplified(function)
        branches = [instructions[body.index[branch.address]] for branch in body.branches]
        direct = {branch.address: branch.target for branch in branches if branch.target}
        elsewhere = {target for target in direct.values() if target not in body.index}
        if not self.dialect.stray_branches_cost_both:
            elsewhere = {target for target in elsewhere if target in function}
        if not entry_points <= body.index.keys() or not all(map(self.is_instruction, elsewhere)):
            return Flow()

        pointers, pads = self.pointers(function), self.landing_pads(function)
        held = self._held(function)
        inside, call = range(function.address, function.end), Kind.CALL
        targets: dict[int, Sequence[int]] = {
            address: [target]
            for address, _, kind, target in branches
            if target and target in inside and kind is not call
        }
        outline = Outline(
            function.end,
            labels={*entry_points, *direct.values(), *held, *pointers.from_itself, *pads},
            entries={instructions[0].address, *entry_points},
            landing_pads=pads,
            targets=targets | self._indirect_targets(function, held),
            traps=set() if program.is_kernel else set(program.machine.traps(body.code)),
        )
        graph = build_graph(instructions, body.index, outline)
        if doubted := self._doubted_jumps(function, graph):
            anywhere = dict.fromkeys(doubted, sorted(held & body.index.keys()))
            outline = replace(outline, targets={**outline.targets, **anywhere})
            graph = build_graph(instructions, body.index, outline)
        return Flow(graph, self._is_simple(function, graph, held))

    def _held(self, function: Function) -> set[int]:
        """The addresses in the function that data holds."""
        return self.cases(function, of=function) | self.pointers(function).from_data

    def _has_refused_call(self, function: Function) -> bool:
        """lld turns a call of an undefined weak function into one of the next instruction."""
        if self.dialect.aarch64_internal_calls or self.program.elf.machine is not Machine.AARCH64:
            return False
        calls = (i for i in self.program.body(function).branches if i.kind is Kind.CALL)
        return any(function.address < (call.target or 0) < function.end for call in calls)

    def _simplified(self, function: Function) -> list[Instruction]:
        """A jump through a constant pointer is a direct one. A branch to the padding, which is how
        compilers write `__builtin_unreachable`, is no branch at all."""
        body, fixed = self.program.body(function), self.jumps(function).fixed
        instructions, padding = list(body.instructions), function.end
        for branch in body.branches:
            place = body.index[branch.address]
            if branch.target == padding and function.size < function.reach:
                instructions[place] = branch._replace(kind=Kind.PLAIN, target=None)
            elif branch.address in fixed and fixed[branch.address] in function:
                instructions[place] = branch._replace(kind=Kind.JUMP, target=fixed[branch.address])
        return instructions

    def _indirect_targets(self, function: Function, held: set[int]) -> dict[int, Sequence[int]]:
        """In strict mode, a jump that is not understood may go to any address held in data."""
        body, jumps = self.program.body(function), self.jumps(function)
        targets: dict[int, Sequence[int]] = {}
        for jump in body.indirect_jumps:
            if jump.address in jumps.fixed:
                continue
            if table := jumps.through_table.get(jump.address):
                cases = {t for t in self.table_entries(function, table) if t in function}
                targets[jump.address] = sorted(cases)
            elif self.strict and jump.address not in jumps.tail_calls:
                targets[jump.address] = sorted(held & body.index.keys())
        return targets

    def _doubted_jumps(self, function: Function, graph: Graph) -> list[int]:
        """Strict mode forgets a table that shows only across blocks, but for a sole jump's."""
        indirect = self._ending_indirectly(function, graph)
        if not self.strict or len(indirect) < 2:
            return []
        tabled = (b for b in indirect if b.last.address in self.jumps(function).through_table)
        return [block.last.address for block in tabled if not self._is_understood(function, block)]

    def _is_simple(self, function: Function, graph: Graph, held: set[int]) -> bool:
        indirect = self._ending_indirectly(function, graph)
        if indirect and len(graph.blocks) == 1:
            return True
        if self.own_labels(function):
            return False
        if self.strict:
            return not any(self._hides_pointer_table(function, block) for block in indirect)
        all_are_cases = held <= self.cases(function, of=function)
        return all_are_cases and all(self._is_understood(function, block) for block in indirect)

    def _ending_indirectly(self, function: Function, graph: Graph) -> list[Block]:
        blocks = graph.blocks if self.program.body(function).indirect_jumps else ()
        return [block for block in blocks if block.last.kind is Kind.INDIRECT_JUMP]

    def _is_understood(self, function: Function, block: Block) -> bool:
        """A jump's form must show within its own block. Any other must follow an epilogue."""
        code, jumps = self.program.body(function).code, self.jumps(function)
        if block.last.address in jumps.tail_calls or block.last.address in jumps.through_table:
            return self.program.machine.dispatch(code, block.instructions) is not None
        return block.last.address in jumps.fixed or self.is_epilogue(function, block)

    def _hides_pointer_table(self, function: Function, block: Block) -> bool:
        table = self.jumps(function).through_table.get(block.last.address)
        return bool(table and not table.relative and not self._is_understood(function, block))
