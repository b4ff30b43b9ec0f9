"""An ELF file: its headers, sections and symbols.

A large file is mapped, not read, and its tables are unpacked with `struct` when first needed, so
opening it costs no more than opening a small one.
"""

import errno
import mmap
import os
import struct
import zlib
from collections.abc import Iterator
from dataclasses import replace
from enum import IntEnum
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from profref.diagnostics import InputError, UnsupportedError
from profref.formats.output import note_input
from profref.image import module
from profref.image.symbols import Symbol, SymbolTable, string_at
from profref.model.layout import Layout, Segment

_HEADER = struct.Struct("<16sHHIQQQIHHHHHH")
_PROGRAM_HEADER = struct.Struct("<IIQQQQQQ")
_SECTION_HEADER = struct.Struct("<IIQQQQIIQQ")
_COMPRESSION_HEADER = struct.Struct("<IIQQ")
_NOTE_HEADER = struct.Struct("<III")

ET_REL, ET_EXEC, ET_DYN = 1, 2, 3
PT_LOAD, PT_NOTE, PF_X = 1, 4, 1
SHT_PROGBITS = 1
SHT_SYMTAB, SHT_RELA, SHT_NOTE, SHT_NOBITS, SHT_DYNSYM, SHT_SYMTAB_SHNDX = 2, 4, 7, 8, 11, 18
SHF_WRITE, SHF_ALLOC, SHF_EXECINSTR, SHF_COMPRESSED = 1, 2, 4, 0x800
_SHN_XINDEX = 0xFFFF
_NT_GNU_BUILD_ID = 3
_KERNEL_ANCHORS = ("_text", "_stext")
_ZLIB, _ZSTD = 1, 2
_ENOUGH_TO_TELL = 1 << 16
_WORTH_MAPPING = 1 << 23
"""A mapping keeps its file open, and a binary can have thousands of small `.dwo` files."""

MAX_SECTION_BYTES = 1 << 32
"""The most that one section may decompress to: all that 32-bit DWARF offsets can reach."""

COPY_AGAIN = "copy or build the file again"

_OTHER_MACHINES = {
    2: "SPARC", 3: "i386", 8: "MIPS", 20: "PowerPC", 21: "PowerPC64", 22: "s390", 40: "32-bit Arm",
    43: "SPARC V9", 50: "IA-64", 164: "Hexagon", 243: "RISC-V", 247: "BPF", 258: "LoongArch",
}  # fmt: skip
_OTHER_FORMATS = {
    b"MZ": "COFF (Windows)",
    b"\xcf\xfa\xed\xfe": "Mach-O",
    b"\xca\xfe\xba\xbe": "Mach-O",
    b"\0asm": "WebAssembly",
}


class Machine(IntEnum):
    X86_64 = 62
    AARCH64 = 183


class Section(NamedTuple):
    number: int
    name: str
    type: int
    flags: int
    address: int
    offset: int
    size: int
    link: int
    info: int
    alignment: int = 1

    @property
    def end(self) -> int:
        return self.address + self.size

    @property
    def executable(self) -> bool:
        return bool(self.flags & SHF_EXECINSTR)

    @property
    def allocated(self) -> bool:
        return bool(self.flags & SHF_ALLOC)

    @property
    def has_bytes(self) -> bool:
        return self.type not in (0, SHT_NOBITS)


