"""What BOLT learns by decoding a binary: which functions it can read, and what refers to what."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from functools import cache, cached_property

from profref.bolt.program.binary import Program
from profref.bolt.program.ehframe import landing_pads
from profref.bolt.program.functions import Function
from profref.bolt.program.jumps import Jumps, JumpTable, entries, find_jumps
from profref.bolt.program.relocations import is_dynamic
from profref.image.elf import Machine


@dataclass(frozen=True, slots=True)
class Pointers:
    """The addresses inside one function that relocations point at."""

    from_outside: set[int] = field(default_factory=set)
    """From other functions, or through the loader."""
    from_itself: set[int] = field(default_factory=set)
    from_data: set[int] = field(default_factory=set)
    to_padding: set[int] = field(default_factory=set)
    """Past its end, from x86-64 instructions that BOLT decodes."""


class Survey:
    """It depends on which functions were sampled. Each answer is worked out once, when asked."""

    def __init__(
        self,
        program: Program,
        sampled: Collection[Function],
        *,
        strict: bool,
        lite: bool | None = None,
        skipped: Collection[Function] = (),
    ) -> None:
        self.program = program
        self.strict = strict and program.has_relocations
        self._lite = (
            not self.strict and program.elf.machine is Machine.X86_64 if lite is None else lite
        )
        self.sampled = sampled
        self._skipped = skipped
        self.function_at = cache(self._function_at)
        self.is_readable = cache(self._is_readable)
        self._decodes = cache(self._can_decode)
        self.jumps = cache(self._jumps)
        self.table_entries = cache(self._table_entries)

    def _function_at(self, address: int) -> Function | None:
        """Padding counts as its function's, unless it looks like code that has no name."""
        function = self.program.functions.reaching(address)
        if not function or address in function or not self.is_readable(function):
            return function
        if self.is_padding_used(function):
            return None
        return (
            function if self.program.has_relocations or self.has_sound_padding(function) else None
        )

    def is_padding_used(self, function: Function) -> bool:
        """Then it is no padding, but unnamed code or data, such as the constants of assembly code.

        Unless the binary is BOLTed, only the functions that BOLT decodes can show this.
        """
        padding = range(function.end, function.address + function.reach)
        users = self.program.referrers(padding, besides=function)
        if self._used_by(filter(self._is_heeded, users), padding):
            return True
        if self.pointers(function).to_padding:
            return True
        # Its own branch to its very end is `__builtin_unreachable`. On AArch64, a function owns
        # the addresses that it computes in its padding.
        body = self.program.body(function)
        own = {branch.target for branch in body.branches} - {function.end}
        if self.program.elf.machine is Machine.X86_64:
            own.update(address for _, address in body.addresses_used)
        return any(a and a in padding and not self.program.is_island(a) for a in own)

    def _is_heeded(self, function: Function) -> bool:
        return self.program.bat is not None or self.is_readable(function)

    def _is_selected(self, function: Function) -> bool:
        """In lite mode BOLT decodes only sampled functions."""
        if function in self._skipped:
            return False
        if not self._lite:
            return True
        return all(parent in self.sampled for parent in function.parents or [function])

    def _is_readable(self, function: Function) -> bool:
        """Whether BOLT decodes the function and keeps the result."""
        return self.is_tried(function) and self._decodes(function)

    def is_tried(self, function: Function) -> bool:
        """Whether BOLT starts to decode the function."""
        program = self.program
        if function.is_stub or not function.well_formed or not self._is_selected(function):
            return False
        if (function.parents or function.fragments) and not program.has_relocations:
            return False
        is_init = "_init" in function.names and function.section.name == ".init"
        return not is_init or is_dynamic(program.elf)

    def _can_decode(self, function: Function) -> bool:
        program = self.program
        body = program.body(function)
        if body.undecodable is not None or not body.instructions:
            return False
        return not any(program.machine.is_unsupported(body.code, b) for b in body.branches)

    def has_sound_padding(self, function: Function) -> bool:
        pieces = self.program.without_islands(function.end, function.address + function.reach)
        return all(map(self.program.machine.is_padding, pieces))

    def is_instruction(self, address: int) -> bool:
        """False only if BOLT knows that none starts there."""
        owner = self.program.functions.containing(address)
        if self.program.is_island(address):
            return False
        if not owner or address == owner.address or not self.is_readable(owner):
            return True
        return address in self.program.body(owner).index

    def _jumps(self, function: Function) -> Jumps:
        return find_jumps(self.program, function) if self.is_readable(function) else Jumps()

    def _table_entries(self, function: Function, table: JumpTable) -> list[int]:
        """A table ends at the first entry that is not an instruction, or at the next table."""
        targets = list(entries(self.program, function, table, self.is_instruction))
        later = range(table.address + 1, table.address + len(targets) * table.entry_size)
        users = [*function.family(), *self.program.referrers(later)]
        starts = [other.address for user in users for other in self.jumps(user).tables]
        end = min((start for start in starts if start in later), default=later.stop)
        return targets[: (end - table.address) // table.entry_size]

    def cases(self, function: Function, *, of: Function) -> set[int]:
        """Where the tables of one of its fragments, or its own, lead in a function."""
        lists = (self.table_entries(of, table) for table in self.jumps(of).tables)
        return {target for targets in lists for target in targets if target in function}

    def pointers(self, function: Function) -> Pointers:
        return self._pointers.get(function) or Pointers()

    @cached_property
    def _pointers(self) -> dict[Function, Pointers]:
        functions, relocations = self.program.functions, self.program.relocations
        found: dict[Function, Pointers] = defaultdict(Pointers)
        is_x86 = self.program.elf.machine is Machine.X86_64

        def interior(address: int) -> Function | None:
            function = functions.containing(address)
            is_inside = function and address != function.address
            return function if is_inside and not self.program.is_island(address) else None

        are_cases = self.program.dialect.loader_pointers_are_cases
        # BOLT reads the loader's relocations before it looks for functions in the unwind tables.
        for target in relocations.rebased:
            if (function := interior(target)) and function.has_symbol:
                pointers = found[function]
                (pointers.from_data if are_cases else pointers.from_outside).add(target)
        for target in relocations.in_data.values():
            if function := interior(target):
                found[function].from_data.add(target)
        for place, target in relocations.in_code:
            if function := interior(target):
                pointers = found[function]
                (pointers.from_itself if place in function else pointers.from_outside).add(target)
            elif is_x86 and (function := functions.reaching(target)) and target >= function.end:
                user = functions.containing(place)
                if user and self._is_heeded(user):
                    found[function].to_padding.add(target)
        return found

    def used_by_others(self, function: Function, addresses: range) -> set[int]:
        return self._used_by(self.program.referrers(addresses, besides=function), addresses)

    def _used_by(self, users: Iterable[Function], addresses: range) -> set[int]:
        """Those of the addresses that the functions branch to, or compute."""
        found: set[int | None] = set()
        for other in users:
            if other.is_stub:
                continue
            body = self.program.body(other)
            found.update(branch.target for branch in body.branches)
            if self.is_readable(other):
                found.update(address for _, address in body.addresses_used)
                found.update(self.jumps(other).fixed.values())
        return {a for a in found if a and a in addresses and not self.program.is_island(a)}

    def own_labels(self, function: Function) -> set[int]:
        """The addresses inside itself that a function computes."""
        program = self.program
        used = {address for _, address in program.body(function).addresses_used}
        relocated = self.pointers(function).from_itself
        # A relocation explains the use on AArch64; on x86-64 it is one more way to find it.
        used = used | relocated if program.elf.machine is Machine.X86_64 else used - relocated
        inside = range(function.address + 1, function.end)
        return {address for address in used if address in inside and not program.is_island(address)}

    def entry_points(self, function: Function) -> set[int]:
        """The ways into a function besides its start."""
        program = self.program
        found = {
            *function.labels,
            *self.pointers(function).from_outside,
            *self.used_by_others(function, range(function.address + 1, function.end)),
            *self.own_labels(function),
            *(target for target in self.jumps(function).fixed.values() if target in function),
        }
        for member in function.family()[1:]:
            found |= self.cases(function, of=member)
        return {a for a in found if a != function.address and not program.is_island(a)}

    def landing_pads(self, function: Function) -> set[int]:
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
