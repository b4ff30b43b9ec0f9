"""What is known about a binary before its samples are: functions, their code, their data."""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from itertools import pairwise

from profref.bolt.program.aarch64 import AArch64
from profref.bolt.program.discovery import absorb_relocated_padding, discover, section_at
from profref.bolt.program.functions import Function, Functions
from profref.bolt.program.machine import Code
from profref.bolt.program.names import Named, is_mapping_symbol, name_symbols
from profref.bolt.program.relocations import Relocations, read_relocations
from profref.bolt.program.x86_64 import X86
from profref.dialect import Dialect
from profref.image import arch
from profref.image.arch import Instruction, Kind
from profref.image.bat import read_bat
from profref.image.elf import Elf, Machine
from profref.image.symbols import STT_FUNC

"""Where the addresses of kernels start, on both architectures."""

_INVALID, _INDIRECT_JUMP = Kind.INVALID, Kind.INDIRECT_JUMP  # Looking up a member is slow.


@dataclass(frozen=True, slots=True)
class Body:
    """A function, decoded."""

    code: Code
    instructions: Sequence[Instruction]
    """In address order, without the data that lies among them."""
    index: dict[int, int]
    """The place in `instructions` of the one that starts at an address."""
    branches: Sequence[Instruction]
    """Those that are not plain."""
    indirect_jumps: Sequence[Instruction]
    addresses_used: Sequence[tuple[int, int]]
    undecodable: int | None
    """The address at which decoding failed."""


class Program:
    """Everything is worked out when first needed, so time follows the sampled code.

    `relocations` turns the file's into those to go by, for a tool that reads them otherwise.
    """

    def __init__(
        self,
        elf: Elf,
        dialect: Dialect | None = None,
        relocations: Callable[[Relocations], Relocations] = lambda found: found,
    ) -> None:
        self._relocations = relocations
        self.dialect = dialect or Dialect()
        self.elf = elf
        self.layout = elf.layout
        self.bat = read_bat(elf)
        self.architecture = arch.for_elf(elf)
        self.machine = AArch64() if elf.machine is Machine.AARCH64 else X86()
        self.is_kernel = elf.layout.is_kernel
        self.has_relocations = elf.section(".rela.text") is not None and not self.is_kernel
        self.section_at = cache(partial(section_at, elf))
        self._bodies: dict[Function, Body] = {}

    def referrers(self, addresses: range, besides: Function | None = None) -> list[Function]:
        """All functions that refer to one of the addresses, and some that do not.

        A block also starts where another function jumps in, and a jump table ends where another
        function's begins. BOLT learns both by decoding the whole binary.
        """
        return [function for function in self.functions if function is not besides]

    @cached_property
    def symbols(self) -> list[Named]:
        return name_symbols(self.elf, lto_file_symbol=self.dialect.lto_file_symbol)

    @cached_property
    def relocations(self) -> Relocations:
        found = self._relocations(read_relocations(self.elf, static=self.has_relocations))
        return found if self.dialect.loader_pointers_are_entries else replace(found, rebased=[])

    @cached_property
    def functions(self) -> Functions:
        ifuncs = self.dialect.x86_ifunc_entries or self.elf.machine is not Machine.X86_64
        found = discover(self.elf, self.machine, self.symbols, self.relocations.slots, ifuncs)
        absorb_relocated_padding(found, self.relocations.code_places)
        return found

    def profile_name(self, function: Function) -> str:
        """BOLT reorders functions, and with them the numbers of local names. So the profile of a
        BOLTed binary uses the name that includes the source file."""
        with_file = (name for name in function.names if self.bat and name.count("/") >= 2)
        return next(with_file, function.name)

    def symbol_before(self, address: int) -> int:
        """The place in `symbols` of the last one at or before `address`, or -1."""
        return bisect_right(self.symbols, address, key=lambda named: named.symbol.address) - 1

    def code(self, address: int, size: int) -> Code:
        return Code(address, self.elf.read(address, size))

    def instruction_at(self, address: int) -> Instruction | None:
        """Whatever decodes there, even in the middle of another instruction."""
        data = self.elf.read(address, self.architecture.longest_instruction)
        return next(self.architecture.decode(data, address), None)

    def body(self, function: Function) -> Body:
        if function not in self._bodies:
            self._bodies[function] = self._decode(function)
        return self._bodies[function]

    def is_island(self, address: int) -> bool:
        """Whether a mapping symbol says that `address` holds data."""
        starts, is_data = self._mapping
        index = bisect_right(starts, address)
        return index > 0 and is_data[index - 1]

    def without_islands(self, start: int, end: int) -> Iterator[Code]:
        """The stretches of code between two addresses."""
        starts, _ = self._mapping
        marks = starts[bisect_right(starts, start) : bisect_right(starts, end - 1)]
        cuts = [mark for mark in marks if self.is_island(mark) != self.is_island(mark - 1)]
        for first, last in pairwise([start, *cuts, end]):
            if not self.is_island(first):
                yield self.code(first, last - first)

    @cached_property
    def _mapping(self) -> tuple[list[int], list[bool]]:
        """Where each stretch of code or data starts, and whether it is data."""
        marks = {
            symbol.address: symbol.name.startswith("$d")
            for symbol in self.elf.symbols
            if is_mapping_symbol(self.elf, symbol)
        }
        if any(marks.values()):
            # Data runs on from symbol to symbol, across sections too, until one is a function's.
            kinds = {named.symbol.address: named.symbol.type for named in reversed(self.symbols)}
            is_data = False
            for address in sorted({*marks, *kinds}):
                is_data = marks.setdefault(address, is_data and kinds.get(address) != STT_FUNC)
            marks = {function.address: False for function in self.functions} | marks
        starts = sorted(marks)
        return starts, [marks[start] for start in starts]

    def _decode(self, function: Function) -> Body:
        instructions: list[Instruction] = []
        addresses_used: list[tuple[int, int]] = []
        undecodable = None
        for code in self.without_islands(function.address, function.end):
            decoded = list(self.architecture.decode(code.data, code.address))
            invalid = next((i.address for i in decoded if i.kind is _INVALID), None)
            instructions += (
                decoded if invalid is None else [i for i in decoded if i.address < invalid]
            )
            addresses_used += self.machine.addresses_used(code)
            if invalid is not None:
                # Zeros up to the end are padding, though they need not decode.
                undecodable = invalid if any(code.data[invalid - code.address :]) else None
                break
        branches = [instruction for instruction in instructions if instruction.kind]
        return Body(
            self.code(function.address, function.size),
            instructions,
            {instruction.address: place for place, instruction in enumerate(instructions)},
            branches,
            [branch for branch in branches if branch.kind is _INDIRECT_JUMP],
            addresses_used,
            undecodable,
        )
