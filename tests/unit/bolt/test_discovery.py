"""Which symbols and unwind entries make functions. Expectations follow docs/perf2bolt.md."""

import struct

import pytest

from profref.bolt.program.discovery import discover, section_at
from profref.bolt.program.ehframe import Frame, landing_pads, read_frames
from profref.bolt.program.names import is_mapping_symbol, name_symbols
from profref.bolt.program.relocations import Relocations, read_relocations
from profref.bolt.program.x86_64 import X86
from profref.diagnostics import InputError
from profref.image.elf import SHF_ALLOC, SHF_EXECINSTR, SHT_RELA, Machine
from profref.image.symbols import (
    STB_GLOBAL,
    STB_LOCAL,
    STT_FILE,
    STT_FUNC,
    STT_NOTYPE,
    STT_OBJECT,
    STT_SECTION,
    Symbol,
)
from support.bolt_tables import DATA, FUNCTION, NULL, SHT_RELR, TEXT, Binary, entry

STB_WEAK, STT_TLS, SHT_NOBITS, SHN_ABS = 2, 6, 8, 0xFFF1
CODE = SHF_ALLOC | SHF_EXECINSTR


def symbol(name, offset, size=0, type=STT_FUNC, binding=STB_GLOBAL, section=1):
    return Symbol(name, TEXT + offset, size, type, binding, section)


def label(name, offset, size=0, type=STT_NOTYPE, binding=STB_LOCAL):
    return symbol(name, offset, size, type, binding)


def source_file(name):
    return Symbol(name, 0, 0, STT_FILE, STB_LOCAL, 0)


def unwind_table(*frames, common=b"\x01\0", tail=b""):
    data = entry(bytes(4) + common)
    for offset, size in frames:
        data += entry(struct.pack("<IQQ", len(data) + 4, TEXT + offset, size) + tail)
    return data


def functions_of(*symbols, frames=(), binary=None, slots=None):
    binary = binary or Binary()
    binary.symbols[:] = [NULL, *symbols]
    binary.add(".eh_frame", unwind_table(*frames))
    return {f.name: f for f in discover(binary, X86(), name_symbols(binary), slots or {})}


def extents(*symbols, **more):
    found = functions_of(*symbols, **more)
    return {name: (f.address - TEXT, f.size, f.reach) for name, f in found.items()}


@pytest.mark.parametrize("size", [0, 2])
@pytest.mark.parametrize("binding", [STB_LOCAL, STB_GLOBAL, STB_WEAK])
@pytest.mark.parametrize("type", [STT_NOTYPE, STT_OBJECT, STT_FUNC, STT_TLS])
def test_what_a_second_symbol_does(type, binding, size):
    """Only a local label extends a function with no size. Inside one that has a size, any symbol
    is an entry point, but for a sized object or global label, which makes it ill-formed."""
    is_label = (type, binding) == (STT_NOTYPE, STB_LOCAL)
    second = symbol("g", 7, size, type, binding)
    f, *others = functions_of(symbol("f", 3), second).values()
    assert (f.size, f.labels, len(others)) == ((0xFD, [TEXT + 7], 0) if is_label else (4, [], 1))

    f, *others = functions_of(symbol("f", 3, 4), second).values()
    assert (f.size, f.well_formed, len(others)) == (4, True, 1)

    (f,) = functions_of(symbol("f", 3, 9), second).values()
    sound = is_label or not size or type == STT_FUNC
    assert (f.well_formed, f.labels, f.size) == (sound, [TEXT + 7] * sound, 9)
    assert f.reach == (0xFD if sound else 9)


def test_the_first_and_last_bytes_of_a_function_may_have_labels():
    inner = label("a", 4), label(".Lb", 5), label("c", 11), symbol("d", 6, 1), label("e", 7, 1)
    f, g = functions_of(symbol("f", 3, 9), *inner, symbol("g", 12, 1)).values()
    assert (sorted(a - TEXT for a in f.labels), f.reach, g.labels) == ([4, 6, 7, 11], 9, [])


def test_aliases_make_one_function_of_the_largest_size():
    (f,) = functions_of(symbol("f", 3, 2), symbol("g", 3, 5), symbol("h", 3, 4)).values()
    assert (f.names, f.size, f.labels) == (["f", "g", "h"], 5, [])


def test_a_function_stays_in_its_section():
    binary = Binary().add(".next", bytes(9), flags=CODE, address=TEXT + 0x100)
    marks = symbol("text_end", 0x100), symbol("g", 0x100, 0, STT_NOTYPE, STB_LOCAL, 3)
    later = symbol("h", 0x103, 0, STT_NOTYPE, STB_LOCAL, 3)
    found = extents(symbol("f", 0), label("in_f", 0xFF), *marks, later, binary=binary)
    assert found == {"f": (0, 0x100, 0x100), "g/1": (0x100, 9, 9)}
    binary = Binary().add(".next", bytes(9), flags=CODE, address=TEXT + 0x100)
    assert extents(symbol("f", 0), later, binary=binary)["h/1"] == (0x103, 6, 6)