class ElfFile:
    """Any little-endian ELF64 file for a machine that we know: also a `.o`, `.dwo` or `.debug`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.data = _map(path)
        self.machine = self._identify()
        header = _HEADER.unpack_from(self.span(0, _HEADER.size, "the ELF header"))
        self.type: int = header[1]
        self.entry: int = header[4]
        self._program_headers = self._table(header[5], header[10], _PROGRAM_HEADER, "program")
        self.sections = self._read_sections(offset=header[6], count=header[12], names=header[13])
        self.is_module = self.type == ET_REL and any(s.name == module.MARK for s in self.sections)
        """A kernel module. Its sections, symbols and contents are given as if it were linked."""
        if self.is_module:
            placed = zip(self.sections, module.lay_out(self.sections), strict=True)
            self.sections = tuple(section._replace(address=address) for section, address in placed)
        self._by_name = {section.name: section for section in reversed(self.sections)}
        self._contents: dict[int, memoryview] = {}

    def error(
        self, cause: str, offset: int | None = None, *, remedy: str = COPY_AGAIN
    ) -> InputError:
        return InputError(self.path, cause, offset=offset, remedy=remedy)

    def span(self, offset: int, size: int, what: str) -> memoryview:
        """Part of the file, which must all be there."""
        if size and offset + size > len(self.data):
            raise self.error(
                f"the file is cut short or damaged: it ends here, but {what} "
                f"takes bytes {offset} to {offset + size}",
                len(self.data),
            )
        return self.data[offset : offset + size]

    def section(self, name: str) -> Section | None:
        return self._by_name.get(name)

    def section_data(self, name: str) -> bytes | None:
        """The contents of the first section of that name, or None if there is none."""
        section = self.section(name)
        return None if section is None else bytes(self.contents(section))

    def contents(self, section: Section) -> memoryview:
        """The section's bytes, decompressed if need be, and otherwise not copied."""
        if section.number not in self._contents:
            stored = self.span(section.offset, section.size * section.has_bytes, section.name)
            if stored and (section.flags & SHF_COMPRESSED or section.name.startswith(".zdebug")):
                stored = memoryview(self._decompress(section, stored))
            if self.is_module and section.type == SHT_PROGBITS:
                stored = self._relocated(section, stored)
            self._contents[section.number] = stored
        return self._contents[section.number]

    @cached_property
    def symbol_table(self) -> SymbolTable:
        """`.symtab`; empty in a stripped file."""
        table = self._symbol_table(SHT_SYMTAB)
        if not self.is_module:
            return table
        try:
            return table.with_values(
                module.symbol_values(table, [s.address for s in self.sections])
            )
        except IndexError:
            raise self.error("a symbol is in a section that is missing") from None

    @cached_property
    def symbols(self) -> list[Symbol]:
        """All of `.symtab` in its own order, the null symbol included."""
        return list(self.symbol_table)

    @cached_property
    def dynamic_symbols(self) -> list[Symbol]:
        return list(self._symbol_table(SHT_DYNSYM))

    @cached_property
    def build_id(self) -> bytes | None:
        notes = [(s.offset, s.size) for s in self.sections if s.type == SHT_NOTE] or [
            (header[2], header[5]) for header in self._program_headers if header[0] == PT_NOTE
        ]
        for offset, size in notes:
            for owner, kind, body in _notes(self.span(offset, size, "a note")):
                if (owner, kind) == (b"GNU\0", _NT_GNU_BUILD_ID):
                    return body
        return None

    def _identify(self) -> Machine:
        start = bytes(self.data[:20])
        remedy = "give an x86-64 or AArch64 Linux binary"
        for magic, name in _OTHER_FORMATS.items():
            if start.startswith(magic):
                raise UnsupportedError(
                    f"{self.path}: {name} binaries are not supported", remedy=remedy
                )
        if not start.startswith(b"\x7fELF"):
            raise _not_elf(self.path, self.data)
        self.span(0, 20, "the ELF header")
        is_64_bit, is_little = start[4] == 2, start[5] == 1
        number = int.from_bytes(start[18:20], "little" if is_little else "big")
        if number not in set(Machine):
            name = _OTHER_MACHINES.get(number, f"ELF machine {number}")
        elif not (is_64_bit and is_little):
            name = f"{'big-endian' if is_64_bit else '32-bit'} {Machine(number).name.lower()}"
        else:
            return Machine(number)
        raise UnsupportedError(f"{self.path}: {name} binaries are not supported", remedy=remedy)

    def _table(
        self, offset: int, count: int, row: struct.Struct, kind: str
    ) -> list[tuple[Any, ...]]:
        table = self.span(offset, count * row.size, f"the {kind} header table")
        return list(row.iter_unpack(table))

    def _read_sections(self, offset: int, count: int, names: int) -> tuple[Section, ...]:
        if offset == 0:
            return ()
        # Numbers too large for the ELF header are kept in section 0.
        (first,) = self._table(offset, 1, _SECTION_HEADER, "section")
        rows = self._table(offset, count or first[5], _SECTION_HEADER, "section")
        names = first[6] if names == _SHN_XINDEX else names
        if names >= len(rows):
            raise self.error(f"the section names are in section {names}, which is missing", offset)
        strings = self.span(rows[names][4], rows[names][5], "the table of section names")
        sections = tuple(
            Section(number, string_at(strings, row[0]), *row[1:9])
            for number, row in enumerate(rows)
        )
        for section in sections:
            self.span(section.offset, section.size * section.has_bytes, f"section {section.name}")
        return sections

    def _symbol_table(self, kind: int) -> SymbolTable:
        nothing = memoryview(b"")
        table = next((section for section in self.sections if section.type == kind), None)
        if table is None:
            return SymbolTable(nothing, nothing, nothing)
        rows = self.contents(table)
        if len(rows) % SymbolTable.ROW.size or table.link >= len(self.sections):
            raise self.error(f"the symbol table {table.name} is damaged", table.offset)
        large = [s for s in self.sections if (s.type, s.link) == (SHT_SYMTAB_SHNDX, table.number)]
        strings = self.contents(self.sections[table.link])
        return SymbolTable(rows, strings, self.contents(large[0]) if large else nothing)

    def _relocated(self, section: Section, stored: memoryview) -> memoryview:
        tables = [s for s in self.sections if (s.type, s.info) == (SHT_RELA, section.number)]
        data = bytearray(stored)
        for table in tables:
            try:
                module.relocate(
                    data, section.address, self.contents(table), self.symbol_table.values
                )
            except (IndexError, struct.error):
                raise self.error(
                    f"the relocations {table.name} are damaged", table.offset
                ) from None
        return memoryview(bytes(data))

    def _decompress(self, section: Section, stored: memoryview) -> bytes:
        if section.flags & SHF_COMPRESSED and len(stored) >= _COMPRESSION_HEADER.size:
            method, _, size, _ = _COMPRESSION_HEADER.unpack_from(stored)
            stream = stored[_COMPRESSION_HEADER.size :]
        elif bytes(stored[:4]) == b"ZLIB":
            method, size, stream = _ZLIB, int.from_bytes(stored[4:12], "big"), stored[12:]
        else:
            raise self.error(f"{section.name} lacks its compression header", section.offset)
        if method not in (_ZLIB, _ZSTD):
            raise self.error(f"{section.name} has unknown compression {method}", section.offset)
        if size > MAX_SECTION_BYTES:
            raise self.error(
                f"{section.name} decompresses to {size} bytes; the limit is {MAX_SECTION_BYTES}",
                section.offset,
            )
        try:
            data = (_inflate if method == _ZLIB else _unzstd)(stream, size + 1)
        except MemoryError:
            raise self.error(
                f"there is not enough memory for the {size} bytes of {section.name}",
                section.offset,
                remedy="decompress the file first: llvm-objcopy --decompress-debug-sections",
            ) from None
        if data is None or len(data) != size:
            raise self.error(f"the compressed section {section.name} is damaged", section.offset)
        return data


