"""Where a jump table ends, and which pointers are in none."""

from types import SimpleNamespace

import pytest

from profref.bolt import strays
from profref.bolt.program import jumps
from profref.bolt.program.functions import Function
from profref.diagnostics import Diagnostics


def test_a_tables_symbol_may_be_the_first_of_all():
    table = SimpleNamespace(symbol=SimpleNamespace(address=0x1000, size=16))
    program = SimpleNamespace(symbols=[table], symbol_before=lambda _: 0)
    assert jumps._limit(program, 0x1000) == 0x1010


@pytest.mark.parametrize(("size", "count"), [(7, 0), (8, 1), (15, 1), (16, 2), (17, 2), (24, 3)])
def test_a_table_has_the_entries_that_fit_in_its_largest_symbol(size, count):
    function = Function(0x100, 9, None, ["f"])
    places = (0x1000, 99), (0x1003, 0), (0x1003, size), (0x1003, 1)
    program = SimpleNamespace(
        symbols=[SimpleNamespace(symbol=SimpleNamespace(address=a, size=s)) for a, s in places],
        symbol_before=lambda _: 3,
        relocations=SimpleNamespace(in_data={}),
        has_relocations=False,
        elf=SimpleNamespace(read=lambda *_: b"\0\1"),
    )
    table = jumps.JumpTable(0x1003, relative=False)
    assert list(jumps.entries(program, function, table)) == [0x100] * count


def stray_warnings(places, strict=True):
    """One function has a table of three distances at 1000; the scan finds only exact referrers."""
    table = jumps.JumpTable(1000, relative=True)
    analysis = SimpleNamespace(
        strict=strict,
        program=SimpleNamespace(
            relocations=SimpleNamespace(distances=set(places)),
            referrers=lambda addresses: ["f"] * (1000 in addresses),
        ),
        jumps=lambda _: SimpleNamespace(tables={table}),
        table_entries=lambda *_: [1, 2, 3],
    )
    diagnostics = Diagnostics()
    strays.warn_of_strays(analysis, diagnostics)
    return [int(notice.text.split()[6], 16) for notice in diagnostics.warnings]


def test_the_first_relative_pointer_outside_a_table_is_named():
    assert stray_warnings([]) == stray_warnings([1000]) == stray_warnings([1000, 1004, 1008]) == []
    assert stray_warnings([996, 1000, 1012]) == [996]
    assert stray_warnings([1000, 1012, 1016]) == [1012]
    assert stray_warnings([996], strict=False) == []
    assert [stray_warnings(range(4, 4 + n)) for n in (63, 64, 65, 66)] == [[4], [4], [], []]
