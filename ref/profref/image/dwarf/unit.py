"""A compilation unit: its entries (DIEs), and what their attributes mean."""

from bisect import bisect_right
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from profref.image.dwarf import constants as dw
from profref.image.dwarf.forms import (
    ADDRESS_SIZE,
    UNSIGNED_FORMS,
    Abbreviations,
    Value,
    form_sizes,
    initial_length,
    read_value,
)
from profref.image.dwarf.ranges import Range, read_ranges, read_rnglist
from profref.image.dwarf.sections import DebugSections
from profref.image.leb128 import fixed, uleb
from profref.image.symbols import string_at

Entry = dict[int, Value]
"""A DIE's attributes."""

_STRING_INDEXES = {dw.FORM_STRX, dw.FORM_GNU_STR_INDEX, *range(dw.FORM_STRX1, dw.FORM_STRX4 + 1)}
_ADDRESS_INDEXES = {
    *(dw.FORM_ADDRX, dw.FORM_GNU_ADDR_INDEX),
    *range(dw.FORM_ADDRX1, dw.FORM_ADDRX4 + 1),
}
_LOCAL_REFERENCES = range(dw.FORM_REF1, dw.FORM_REF_UDATA + 1)


class Declaration(NamedTuple):
    """What an entry says of a function, itself or through the entries that it refers to."""

    linkage_name: str | None = None
    short_name: str | None = None
    line: int | None = None

    @property
    def name(self) -> str:
        return self.linkage_name or self.short_name or ""


def number(entry: Entry, *names: int) -> int:
    """The value of the first of these attributes that the entry has, or 0."""
    for name in names:
        if name in entry:
            return entry[name][1]
    return 0


class InfoSection:
    """The units of one `.debug_info` section. Only their lengths are read at first."""

    def __init__(self, sections: DebugSections, data: memoryview) -> None:
        self.sections = sections
        self.data = data
        self.offsets: list[int] = []
        self.abbreviations: dict[tuple[int, int, int], Abbreviations] = {}
        self._units: dict[int, Unit] = {}
        position = 0
        while position < len(data):
            with sections.reading("info", position):
                start, end, _ = initial_length(data, position)
            if start < end:
                self.offsets.append(position)
            position = end

    def __iter__(self) -> Iterator["Unit"]:
        return map(self.unit_holding, self.offsets)

    def unit_holding(self, offset: int) -> "Unit":
        start = self.offsets[bisect_right(self.offsets, offset) - 1]
        if start not in self._units:
            with self.sections.reading("info", start):
                self._units[start] = Unit(self, start)
        return self._units[start]


