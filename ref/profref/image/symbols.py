"""An ELF symbol table. A name is decoded only when its symbol is asked for."""

import re
import struct
from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

STT_NOTYPE, STT_OBJECT, STT_FUNC, STT_SECTION, STT_FILE, STT_GNU_IFUNC = 0, 1, 2, 3, 4, 10
STB_LOCAL, STB_GLOBAL, STB_WEAK = 0, 1, 2
_SHN_LORESERVE, _SHN_XINDEX = 0xFF00, 0xFFFF

_UP_TO_NUL = re.compile(rb"[^\0]*")


def string_at(strings: memoryview, offset: int) -> str:
    """The NUL-ended string at `offset`; empty past the end of the table."""
    match = _UP_TO_NUL.match(strings, min(offset, len(strings)))
    return match[0].decode(errors="surrogateescape") if match else ""


class Symbol(NamedTuple):
    name: str
    address: int
    size: int
    type: int
    """An `STT_` value."""
    binding: int
    """An `STB_` value."""
    section: int
    """The number of its section; 0 if it is undefined or absolute."""

    @property
    def is_function(self) -> bool:
        return self.type == STT_FUNC and self.size > 0


class SymbolTable:
    ROW = struct.Struct("<IBBHQQ")

    def __init__(self, rows: memoryview, strings: memoryview, large_sections: memoryview) -> None:
        self._rows = rows
        self._strings = strings
        self._large_sections = large_sections

    def __len__(self) -> int:
        return len(self._rows) // self.ROW.size

    def __iter__(self) -> Iterator[Symbol]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, number: int) -> Symbol:
        name, info, _, section, address, size = self.ROW.unpack_from(
            self._rows, number * self.ROW.size
        )
        if section >= _SHN_LORESERVE:
            section = self._reserved_section(number, section)
        return Symbol(string_at(self._strings, name), address, size, info & 15, info >> 4, section)

    def with_values(self, values: Iterable[int]) -> "SymbolTable":
        rows = memoryview(bytearray(self._rows))
        rows.cast("Q")[1::3] = array("Q", values)
        return SymbolTable(rows, self._strings, self._large_sections)

    def at(self, address: int) -> list[Symbol]:
        """The symbols whose value is `address`, in the table's order."""
        return [self[number] for number in self._by_address.get(address, ())]

    def named(self, name: str) -> list[Symbol]:
        """The symbols of that name, in the table's order."""
        # Linkers store a name inside a longer one that ends with it, so try each occurrence.
        pattern = re.escape(name.encode(errors="surrogateescape")) + b"\0"
        offsets = [match.start() for match in re.finditer(pattern, self._strings)]
        numbers = [number for offset in offsets for number in self._by_name.get(offset, ())]
        return [self[number] for number in sorted(numbers)]

    def addresses_in(self, section: int) -> list[int]:
        """The distinct addresses of a section's symbols, in order."""
        return sorted(set(self._addresses_by_section.get(section, ())))

    @cached_property
    def functions(self) -> list[Symbol]:
        """The function symbols that have a size, in the table's order."""
        strings, functions = bytes(self._strings) + b"\0", []
        for number, row in enumerate(self.ROW.iter_unpack(self._rows)):
            start, info, _, section, address, size = row
            if size and info & 15 == STT_FUNC:
                name = strings[start : strings.find(0, start)].decode(errors="surrogateescape")
                if section >= _SHN_LORESERVE:
                    section = self._reserved_section(number, section)
                functions.append(Symbol(name, address, size, STT_FUNC, info >> 4, section))
        return functions

    @cached_property
    def values(self) -> list[int]:
        """Each symbol's address, in the table's order."""
        return self._rows.cast("Q")[1::3].tolist()

    @cached_property
    def _by_address(self) -> dict[int, list[int]]:
        return _positions(self.values)

    @cached_property
    def _by_name(self) -> dict[int, list[int]]:
        return _positions(self._rows.cast("I")[::6].tolist())

    @cached_property
    def _addresses_by_section(self) -> dict[int, list[int]]:
        groups = defaultdict(list)
        for number, section in enumerate(self._rows.cast("H")[3::12].tolist()):
            if section >= _SHN_LORESERVE:
                section = self._reserved_section(number, section)
            groups[section].append(self.values[number])
        return groups

    def _reserved_section(self, number: int, reserved: int) -> int:
        if reserved != _SHN_XINDEX:
            return 0
        return int.from_bytes(self._large_sections[4 * number : 4 * number + 4], "little")


def _positions(values: list[int]) -> dict[int, list[int]]:
    positions = defaultdict(list)
    for position, value in enumerate(values):
        positions[value].append(position)
    return positions