class Elf(ElfFile):
    """A linked program, library or kernel, or a kernel module: a file that has code to run."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        segments = tuple(
            Segment(address, offset, file_size, memory_size, bool(flags & PF_X))
            for kind, flags, offset, address, _, file_size, memory_size, _ in self._program_headers
            if kind == PT_LOAD
        )
        self.alignments = [header[-1] for header in self._program_headers if header[0] == PT_LOAD]
        """Of each segment of the layout."""
        if self.is_module:
            segments, self.alignments = self._module_segments(), [1]
        self._require_code(segments)
        for segment in segments:
            self.span(segment.file_offset, segment.file_size, "a load segment")
        self.layout = Layout(_names(path), segments, self.type == ET_DYN, self.build_id)
        if self.is_module:
            name = module.name_in(self.section_data(".modinfo") or b"")
            self.layout = replace(self.layout, module=name or path.name.partition(".")[0])
        elif self.layout.is_kernel:
            found = (s for name in _KERNEL_ANCHORS for s in self.symbol_table.named(name))
            self.layout = replace(self.layout, anchors=tuple((s.name, s.address) for s in found))

    def read(self, address: int, size: int) -> bytes:
        """The bytes loaded at `address`: fewer, or none, where the file has no more."""
        for section in self.sections if self.is_module else ():
            if section.allocated and section.address <= address < section.end:
                return bytes(self.contents(section)[address - section.address :][:size])
        for segment in self.layout.segments:
            skip = address - segment.address
            if 0 <= skip < segment.file_size:
                start = segment.file_offset + skip
                return bytes(self.data[start : start + min(size, segment.file_size - skip)])
        return b""

    def _module_segments(self) -> tuple[Segment, ...]:
        """One for the code that stays loaded. `read` finds its bytes by their sections."""
        end = max((s.end for s in self.sections if module.is_text(s)), default=module.TEXT)
        return (Segment(module.TEXT, 0, 0, end - module.TEXT, end > module.TEXT),)

    def _require_code(self, segments: tuple[Segment, ...]) -> None:
        code = [section for section in self.sections if section.executable and section.size]
        if code and not any(section.has_bytes for section in code):
            raise InputError(
                self.path,
                "this is a separate debug file: it has no code",
                remedy="give the program that ran as the binary, and this file as --debug-binary",
            )
        is_linked = self.type in (ET_EXEC, ET_DYN) or self.is_module
        if not is_linked or not any(segment.executable for segment in segments):
            what = {ET_REL: "an object file", 4: "a core dump"}.get(self.type)
            raise InputError(
                self.path,
                "no executable segment found" + (f": this is {what}" if what else ""),
                remedy="give the linked program or shared library that ran",
            )


def _map(path: Path) -> memoryview:
    note_input(path)
    try:
        with path.open("rb") as file:
            if os.fstat(file.fileno()).st_size > _WORTH_MAPPING:
                return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
            # This may be a pipe or a device: read on only if it can be a binary.
            start = file.read(_ENOUGH_TO_TELL)
            return memoryview(start + file.read() if start.startswith(b"\x7fELF") else start)
    except OSError as error:
        if error.errno == errno.ENOMEM:
            raise MemoryError from None
        raise InputError(
            path, error.strerror or str(error), remedy="give the path of an ELF file"
        ) from None


def _not_elf(path: Path, data: memoryview) -> InputError:
    from profref.formats.detect import kind_of, wrong_kind

    return wrong_kind(path, kind_of(bytes(data[:_ENOUGH_TO_TELL])), "an ELF binary")


def _names(path: Path) -> tuple[str, ...]:
    """The file's base name, and those along its chain of symlinks."""
    names = [path.name]
    while path.is_symlink():
        path = path.parent / path.readlink()
        names.append(path.name)
    return tuple(dict.fromkeys(names))