def test_symbols_that_start_no_function_do_not_hide_later_ones():
    binary = Binary().add(".zeros", bytes(9), SHT_NOBITS, CODE, TEXT - 9)
    skipped = symbol("zeros", -9, section=3), symbol("__bolt_reserved_start", 1)
    skipped += symbol("__hot_start", 2), symbol("absolute", 3, 0, STT_NOTYPE, section=SHN_ABS)
    assert extents(*skipped, symbol("f", 5, 1), binary=binary) == {"f": (5, 1, 0xFB)}


def test_a_kernels_last_function_reaches_to_the_end_of_its_section():
    top = 2**64 - 0x10
    binary = Binary().add(".top", bytes(15), flags=CODE, address=top)
    assert extents(symbol("f", top - TEXT, section=3), binary=binary)["f"][1:] == (15, 15)


@pytest.mark.parametrize("offset", [2, 3, 4, 12, 13, 14, 0x31])
@pytest.mark.parametrize("before", [[], [(0, 1)], [(0, 1), (1, 1)]])
def test_a_function_that_starts_within_an_unwind_entry_is_ill_formed(before, offset):
    """BOLT does not notice this in the last entry."""
    found = functions_of(symbol("f", offset, 1), frames=[*before, (3, 10), (0x30, 5)])
    assert found["f"].well_formed == (offset not in range(4, 13))
    assert found["f"].size == (10 if offset == 3 else 1)


def test_an_unwind_entry_is_a_function_unless_one_covers_it():
    frames = (4, 1), (7, 6), (12, 1), (13, 2), (0x200, 1), (0x23, 1)
    found = extents(symbol("f", 3, 4), frames=frames)
    unnamed = {7: (6, 6), 13: (2, 0x16), 0x23: (1, 0xDD)}
    wanted = {f"__BOLT_FDE_FUNCat{TEXT + at:x}": (at, *rest) for at, rest in unnamed.items()}
    assert found == {"f": (3, 4, 4), **wanted}


def test_a_plt_entry_has_the_first_name_of_what_its_slot_holds():
    binary = Binary().add(".iplt", b"", flags=CODE, address=0x300)
    binary.add(".plt", bytes.fromhex("ff25fa0f0000").ljust(16, b"\x90") * 5, 1, CODE, 0x400)
    slots = {0x1410: "alias", 0x1420: TEXT, 0x1430: "imported", 0x1440: TEXT + 1}
    section = symbol("", 0x400 - TEXT, 0, STT_SECTION, STB_LOCAL, 4)
    symbols = symbol("f", 0, 4), symbol("alias", 0, 4), section
    binary.symbols[:] = [NULL, *symbols]
    found = discover(binary, X86(), name_symbols(binary), slots)
    assert [(f.names, f.address, f.size, f.is_stub, f.is_plt_entry) for f in found] == [
        (["__BOLT_PSEUDO_.plt"], 0x400, 16, True, False),
        (["f@PLT"], 0x410, 16, True, True),
        (["f@PLT"], 0x420, 16, True, True),
        (["imported@PLT"], 0x430, 32, True, True),
        (["f", "alias"], TEXT, 4, False, False),
    ]


@pytest.mark.parametrize(
    ("table", "parent"),
    [
        ("a.c f F b.c f.cold", 2),
        ("a.c F f b.c f.cold", 1),
        ("a.c f.cold b.c f F", 4),
        ("a.c f b.c F f f.cold", 4),
        ("a.c f b.c f.cold g f c.c f", 5),
        ("a.c f F F.cold", 2),
        ("a.c f f.cold g f", 1),
        ("a.c f f.cold f.warm f", 4),
        ("a.c f f f.cold", 1),
        ("f g f.cold f", 3),
        ("a.c f b.c f c.c f.cold", 1),
    ],
)
def test_which_namesake_a_fragment_belongs_to(table, parent):
    """In the symbol table's order, and at those offsets. A capital stands for a global symbol."""
    symbols = [
        source_file(name)
        if name.endswith(".c")
        else symbol(name.lower(), at, 1, STT_FUNC, STB_GLOBAL if name[0] == "F" else STB_LOCAL)
        for at, name in enumerate(table.split())
    ]
    (cold,) = (f for name, f in functions_of(*symbols).items() if ".cold" in name)
    assert [(f.address - TEXT, cold in f.fragments) for f in cold.parents] == [(parent, True)]


def test_aliases_make_no_function_its_own_parent_or_a_parent_twice():
    aliased = symbol("f", 0, 1), symbol("f.cold", 0, 1)
    found = functions_of(*aliased, symbol("f.cold.1", 1, 1), symbol("f.warm", 1, 1))
    assert (found["f"].parents, found["f.cold.1"].parents) == ([], [found["f"]])


