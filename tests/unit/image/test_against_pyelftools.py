"""Our readers of ELF and DWARF, against an independent one."""

from itertools import pairwise

import pytest
from elftools.elf.elffile import ELFFile

from profref.image.elf import Elf
from support.elf_fixtures import FIXTURES, open_image

NAMES = ["dwarf2", "dwarf3", "dwarf4", "dwarf5", "zlib", "gcc", "gcc-dwarf2", "lto", "aarch64"]


@pytest.fixture(params=NAMES)
def path(request):
    return FIXTURES / request.param


@pytest.fixture
def theirs(path):
    with path.open("rb") as file:
        yield ELFFile(file)


def test_sections_and_symbols(path, theirs):
    ours = Elf(path)
    assert [(s.name, s.address, bytes(ours.contents(s))) for s in ours.sections if s.has_bytes] == [
        (s.name, s["sh_addr"], s.data())
        for s in theirs.iter_sections()
        if s["sh_type"] not in ("SHT_NULL", "SHT_NOBITS")
    ]
    assert [(s.name, s.address, s.size) for s in ours.symbols] == [
        (s.name, s["st_value"], s["st_size"])
        for s in theirs.get_section_by_name(".symtab").iter_symbols()
    ]


def test_entries_with_code(path, theirs):
    tags = ("DW_TAG_subprogram", "DW_TAG_inlined_subroutine")
    expected = [
        entry.offset
        for unit in theirs.get_dwarf_info().iter_CUs()
        for entry in unit.iter_DIEs()
        if entry.tag in tags and {"DW_AT_low_pc", "DW_AT_ranges"} & set(entry.attributes)
    ]
    units = [module.unit for module in open_image(path).debug.modules]
    assert [u.offset + position for u in units for position, _, _ in u.code_entries()] == expected
    assert len(expected) > 8


def test_line_rows_in_any_order(path, theirs):
    dwarf, expected = theirs.get_dwarf_info(), {}
    for unit in dwarf.iter_CUs():
        program = dwarf.line_program_for_CU(unit)
        rows = [entry.state for entry in program.get_entries() if entry.state]
        for row, following in pairwise(rows):
            if not row.end_sequence and row.address < following.address:
                file = program["file_entry"][row.file - (program["version"] < 5)].name.decode()
                expected[row.address] = expected[following.address - 1] = file, row.line
    image = open_image(path)
    for address in sorted(expected, key=lambda address: address * 7919 % 101):
        file, line = image.source_at(address)
        assert (file.rpartition("/")[2], line) == (
            expected[address][0].rpartition("/")[2],
            expected[address][1],
        )
    assert len(expected) > 50
