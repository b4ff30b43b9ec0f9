"""A stand-in for an ELF file, to hold tables that no linker here writes."""

import struct
from dataclasses import dataclass, field
from pathlib import Path

from profref.diagnostics import InputError
from profref.image.elf import SHF_ALLOC, SHF_EXECINSTR, SHT_RELA, Machine, Section
from profref.image.symbols import STB_GLOBAL, STB_LOCAL, STT_FUNC, STT_NOTYPE, Symbol

TEXT, DATA = 0x1000, 0x8000
SHT_PROGBITS, SHT_DYNAMIC, SHT_INIT_ARRAY, SHT_RELR = 1, 6, 14, 19
NULL = Symbol("", 0, 0, STT_NOTYPE, STB_LOCAL, 0)
FUNCTION = Symbol("f", TEXT, 0x100, STT_FUNC, STB_GLOBAL, 1)


@dataclass
class Binary:
    """As much of an ELF file as these readers ask for. Section 1 is code, and 2 is data."""

    symbols: list = field(default_factory=lambda: [NULL, FUNCTION])
    machine = Machine.X86_64
    path = Path("binary")

    def __post_init__(self):
        self.sections, self._contents, self.dynamic_symbols = [], [], self.symbols
        self.add("", b"", type=0, flags=0)
        self.add(".text", bytes(0x100), flags=SHF_ALLOC | SHF_EXECINSTR, address=TEXT)
        self.add(".data", bytes(0x1000), address=DATA)

    def add(self, name, data, type=SHT_PROGBITS, flags=SHF_ALLOC, address=0x400, info=0):
        number = len(self.sections)
        self.sections.append(Section(number, name, type, flags, address, 0, len(data), 0, info))
        self._contents.append(data)
        return self

    def add_rows(self, name, *rows, patches=0):
        data = b"".join(struct.pack("<QIIq", *row) for row in rows)
        return self.add(name, data, SHT_RELA, 0 if patches else SHF_ALLOC, info=patches)

    def section(self, name):
        return next((section for section in self.sections if section.name == name), None)

    def contents(self, section):
        return self._contents[section.number]

    def error(self, cause, offset):
        return InputError(self.path, cause, remedy="", offset=offset)


def entry(body):
    return struct.pack("<I", len(body)) + body