def test_the_section_at_an_address():
    binary = Binary().add(".tbss", bytes(0x1010), SHT_NOBITS, address=DATA - 8)
    binary.add(".comment", bytes(9), flags=0, address=0)
    places = 1, DATA - 9, DATA - 8, DATA, DATA + 0xFFF, DATA + 0x1007, DATA + 0x1008
    found = [section and section.name for section in (section_at(binary, at) for at in places)]
    assert found == [None, None, ".tbss", ".data", ".data", ".tbss", None]


@pytest.mark.parametrize(
    ("candidate", "kept"),
    [
        (symbol("s", -1), False),
        (symbol("s", 0, 0x100), True),
        (symbol("s", 1, 0x100), False),
        (symbol("s", 0xFD, 3), True),
        (symbol("s", 0xFD, 4), False),
        (symbol("s", 0x100), True),
        (symbol("s", 0, section=3), False),
        (symbol("s", 0, section=0), False),
        *((symbol("s", 0, 0, type, section=0), True) for type in (STT_NOTYPE, STT_OBJECT, STT_TLS)),
        (symbol("s", 0, 0, STT_OBJECT, section=4), True),
        (symbol("s", 0, 0, STT_OBJECT, section=SHN_ABS), True),
        (symbol("s", -TEXT, 0, STT_OBJECT, section=SHN_ABS), False),
        (symbol("s", 1 - TEXT, 0, STT_OBJECT, section=SHN_ABS), True),
    ],
)
def test_a_symbol_is_in_memory_if_it_fits_its_section_or_is_absolute(candidate, kept):
    binary = Binary([NULL, candidate]).add(".comment", bytes(9), flags=0, address=TEXT)
    assert [named.symbol for named in name_symbols(binary)] == [candidate] * kept


def test_only_a_local_function_is_named_after_its_file():
    types = STT_TLS, STT_SECTION, STT_OBJECT, STT_NOTYPE, STT_FUNC
    same = [label(f"s{type}", 0, 0, type) for type in types]
    others = label("", 1, 0, STT_TLS), label("", 2, 0, STT_OBJECT), symbol("w", 3, binding=STB_WEAK)
    found = name_symbols(Binary([NULL, source_file("a.c"), *same, *others]))
    assert [" ".join(named.names) for named in found] == [
        *("s2/1 s2/a.c/1", "s6/1", "s1/1", "s0/1", "s3/1"),
        *("ANONYMOUS.0", "ANONYMOUS.1", "w"),
    ]


def test_mapping_symbols_are_bare_labels_of_aarch64():
    binary = Binary()
    candidates = label("$x", 0), label("$d.1", 0), label("$xy", 0), label("$d", 0, 4)
    candidates += (label("$x.cold", 0, 0, STT_FUNC),)
    assert not any(is_mapping_symbol(binary, candidate) for candidate in candidates)
    binary.machine = Machine.AARCH64
    assert [c.name for c in candidates if is_mapping_symbol(binary, c)] == ["$x", "$d.1"]


TABLE = struct.pack("<BI", 4, 0x7777)


@pytest.mark.parametrize(
    ("common", "tail", "table"),
    [
        (b"\x01\0", TABLE, 0),
        (b"\x01z\0\x01\x78\x10\0", TABLE, 0),
        (b"\x01zL\0\x01\x78\x90\x01\x03", TABLE, 0x7777),
        (b"\x03zL\0\x01\x78\x90\x01\x01\x03", TABLE, 0x7777),
        (b"\x01zL\0\x01\x78\x10\x01\x03", b"\0", 0),
        (b"\x01zL\0\x01\x78\x10\x01\xff", TABLE, 0),
        (b"\x01zPSLR\0\x01\x78\x10\x05\x02\xaa\xbb\x03\0", TABLE, 0x7777),
    ],
)
@pytest.mark.parametrize("stray", range(4))
def test_the_common_entry_says_whether_there_is_an_exception_table(common, tail, table, stray):
    """From version 3 on, the return register is a LEB128. Bytes too few for a length are left."""
    data = unwind_table((0, 9), common=common, tail=tail) + b"\x01" * stray
    assert read_frames(Binary().add(".eh_frame", data)) == {TEXT: Frame(9, table)}


def test_the_first_unwind_entry_that_is_not_empty_counts():
    data = unwind_table((0, 0), (0, 5), (0, 9))
    assert read_frames(Binary().add(".eh_frame", data)) == {TEXT: Frame(5, 0)}


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (unwind_table() + b"\x01\0\0\0", "eh_frame"),
        (entry(struct.pack("<I", 1)), "refers to no CIE"),
        *(
            (unwind_table((0, 9), common=b"\x01zR\0\x01\x78\x10\x01" + bytes([form])), "encoding")
            for form in (5, 6, 7)
        ),
    ],
)
def test_a_damaged_unwind_table_is_refused(data, message):
    with pytest.raises(InputError, match=message):
        read_frames(Binary().add(".eh_frame", data))


