"""What the kernel's loader does to a module.

A `.ko` is an object file: every section is at address 0, and its calls, tables and DWARF wait for
their relocations. With addresses given and relocations applied, it reads as any other binary.
"""

import re
import struct
from collections.abc import Sequence
from typing import NamedTuple, Protocol

from profref.image.symbols import SymbolTable

MARK = ".gnu.linkonce.this_module"
"""The section that makes an object file a module."""

TEXT = 0xFFFF_FFFF_C000_0000
"""Where a module's lasting code is taken to be. The recording says where it was loaded."""
_REST = TEXT + 0x3000_0000
"""The loader puts data and `.init` code elsewhere. No mmap record places them."""
_UNDEFINED = TEXT - 0x1000
"""Stands for each symbol of the kernel, or of another module."""

RELOCATION = struct.Struct("<QIIq")
"""Offset, type, symbol and addend."""


class _Field(NamedTuple):
    """Where a relocation puts its value, in a little-endian word."""

    word_size: int
    is_relative: bool
    bits: int
    first_bit: int = 0
    unit: int = 1


_ADDRESS64, _ADDRESS32 = _Field(8, False, 64), _Field(4, False, 32)
_DISTANCE64, _DISTANCE32 = _Field(8, True, 64), _Field(4, True, 32)
_FIELDS = {
    1: _ADDRESS64,  # R_X86_64_64
    2: _DISTANCE32,  # R_X86_64_PC32
    4: _DISTANCE32,  # R_X86_64_PLT32
    10: _ADDRESS32,  # R_X86_64_32
    11: _ADDRESS32,  # R_X86_64_32S
    24: _DISTANCE64,  # R_X86_64_PC64
    257: _ADDRESS64,  # R_AARCH64_ABS64
    258: _ADDRESS32,  # R_AARCH64_ABS32
    260: _DISTANCE64,  # R_AARCH64_PREL64
    261: _DISTANCE32,  # R_AARCH64_PREL32
    279: _Field(4, True, 14, 5, 4),  # R_AARCH64_TSTBR14
    280: _Field(4, True, 19, 5, 4),  # R_AARCH64_CONDBR19
    282: _Field(4, True, 26, 0, 4),  # R_AARCH64_JUMP26
    283: _Field(4, True, 26, 0, 4),  # R_AARCH64_CALL26
}
"""The other types make operands that point at data, on which no profile depends."""


class Section(Protocol):
    @property
    def name(self) -> str: ...
    @property
    def size(self) -> int: ...
    @property
    def alignment(self) -> int: ...
    @property
    def allocated(self) -> bool: ...
    @property
    def executable(self) -> bool: ...


def is_text(section: Section) -> bool:
    """Whether it is code that stays once the module has started."""
    return section.allocated and section.executable and not section.name.startswith(".init")


def lay_out(sections: Sequence[Section]) -> list[int]:
    """Each section's address. The lasting code comes first in memory, in the file's order."""
    ends = {True: TEXT, False: _REST}
    addresses = []
    for section in sections:
        address, part = 0, is_text(section)
        if section.allocated:
            address = ends[part] + -ends[part] % max(section.alignment, 1)
            ends[part] = address + section.size
        addresses.append(address)
    return addresses


def symbol_values(symbols: SymbolTable, addresses: Sequence[int]) -> list[int]:
    """Raises `IndexError` for a symbol whose section is missing."""
    return [
        (symbol.address + addresses[symbol.section]) % 2**64
        if symbol.section
        else symbol.address or _UNDEFINED * bool(symbol.name)
        for symbol in symbols
    ]


def relocate(data: bytearray, address: int, relocations: memoryview, values: Sequence[int]) -> None:
    """`data` is a section at `address`. Raises `IndexError` or `struct.error` at damage."""
    for offset, kind, symbol, addend in RELOCATION.iter_unpack(relocations):
        if field := _FIELDS.get(kind):
            end = offset + field.word_size
            if end > len(data):
                raise IndexError(offset)
            value = values[symbol] + addend - (address + offset if field.is_relative else 0)
            mask = (1 << field.bits) - 1 << field.first_bit
            word = int.from_bytes(data[offset:end], "little") & ~mask
            word |= (value // field.unit << field.first_bit) & mask
            data[offset:end] = word.to_bytes(field.word_size, "little")


def name_in(modinfo: bytes) -> str | None:
    match = re.search(rb"(?:^|\0)name=([^\0]+)", modinfo)
    return match[1].decode(errors="surrogateescape") if match else None
