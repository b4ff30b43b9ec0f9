"""What relocations say about code: which addresses in it are held in data or in instructions."""

import struct
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from profref.image.elf import SHT_RELA, ElfFile, Machine, Section
from profref.image.symbols import STT_SECTION, Symbol

_ROW = struct.Struct("<QIIq")
_SHT_DYNAMIC, _SHT_RELR = 6, 19
_IGNORED_SECTIONS = (".plt", ".rela.plt", ".got.plt", ".eh_frame", ".gcc_except_table")


class _Types(NamedTuple):
    """One machine's relocation numbers."""

    relative: int
    """The loader adds the bias to the addend."""
    indirect: int
    """The loader calls the function at the addend."""
    pointers: frozenset[int]
    """They put the address of their target in data or in an instruction."""
    distances: frozenset[int]
    """They can fill an entry of a position-independent jump table."""


_TYPES = {
    # 64, 32 and 32S; PC32, PLT32 and PC64.
    Machine.X86_64: _Types(8, 37, frozenset({1, 10, 11}), frozenset({2, 4, 24})),
    # From ABS64 to ADD_ABS_LO12_NC.
    Machine.AARCH64: _Types(1027, 1032, frozenset(range(257, 278)), frozenset()),
}
_AARCH64_BRANCHES = (282, 283)  # JUMP26 and CALL26


class Pointer(NamedTuple):
    place: int
    target: int


@dataclass(slots=True)
class Relocations:
    """Static ones are there only if the binary was linked with `--emit-relocs`."""

    in_data: dict[int, int] = field(default_factory=dict)
    """Pointers to code, by their place in data."""
    in_code: list[Pointer] = field(default_factory=list)
    """Pointers to code, in instructions."""
    distances: set[int] = field(default_factory=set)
    """The places in data that hold a distance to code."""
    rebased: list[int] = field(default_factory=list)
    """The targets of pointers that the loader moves with the binary."""
    slots: dict[int, str | int] = field(default_factory=dict)
    """What the loader puts in each GOT slot: a symbol by name, or a resolver by address."""
    code_places: list[int] = field(default_factory=list)
    """Where the static ones of x86-64 code are, whatever they point at."""


def is_dynamic(elf: ElfFile) -> bool:
    return any(section.type == _SHT_DYNAMIC for section in elf.sections)


def read_relocations(elf: ElfFile, *, static: bool) -> Relocations:
    found = Relocations()
    tables = [section for section in elf.sections if section.type == SHT_RELA]
    loaded = {p for s in elf.sections if s.type == _SHT_RELR for p in _packed_places(elf, s)}
    for table in tables:
        if table.allocated and (is_dynamic(elf) or table.name == ".rela.dyn"):
            loaded |= _read_dynamic(elf, table, found)
    for table in tables:
        if static and not table.allocated and table.info < len(elf.sections):
            patched = elf.sections[table.info]
            if patched.allocated and patched.name not in _IGNORED_SECTIONS:
                _read_static(elf, table, patched, loaded, found)
    return found


def _packed_places(elf: ElfFile, table: Section) -> Iterator[int]:
    """An even word is a place. An odd one is a bitmap of the 63 words that come next.

    BOLT does not follow these pointers, so they start no block.
    """
    data, place = elf.contents(table), 0
    for (word,) in struct.iter_unpack("<Q", data[: len(data) - len(data) % 8]):
        if word % 2:
            yield from (place + 8 * bit for bit in range(63) if word >> bit + 1 & 1)
            place += 8 * 63
        else:
            yield word
            place = word + 8


def _read_dynamic(elf: ElfFile, table: Section, found: Relocations) -> set[int]:
    types = _TYPES[elf.machine]
    places = set()
    for place, kind, symbol, addend in rows(elf, table, elf.dynamic_symbols):
        places.add(place)
        if kind == types.relative:
            found.rebased.append(addend)
        elif kind == types.indirect:
            found.slots[place] = addend
        elif symbol and symbol.name:
            found.slots[place] = symbol.name
    return places


def _read_static(
    elf: ElfFile, table: Section, patched: Section, loaded: set[int], found: Relocations
) -> None:
    types = _TYPES[elf.machine]
    code = {section.number for section in elf.sections if section.executable}
    is_x86_code = patched.executable and elf.machine is Machine.X86_64
    for place, kind, symbol, addend in rows(elf, table, elf.symbols):
        if is_x86_code and kind and place not in loaded:
            found.code_places.append(place)
        if not symbol or symbol.section not in code:
            continue
        if place in loaded and elf.machine is Machine.X86_64:
            continue
        # A branch shows its own target. But after `--fix-cortex-a53-843419`, lld's symbol for a
        # section may not be at its start, and BOLT believes the relocation.
        is_branch = elf.machine is Machine.AARCH64 and kind in _AARCH64_BRANCHES
        if kind in types.pointers or (is_branch and symbol.type == STT_SECTION):
            target = (symbol.address + addend) % 2**64
            if patched.executable:
                found.in_code.append(Pointer(place, target))
            else:
                found.in_data[place] = target
        elif kind in types.distances and not patched.executable:
            found.distances.add(place)


def rows(
    elf: ElfFile, table: Section, symbols: list[Symbol]
) -> Iterator[tuple[int, int, Symbol | None, int]]:
    data = elf.contents(table)
    if len(data) % _ROW.size:
        raise elf.error(f"the relocation table {table.name} is damaged", table.offset)
    for place, kind, number, addend in _ROW.iter_unpack(data):
        yield place, kind, symbols[number] if number < len(symbols) else None, addend