def test_a_call_site_table_is_read_from_its_address_to_its_end():
    """The last site runs past the stated size, and is the last that is read."""
    sites = bytes([0, 1, 0x21, 0, 1, 1, 0x43, 0, 2, 1, 0x65, 0])
    for size in 5, 8:
        data = bytes(7) + bytes([0xFF, 0xFF, 1, size]) + sites
        binary = Binary().add(".gcc_except_table", data, address=3)
        assert list(landing_pads(binary, binary.sections[-1], 10, 0x1003)) == [0x1024, 0x1046]


@pytest.mark.parametrize(
    ("machine", "pointers", "distances"),
    [(Machine.X86_64, {1, 10, 11}, {2, 4, 24}), (Machine.AARCH64, {*range(257, 278)}, set())],
)
def test_relocation_types_are_those_of_the_abi(machine, pointers, distances):
    """A relocation's place here is its type. Those against data or no symbol come first."""
    binary = Binary([NULL, FUNCTION, Symbol("d", DATA, 1, STT_OBJECT, STB_GLOBAL, 2)])
    binary.machine = machine
    rows = [(999 + n, min(pointers), n, 0) for n in (0, 2, 3, 4)]
    rows += [(kind, kind, 1, 0) for kind in range(300)]
    found = read_relocations(binary.add_rows(".rela.data", *rows, patches=2), static=True)
    assert found == Relocations(dict.fromkeys(pointers, TEXT), distances=distances)

    relative, indirect = (8, 37) if machine is Machine.X86_64 else (1027, 1032)
    binary.add_rows(".rela.dyn", *((kind, kind, 0, kind + 1) for kind in range(1100)))
    found = read_relocations(binary, static=True)
    assert (found.rebased, found.slots) == ([relative + 1], {indirect: indirect + 1})
    assert set(found.in_data) == (set() if machine is Machine.X86_64 else pointers)


def test_relocations_of_other_sections_are_left_out():
    binary = Binary().add(".eh_frame", b"").add(".debug_info", b"", flags=0)
    for patched in 3, 4, 9, 99:
        binary.add_rows(".rela.other", (DATA, 1, 1, 0), patches=patched)
    assert read_relocations(binary, static=True) == Relocations()


@pytest.mark.parametrize("stray", range(8))
def test_packed_places_need_not_be_round(stray):
    first = DATA + 8 * 7
    packed = struct.pack("<QQQQ", first, 0b11111, 0b101, DATA + 2) + b"\0" * stray
    binary = Binary().add(".relr.dyn", packed, SHT_RELR)
    binary.add(".not_packed", struct.pack("<Q", DATA), SHT_RELR + 1)
    places = {DATA + 2, *range(DATA, DATA + 8 * 140, 8)}
    binary.add_rows(".rela.data", *((place, 1, 1, 0) for place in places), patches=2)
    moved = places - read_relocations(binary, static=True).in_data.keys()
    assert moved == {DATA + 2, *(first + 8 * n for n in (0, 1, 2, 3, 4, 65))}


@pytest.mark.parametrize("size", [1, 23, 25, 32])
def test_a_cut_relocation_table_is_refused(size):
    with pytest.raises(InputError, match="is damaged"):
        read_relocations(Binary().add(".rela.dyn", bytes(size), SHT_RELA), static=False)


@pytest.mark.parametrize(("flag", "file"), [({}, "ld-temp.o"), ({"lto_file_symbol": False}, "a.c")])
def test_older_versions_pass_over_the_file_symbol_of_lto(flag, file):
    local = symbol("f", 0, binding=STB_LOCAL)
    files = map(source_file, ("z.c", "a.c", "ld-temp.o"))
    (named,) = name_symbols(Binary([NULL, *files, local]), **flag)
    assert named.names == ("f/1", f"f/{file}/1")


@pytest.mark.parametrize("ifunc_entries", [True, False])
def test_older_versions_have_no_entries_for_ifuncs(ifunc_entries):
    binary, jump = Binary(), bytes.fromhex("ff25fa0f0000").ljust(16, b"\x90")
    binary.add(".plt", jump * 2, 1, CODE, 0x400).add(".iplt", jump, 1, CODE, 0x500)
    slots = {0x1400: "imported", 0x1410: TEXT, 0x1500: "other"}
    found = discover(binary, X86(), name_symbols(binary), slots, ifunc_entries)
    ifuncs = ["f@PLT", "other@PLT"] * ifunc_entries
    assert [function.name for function in found] == ["imported@PLT", *ifuncs, "f"]
