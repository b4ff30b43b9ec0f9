"""Where indirect jumps go: jump tables, tail calls and fixed targets."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from profref.bolt.program.binary import Program
from profref.bolt.program.functions import Function
from profref.bolt.program.machine import Dispatch, Form
from profref.image.elf import SHF_WRITE


class JumpTable(NamedTuple):
    address: int
    relative: bool
    """Entries are 32-bit distances from `address`, not pointers."""

    @property
    def entry_size(self) -> int:
        return 4 if self.relative else 8


@dataclass(slots=True)
class Jumps:
    """What one function's indirect jumps are, by address. The rest are unknown."""

    tables: set[JumpTable] = field(default_factory=set)
    """Every table that the function uses, even where the jump through it is not recognised."""
    through_table: dict[int, JumpTable] = field(default_factory=dict)
    tail_calls: set[int] = field(default_factory=set)
    fixed: dict[int, int] = field(default_factory=dict)
    """The target of a jump through a pointer that cannot change."""
    not_modelled: int | None = None
    """A jump that BOLT has a rule for, and profref has not."""


def find_jumps(program: Program, function: Function) -> Jumps:
    jumps = Jumps()
    body = program.body(function)
    if not program.machine.resolves_jump_tables:
        return jumps
    if program.has_relocations:
        used = {address for _, address in body.addresses_used} & program.relocations.distances
        tables = (table_at(program, function, address) for address in used)
        jumps.tables = {table for table in tables if table and table.relative}
    for jump in body.indirect_jumps:
        earlier = body.instructions[: body.index[jump.address] + 1]
        if dispatch := program.machine.dispatch(body.code, earlier):
            _classify(program, function, jump.address, dispatch, jumps)
    return jumps


def _classify(
    program: Program, function: Function, jump: int, dispatch: Dispatch, jumps: Jumps
) -> None:
    section = program.section_at(dispatch.address)
    if dispatch.form is Form.ONE_DISTANCE:
        jumps.not_modelled = jump
    elif not section or not section.has_bytes:
        jumps.tail_calls.add(jump)
    elif dispatch.form is Form.SLOT:
        if not section.flags & SHF_WRITE:
            jumps.fixed[jump] = int.from_bytes(program.elf.read(dispatch.address, 8), "little")
    elif table := table_at(program, function, dispatch.address):
        if table.relative == (dispatch.form is Form.DISTANCES):
            jumps.tables.add(table)
            jumps.through_table[jump] = table
    elif dispatch.form is Form.POINTERS:
        jumps.tail_calls.add(jump)


def table_at(program: Program, function: Function, address: int) -> JumpTable | None:
    """Data is a jump table if it starts with two entries that lead into the function.

    Its start and its end count as one between them: an array of function pointers has those too.
    """
    section = program.section_at(address)
    if not section or section.executable:
        return None
    for table in (JumpTable(address, relative=True), JumpTable(address, relative=False)):
        edges = (function.address, function.end)
        inner, at_edge = 0, False
        for target in entries(program, function, table):
            inner += target not in edges
            at_edge |= target in edges
            if inner + at_edge >= 2:
                return table
    return None


def entries(
    program: Program,
    function: Function,
    table: JumpTable,
    is_instruction: Callable[[int], bool] = lambda _address: True,
) -> Iterator[int]:
    """The targets, for as long as they lead into the function or one of its fragments.

    A table's length is recorded nowhere. The function's end is the target of impossible cases.
    """
    family = function.family()
    size = table.entry_size
    for place in range(table.address, _limit(program, table.address) - size + 1, size):
        relocated = program.relocations.distances if table.relative else program.relocations.in_data
        if program.has_relocations and place not in relocated:
            return
        value = int.from_bytes(program.elf.read(place, size), "little", signed=table.relative)
        target = value + table.address * table.relative
        if target not in (function.address, function.end):
            owner = program.functions.containing(target)
            if owner not in family or not is_instruction(target):
                return
        yield target


def _limit(program: Program, address: int) -> int:
    """The end of the table's symbol, if it has one with a size; otherwise of its section."""
    index = program.symbol_before(address)
    sizes = []
    while index >= 0 and program.symbols[index].symbol.address == address:
        sizes.append(program.symbols[index].symbol.size)
        index -= 1
    if any(sizes):
        return address + max(sizes)
    section = program.section_at(address)
    return section.end if section and section.has_bytes else address