def _notes(data: memoryview) -> Iterator[tuple[bytes, int, bytes]]:
    """Each note's owner, type and body."""
    position = 0
    while position + _NOTE_HEADER.size <= len(data):
        owner_size, body_size, kind = _NOTE_HEADER.unpack_from(data, position)
        owner = position + _NOTE_HEADER.size
        body = owner + owner_size + -owner_size % 4
        yield bytes(data[owner : owner + owner_size]), kind, bytes(data[body : body + body_size])
        position = body + body_size + -body_size % 4


def _inflate(stream: memoryview, limit: int) -> bytes | None:
    inflater = zlib.decompressobj()
    try:
        data = inflater.decompress(stream, limit)
    except zlib.error:
        return None
    return data if inflater.eof else None


def _unzstd(stream: memoryview, limit: int) -> bytes | None:
    import zstandard

    # lld compresses a large section as several frames. Reading in pieces means that a false
    # size in the header allocates nothing.
    reader = zstandard.ZstdDecompressor().stream_reader(stream, read_across_frames=True)
    pieces = []
    try:
        while limit > 0 and (piece := reader.read(min(limit, 1 << 24))):
            pieces.append(piece)
            limit -= len(piece)
    except zstandard.ZstdError:
        return None
    return b"".join(pieces)
