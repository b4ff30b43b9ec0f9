"""Which functions get a control-flow graph, and which of those BOLT could rewrite."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

from profref.bolt.program.binary import Program
from profref.bolt.program.ehframe import landing_pads
from profref.bolt.program.functions import Function
from profref.bolt.program.graph import Block, Graph, Outline, build_graph
from profref.bolt.program.jumps import Jumps, JumpTable, entries, find_jumps
from profref.bolt.program.referrers import Referrers
from profref.bolt.program.relocations import is_dynamic
from profref.image.arch import Instruction, Kind
from profref.image.elf import Machine

_KERNEL_PATCH_TABLES = (".altinstructions", ".parainstructions", "__jump_table", "__ex_table")


class Flow(NamedTuple):
    graph: Graph | None = None
    simple: bool = False
    """BOLT's word for a function whose every transfer of control it understands."""
    doubt: str | None = None
    """Why BOLT's view of the function may not be this one."""


@dataclass(frozen=True, slots=True)
class _Pointers:
    """The addresses inside one function that relocations point at."""

    from_outside: set[int]
    """From other functions, or through the loader."""
    from_itself: set[int]
    from_data: set[int]


class Analysis:
    """The flow of each function, for one set of sampled functions."""

    def __init__(self, program: Program, sampled: Collection[Function], *, strict: bool) -> None:
        self.program = program
        self._sampled = sampled
        self._strict = strict and program.has_relocations
        self.referrers = Referrers(program)
        self.function_at = cache(self._function_at)
        self.flow = cache(self._flow)
        self.jumps = cache(self._jumps)
        self.table_entries = cache(self._table_entries)
        self._is_readable = cache(self._readable)

    def _function_at(self, address: int) -> Function | None:
        """Padding counts as its function's, unless it looks like unnamed code."""
        function = self.program.functions.reaching(address)
        if function and address not in function and not self.program.has_relocations:
            disowned = self._is_readable(function) and not self._has_sound_padding(function)
            return None if disowned else function
        return function

    def is_return(self, address: int) -> bool:
        function = self.function_at(address)
        if not function:
            return False
        if self.flow(function).graph and address not in self.program.body(function).index:
            return False
        instruction = self.program.instruction_at(address)
        return instruction is not None and instruction.kind is Kind.RETURN

    def _is_selected(self, function: Function) -> bool:
        """On x86-64, BOLT decodes only sampled functions unless it is in strict mode."""
        if self._strict or self.program.elf.machine is not Machine.X86_64:
            return True
        return all(parent in self._sampled for parent in function.parents or [function])

    def _readable(self, function: Function) -> bool:
        """Whether BOLT decodes the function and keeps the result."""
        program = self.program
        if function.is_stub or not function.well_formed or not self._is_selected(function):
            return False
        if (function.parents or function.fragments) and not program.has_relocations:
            return False
        if "_init" in function.names and function.section.name == ".init" and self._is_static:
            return False
        body = program.body(function)
        if body.undecodable is not None or not body.instructions:
            return False
        return not any(program.machine.is_unsupported(body.code, b) for b in body.branches)

    @cached_property
    def _is_static(self) -> bool:
        return not is_dynamic(self.program.elf)

    def _has_sound_padding(self, function: Function) -> bool:
        pieces = self.program.without_islands(function.end, function.address + function.reach)
        return all(map(self.program.machine.is_padding, pieces))

    def _jumps(self, function: Function) -> Jumps:
        return find_jumps(self.program, function) if self._is_readable(function) else Jumps()

    def _table_entries(self, function: Function, table: JumpTable) -> list[int]:
        """A table ends at the first entry that is not an instruction, or at the next table."""

        def is_instruction(owner: Function, address: int) -> bool:
            return not self._is_readable(owner) or address in self.program.body(owner).index

        targets = list(entries(self.program, function, table, is_instruction))
        later = range(table.address + 1, table.address + len(targets) * table.entry_size)
        users = [*function.family(), *self.referrers.of(later.start, later.stop, later)]
        starts = [other.address for user in users for other in self.jumps(user).tables]
        end = min((start for start in starts if start in later), default=later.stop)
        return targets[: (end - table.address) // table.entry_size]

    @cached_property
    def _pointers(self) -> dict[Function, _Pointers]:
        functions, relocations = self.program.functions, self.program.relocations
        found: dict[Function, _Pointers] = defaultdict(lambda: _Pointers(set(), set(), set()))

        def interior(address: int) -> Function | None:
            function = functions.containing(address)
            is_inside = function and address != function.address
            return function if is_inside and not self.program.is_island(address) else None

        for target in relocations.rebased:
            if function := interior(target):
                found[function].from_outside.add(target)
        for target in relocations.in_data.values():
            if function := interior(target):
                found[function].from_data.add(target)
        for place, target in relocations.in_code:
            if function := interior(target):
                pointers = found[function]
                (pointers.from_itself if place in function else pointers.from_outside).add(target)
        return found

    def _entries_from_other_code(self, function: Function) -> set[int]:
        """Where other functions branch into this one, or take an address inside it."""
        found: set[int | None] = set()
        inside = range(function.address + 1, function.end)
        for other in self.referrers.of(inside.start, inside.stop, inside):
            if other is function or other.is_stub:
                continue
            body = self.program.body(other)
            found.update(branch.target for branch in body.branches)
            if self._is_readable(other):
                found.update(address for _, address in body.addresses_used)
                found.update(self.jumps(other).fixed.values())
        return {address for address in found if address and address in inside}

    def _table_targets(self, function: Function) -> tuple[set[int], set[int]]:
        """Where tables lead in the function: its own tables, and those of its other fragments."""
        own: set[int] = set()
        others: set[int] = set()
        for member in function.family():
            for table in self.jumps(member).tables:
                targets = (t for t in self.table_entries(member, table) if t in function)
                (own if member is function else others).update(targets)
        return own, others

    def _landing_pads(self, function: Function) -> set[int]:
        """BOLT stops reading a call-site table at the first pad in another fragment."""
        section = self.program.section_at(function.exception_table)
        pads = set()
        if function.exception_table and section:
            table = function.exception_table
            for pad in landing_pads(self.program.elf, section, table, function.address):
                if not function.address <= pad <= function.end:
                    break
                pads.add(pad)
        return pads

    def _flow(self, function: Function) -> Flow:
        program = self.program
        if not self._is_readable(function):
            return Flow(doubt=self._doubt(function))
        if program.has_relocations and not self._has_sound_padding(function):
            return Flow()
        body, jumps, pointers = (
            program.body(function),
            self.jumps(function),
            self._pointers[function],
        )
        own_labels = self._own_labels(function)
        own_cases, other_cases = self._table_targets(function)
        entry_points = {
            address
            for address in (
                *function.labels,
                *pointers.from_outside,
                *self._entries_from_other_code(function),
                *own_labels,
                *other_cases,
                *(target for target in jumps.fixed.values() if target in function),
            )
            if not program.is_island(address)
        }
        if program.elf.machine is Machine.AARCH64:
            entry_points.discard(function.end)
        instructions = _simplified(function, body.instructions, jumps)
        direct = {i.address: i.target for i in instructions if i.target and i.target in function}
        if not all(address in body.index for address in (*entry_points, *direct.values())):
            return Flow(doubt=self._doubt(function))

        held = own_cases | pointers.from_data
        pads = self._landing_pads(function)
        targets: dict[int, Sequence[int]] = {
            i.address: [direct[i.address]]
            for i in instructions
            if i.address in direct and i.kind is not Kind.CALL
        }
        outline = Outline(
            function.end,
            labels={*entry_points, *direct.values(), *held, *pointers.from_itself, *pads},
            entries={instructions[0].address, *entry_points},
            landing_pads=pads,
            targets=targets | self._indirect_targets(function, held),
            traps=set() if program.is_kernel else set(program.machine.traps(body.code)),
        )
        graph = build_graph(instructions, outline)
        simple = self._is_simple(function, graph, held, own_cases, bool(own_labels))
        return Flow(graph, simple, self._doubt(function))

    def _own_labels(self, function: Function) -> set[int]:
        """The addresses inside itself that a function computes."""
        program = self.program
        used = {address for _, address in program.body(function).addresses_used}
        relocated = self._pointers[function].from_itself
        # A relocation explains the use on AArch64; on x86-64 it is one more way to find it.
        used = used | relocated if program.elf.machine is Machine.X86_64 else used - relocated
        inside = range(function.address + 1, function.end)
        return {address for address in used if address in inside and not program.is_island(address)}

    def _indirect_targets(self, function: Function, held: set[int]) -> dict[int, Sequence[int]]:
        """In strict mode, a jump that is not understood may go to any address held in data."""
        body, jumps = self.program.body(function), self.jumps(function)
        targets: dict[int, Sequence[int]] = {}
        for jump in body.branches:
            if jump.kind is not Kind.INDIRECT_JUMP or jump.address in jumps.fixed:
                continue
            if table := jumps.through_table.get(jump.address):
                cases = {t for t in self.table_entries(function, table) if t in function}
                targets[jump.address] = sorted(cases)
            elif self._strict and jump.address not in jumps.tail_calls:
                targets[jump.address] = sorted(held & body.index.keys())
        return targets

    def _is_simple(
        self, function: Function, graph: Graph, held: set[int], cases: set[int], uses_labels: bool
    ) -> bool:
        ending_in_jump = [block for block in graph.blocks if block.last.kind is Kind.INDIRECT_JUMP]
        if ending_in_jump and len(graph.blocks) == 1:
            return True
        if uses_labels:
            return False
        if self._strict:
            return not held or not any(
                self._hides_pointer_table(function, b) for b in ending_in_jump
            )
        return held <= cases and all(self._is_understood(function, b) for b in ending_in_jump)

    def _is_understood(self, function: Function, block: Block) -> bool:
        """A jump's form must show within its own block. Any other must follow an epilogue."""
        code, jumps = self.program.body(function).code, self.jumps(function)
        if block.last.address in jumps.tail_calls or block.last.address in jumps.through_table:
            return self.program.machine.dispatch(code, block.instructions) is not None
        is_fixed = block.last.address in jumps.fixed
        return is_fixed or self.program.machine.is_epilogue(code, block.instructions)

    def _hides_pointer_table(self, function: Function, block: Block) -> bool:
        table = self.jumps(function).through_table.get(block.last.address)
        return bool(table and not table.relative and not self._is_understood(function, block))

    def _doubt(self, function: Function) -> str | None:
        program = self.program
        if function.is_stub:
            return None
        if (address := program.body(function).undecodable) is not None:
            return f"the bytes at {address:#x} do not decode"
        if (address := self.jumps(function).not_modelled) is not None:
            return f"the jump at {address:#x} reads a fixed entry of a jump table"
        patch_tables = map(program.elf.section, _KERNEL_PATCH_TABLES if program.is_kernel else ())
        if table := next((table for table in patch_tables if table and table.size), None):
            return f"the kernel patches its own code ({table.name}), which profref does not model"
        return None


def _simplified(
    function: Function, instructions: Iterable[Instruction], jumps: Jumps
) -> list[Instruction]:
    """A jump through a constant pointer is a direct one. A branch to the padding, which is how
    compilers write `__builtin_unreachable`, is no branch at all."""
    padding = function.end if function.size < function.reach else -1
    return [
        i._replace(kind=Kind.PLAIN, target=None)
        if i.target == padding
        else i._replace(kind=Kind.JUMP, target=jumps.fixed[i.address])
        if i.address in jumps.fixed and jumps.fixed[i.address] in function
        else i
        for i in instructions
    ]
