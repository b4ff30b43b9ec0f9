"""Open the image fixtures, damage copies of them, and parse llvm-profgen's listings."""

import re
import struct
from pathlib import Path

from profref.diagnostics import Diagnostics
from profref.image.binary import Image
from profref.image.elf import ElfFile
from profref.image.listing import disassembly
from support import INPUTS

FIXTURES = INPUTS / "image"

_INSTRUCTION = re.compile(r" *([0-9a-f]+):\t(<unknown>)?.*?((?:[\w.$]+:[\d.]+(?: @ )?)*)")


def open_image(name, diagnostics=None, **options):
    return Image(FIXTURES / name, diagnostics or Diagnostics(), **options)


def without_spelling(lines):
    """A listing's lines, with each instruction cut down to its address, validity and frames."""
    return [
        match.groups() if (match := _INSTRUCTION.fullmatch(line)) else line
        for line in lines
        if not re.fullmatch(r"Disassembly of (?!section ).*", line)
    ]


def llvm_listing(name):
    return without_spelling((FIXTURES / f"{name}.listing").read_text().splitlines())


def our_listing(image, **flags):
    return without_spelling(disassembly(image, **flags))


def address_of(image, symbol):
    (found,) = image.symbols.named(symbol)
    return found.address


def copied(folder, *names):
    """Copies of fixtures in `folder`; returns the first."""
    for name in names:
        (folder / name).write_bytes((FIXTURES / name).read_bytes())
    return folder / names[0]


def patch(path: Path, offset, data):
    content = bytearray(path.read_bytes())
    content[offset : offset + len(data)] = data
    path.write_bytes(content)


def patch_section(path, name, offset, data):
    patch(path, ElfFile(path).section(name).offset + offset, data)


def shorten_section(path, name, by):
    section = ElfFile(path).section(name)
    (table,) = struct.unpack_from("<Q", path.read_bytes(), 0x28)
    patch(path, table + 64 * section.number + 32, struct.pack("<Q", section.size - by))
