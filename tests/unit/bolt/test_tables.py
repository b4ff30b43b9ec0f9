"""Unwind tables, relocations and symbols that no linker here writes, built from the ELF and LSB
specifications."""

import struct

import pytest

from profref.bolt.program.discovery import discover
from profref.bolt.program.ehframe import Frame, landing_pads, read_frames
from profref.bolt.program.names import name_symbols
from profref.bolt.program.relocations import Pointer, Relocations, read_relocations
from profref.bolt.program.x86_64 import X86
from profref.image.symbols import (
    STB_LOCAL,
    STT_FILE,
    STT_FUNC,
    STT_NOTYPE,
    STT_OBJECT,
    STT_SECTION,
    Symbol,
)
from support.bolt_tables import (
    DATA,
    NULL,
    SHT_DYNAMIC,
    SHT_INIT_ARRAY,
    SHT_RELR,
    TEXT,
    Binary,
    entry,
)

R_64, R_PC32, R_JUMP_SLOT, R_RELATIVE, R_IRELATIVE = 1, 2, 7, 8, 37


@pytest.mark.parametrize(
    ("encoding", "fields", "address"),
    [
        (0x00, struct.pack("<QQ", 0xFFFF_FFFF_8100_0000, 9), 0xFFFF_FFFF_8100_0000),
        (0x01, b"\xc0\x41\x09", 0x20C0),
        (0x02, struct.pack("<HH", 0x9000, 9), 0x9000),
        (0x03, struct.pack("<II", 0x9000_0000, 9), 0x9000_0000),
        (0x04, struct.pack("<QQ", 1 << 62, 9), 1 << 62),
        # Relative to the field, which is at 0x400 + 4 + 17 + 8.
        (0x13, struct.pack("<II", 0x9000_0000, 9), 0x9000_041D),
        (0x19, b"\x7f\x09", 0x41C),
        (0x1A, struct.pack("<hh", -0x1D, 9), 0x400),
        (0x1B, struct.pack("<ii", -0x41E, 9), 2**64 - 1),
        (0x1C, struct.pack("<qq", 0, 9), 0),
    ],
)
def test_every_pointer_encoding(encoding, fields, address):
    """An empty entry, which linkers leave where an object's table ended, is stepped over."""
    common = entry(b"\0\0\0\0\x01zR\0\x01\x78\x10\x01" + bytes([encoding]))
    frame = entry(struct.pack("<I", len(common) + 4) + fields + b"\0")
    binary = Binary().add(".eh_frame", entry(b"") + common + frame + entry(b""))
    assert read_frames(binary) == {address: Frame(9, 0)}


@pytest.mark.parametrize(("header", "base"), [(b"\xff", TEXT), (b"\x02\x00\x70", 0x7000)])
def test_landing_pads_count_from_the_function_unless_the_table_gives_a_base(header, base):
    sites = bytes([0, 5, 0, 0, 5, 5, 0x20, 1])
    binary = Binary().add(".gcc_except_table", header + b"\x9b\x33\x01\x08" + sites)
    assert list(landing_pads(binary, binary.sections[-1], 0x400, TEXT)) == [base + 0x20]


LOADER_ROWS = (
    (DATA, R_RELATIVE, 0, TEXT + 1),
    (DATA + 8, R_IRELATIVE, 0, TEXT + 2),
    (DATA + 16, R_JUMP_SLOT, 1, 0),
)
LOADED = Relocations(rebased=[TEXT + 1], slots={DATA + 8: TEXT + 2, DATA + 16: "f"})


@pytest.mark.parametrize(
    ("table", "other", "found"),
    [
        (".rela.plt", SHT_DYNAMIC, LOADED),
        (".rela.dyn", SHT_INIT_ARRAY, LOADED),
        (".rela.plt", SHT_INIT_ARRAY, Relocations()),
    ],
)
def test_a_static_binary_has_only_rela_dyn(table, other, found):
    binary = Binary().add_rows(table, *LOADER_ROWS).add(".other", b"", other)
    assert read_relocations(binary, static=True) == found


def test_static_relocations_count_only_if_asked_for():
    binary = Binary().add_rows(".rela.text", (TEXT, R_64, 1, 3), (TEXT, R_PC32, 1, 0), patches=1)
    binary.add_rows(".rela.data", (DATA, R_64, 1, -TEXT - 1), (DATA + 8, R_PC32, 1, 0), patches=2)
    assert read_relocations(binary, static=False) == Relocations()
    found = read_relocations(binary, static=True)
    assert found == Relocations(
        {DATA: 2**64 - 1}, [Pointer(TEXT, TEXT + 3)], {DATA + 8}, code_places=[TEXT, TEXT]
    )


def test_a_pointer_that_the_loader_moves_is_not_also_a_static_one():
    # A place; a bitmap of the first, third and last of the next 63 words; one of the word after.
    packed = struct.pack("<QQQ", DATA, 1 << 63 | 0b1011, 0b11)
    binary = Binary().add(".relr.dyn", packed, SHT_RELR)
    binary.add_rows(".rela.dyn", (DATA + 8 * 66, R_RELATIVE, 0, TEXT))
    binary.add_rows(".rela.data", *((DATA + 8 * n, R_64, 1, 0) for n in range(70)), patches=2)
    static = {(place - DATA) // 8 for place in read_relocations(binary, static=True).in_data}
    assert set(range(70)) - static == {0, 1, 3, 63, 64, 66}


def test_names_are_numbered_by_address_with_functions_first_and_sections_last():
    def local(name, offset, type):
        return Symbol(name, TEXT + offset, 0, type, STB_LOCAL, 1)

    symbols = [
        NULL,
        local("early", 8, STT_FUNC),
        Symbol("a.c", 0, 0, STT_FILE, STB_LOCAL, 0),
        local("", 0, STT_SECTION),
        local("twin", 0, STT_OBJECT),
        local("twin", 0, STT_FUNC),
        *(local("", offset, STT_NOTYPE) for offset in (1, 2, 3)),
        local(".Lkept", 4, STT_NOTYPE),
        local("outside", 0x101, STT_FUNC),
    ]
    assert [named.names for named in name_symbols(Binary(symbols))] == [
        ("twin/1", "twin/a.c/1"),
        ("twin/2",),
        (".text/1",),
        ("ANONYMOUS.0",),
        ("ANONYMOUS.1",),
        ("ANONYMOUS.2",),
        ("PG.Lkept/1",),
        ("early/1",),
    ]


@pytest.mark.parametrize("filler", range(4))
def test_a_fragment_belongs_to_the_next_local_function_of_its_name(filler):
    """BOLT writes one file symbol for all fragments, and each just before its parent."""
    order = [("f.cold", 0x80), ("f", 0x10), ("f.cold", 0x90), ("f", 0x20), ("f.cold", 0xA0)]
    order += [("f", 0x30)]
    local = [Symbol(name, TEXT + offset, 1, STT_FUNC, STB_LOCAL, 1) for name, offset in order]
    binary = Binary([NULL] * (1 + filler) + local)
    functions = discover(binary, X86(), name_symbols(binary), {})
    parents = {f.address - TEXT: [p.address - TEXT for p in f.parents] for f in functions}
    assert parents == {0x10: [], 0x20: [], 0x30: [], 0x80: [0x10], 0x90: [0x20], 0xA0: [0x30]}