class Unit:
    """Positions are counted from the start of the unit, as its own references are."""

    def __init__(self, info: InfoSection, offset: int) -> None:
        self.info = info
        self.sections = info.sections
        self.offset = offset
        self.skeleton: Unit | None = None
        """In a split unit: the part left in the binary, which has its addresses."""
        start, end, self.offset_size = initial_length(info.data, offset)
        self.data = info.data[offset:end]
        self.version = fixed(info.data, start, 2)
        if self.version not in dw.VERSIONS:
            raise ValueError(f"unknown DWARF version {self.version}")
        self.kind = dw.UT_COMPILE
        table, self._root_position = self._read_header(start - offset + 2)
        self._sizes = form_sizes(self.version, self.offset_size)
        self._abbreviations = info.abbreviations.setdefault(
            (table, self.version, self.offset_size),
            Abbreviations(self.sections["abbrev"], table, self._sizes),
        )
        self._declarations: dict[int, Declaration] = {}

    def _read_header(self, position: int) -> tuple[int, int]:
        """The offset of the abbreviations, and the position of the first entry."""
        data, size = self.data, self.offset_size
        if self.version < 5:
            table, address_size = fixed(data, position, size), data[position + size]
            position += size + 1
        else:
            self.kind, address_size = data[position], data[position + 1]
            table = fixed(data, position + 2, size)
            position += size + 2
        if address_size != ADDRESS_SIZE:
            raise ValueError(f"addresses of {address_size} bytes in a 64-bit file")
        if self.kind in (dw.UT_SKELETON, dw.UT_SPLIT_COMPILE):
            position += 8
        elif self.kind in (dw.UT_TYPE, dw.UT_SPLIT_TYPE):
            position += 8 + size
        return table, position

    @cached_property
    def root(self) -> Entry:
        with self.sections.reading("info", self.offset):
            return self.entry(self._root_position)

    @property
    def dwo_id(self) -> int | None:
        """What ties a skeleton to its split unit. Other units have none."""
        if self.version < 5:
            return self.root[dw.AT_GNU_DWO_ID][1] if dw.AT_GNU_DWO_ID in self.root else None
        if self.kind in (dw.UT_SKELETON, dw.UT_SPLIT_COMPILE):
            return fixed(self.data, self._root_position - 8, 8)
        return None

    def entry(self, position: int) -> Entry:
        data, sizes = self.data, self._sizes
        code, position = uleb(data, position)
        entry: Entry = {}
        if code == 0:
            return entry
        for name, form, constant in self._abbreviations[code].attributes:
            size = sizes.get(form)
            if size is None:
                entry[name], position = read_value(data, position, form, sizes)
            elif size:
                entry[name] = form, int.from_bytes(data[position : position + size], "little")
                position += size
            else:
                entry[name] = form, constant
        if position > len(data):
            raise IndexError(position)
        return entry

    def code_entries(self, top: int | None = None) -> Iterator[tuple[int, int, int]]:
        """The functions and inlined calls with code, from the entry at `top` or the root down.

        Each comes as its position, the number of others that enclose it, and its tag. Entries
        have no length, so this steps over every one, decoding as little as it can.
        """
        data, sizes, abbreviations = self.data, self._sizes, self._abbreviations
        position, end, depth = top or self._root_position, len(data), 0
        enclosing: list[int] = []  # Their depths.
        while position < end:
            start, code = position, data[position]
            position += 1
            if code == 0:
                depth -= 1
                if enclosing and enclosing[-1] == depth:
                    enclosing.pop()
            else:
                if code > 0x7F:
                    code, position = uleb(data, start)
                tag, has_children, has_code, _, variable, tail = abbreviations[code]
                if has_code and tag in (dw.TAG_SUBPROGRAM, dw.TAG_INLINED_SUBROUTINE):
                    yield start, len(enclosing), tag
                    if has_children:
                        enclosing.append(depth)
                for run, form in variable:
                    position += run
                    if form == dw.FORM_EXPRLOC and data[position] < 0x80:
                        position += data[position] + 1
                    elif form in UNSIGNED_FORMS and data[position] < 0x80:
                        position += 1
                    elif form in UNSIGNED_FORMS and data[position + 1] < 0x80:
                        position += 2
                    else:
                        position = read_value(data, position, form, sizes)[1]
                position += tail
                depth += has_children
            if depth <= 0:
                return

    def string(self, value: Value | None, data: memoryview | None = None) -> str | None:
        """`data` is what a string stored in place was read from, if not this unit."""
        if value is None:
            return None
        form, offset = value
        if form == dw.FORM_STRING:
            return string_at(self.data if data is None else data, offset)
        if form in _STRING_INDEXES:
            slot = self._str_offsets_base + offset * self.offset_size
            offset = fixed(self.sections["str_offsets"], slot, self.offset_size)
        elif form not in (dw.FORM_STRP, dw.FORM_LINE_STRP):
            raise ValueError(f"a name has form {form:#x}")
        strings = self.sections["line_str" if form == dw.FORM_LINE_STRP else "str"]
        if offset >= len(strings):
            raise IndexError(offset)
        return string_at(strings, offset)

    def address(self, value: Value) -> int | None:
        """None if the value is a constant."""
        form, stored = value
        if form in _ADDRESS_INDEXES:
            return self._addresses[stored]
        if form == dw.FORM_LLVM_ADDRX_OFFSET:
            return self._addresses[stored >> 32] + (stored & 0xFFFFFFFF)
        return stored if form == dw.FORM_ADDR else None

    def ranges(self, entry: Entry) -> list[Range]:
        if dw.AT_LOW_PC in entry and dw.AT_HIGH_PC in entry:
            low = self.address(entry[dw.AT_LOW_PC]) or 0
            high = self.address(entry[dw.AT_HIGH_PC])
            return [(low, low + entry[dw.AT_HIGH_PC][1] if high is None else high)]
        if dw.AT_RANGES not in entry:
            return []
        form, offset = entry[dw.AT_RANGES]
        if self.version < 5:
            offset += number(self.skeleton.root, dw.AT_GNU_RANGES_BASE) if self.skeleton else 0
            return read_ranges(self._linked.sections["ranges"], offset, self._base_address)
        lists = self.sections["rnglists"]
        if form == dw.FORM_RNGLISTX:
            base = self._rnglists_base
            offset = base + fixed(lists, base + offset * self.offset_size, self.offset_size)
        return read_rnglist(lists, offset, self._base_address, self._addresses)

    def declaration(self, entry: Entry, depth: int = 0) -> Declaration:
        """An inlined or out-of-line copy leaves its name and line to the entry that it copies."""
        if depth > 100:
            raise ValueError("entries refer to each other in a circle")
        reference = entry.get(dw.AT_ABSTRACT_ORIGIN) or entry.get(dw.AT_SPECIFICATION)
        inherited = self._declaration_at(reference, depth) if reference else Declaration()
        linkage_name = entry.get(dw.AT_LINKAGE_NAME) or entry.get(dw.AT_MIPS_LINKAGE_NAME)
        return Declaration(
            self.string(linkage_name) or inherited.linkage_name,
            self.string(entry.get(dw.AT_NAME)) or inherited.short_name,
            entry[dw.AT_DECL_LINE][1] if dw.AT_DECL_LINE in entry else inherited.line,
        )

    def _declaration_at(self, reference: Value, depth: int) -> Declaration:
        form, position = reference
        unit = self
        if form == dw.FORM_REF_ADDR:  # After LTO, a function is often inlined from another unit.
            unit = self.info.unit_holding(position)
            position -= unit.offset
        elif form not in _LOCAL_REFERENCES:
            return Declaration()
        if position not in unit._declarations:
            unit._declarations[position] = unit.declaration(unit.entry(position), depth + 1)
        return unit._declarations[position]

    @property
    def _linked(self) -> "Unit":
        return self.skeleton or self

    @cached_property
    def _addresses(self) -> memoryview:
        """This unit's part of `.debug_addr`, and what follows it."""
        unit = self._linked
        table = unit.sections["addr"][number(unit.root, dw.AT_ADDR_BASE, dw.AT_GNU_ADDR_BASE) :]
        return table[: len(table) - len(table) % ADDRESS_SIZE].cast("Q")

    @cached_property
    def _base_address(self) -> int:
        root = self._linked.root
        value = root.get(dw.AT_LOW_PC) or root.get(dw.AT_ENTRY_PC)
        return (self.address(value) or 0) if value else 0

    # A split unit names no bases: its tables start right after their headers.

    @cached_property
    def _str_offsets_base(self) -> int:
        header = 2 * self.offset_size if self.version >= 5 else 0
        return number(self.root, dw.AT_STR_OFFSETS_BASE) or header

    @cached_property
    def _rnglists_base(self) -> int:
        return number(self.root, dw.AT_RNGLISTS_BASE) or 2 * self.offset_size + 4
