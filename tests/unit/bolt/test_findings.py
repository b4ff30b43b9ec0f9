"""What a conversion reports besides its edges, and the limits of its lookups."""

from types import SimpleNamespace

import pytest

from profref.bolt import pipeline, strays
from profref.bolt.options import Options
from profref.bolt.program import jumps
from profref.bolt.program.binary import Program
from profref.bolt.program.functions import Function, Functions
from profref.bolt.program.names import name_symbols
from profref.bolt.statistics import count_functions
from profref.diagnostics import Diagnostics
from profref.dialect import for_llvm
from profref.formats.bolt_yaml import read_bolt_yaml
from profref.image.elf import Elf, Machine
from profref.image.symbols import STB_LOCAL, STT_FUNC, STT_NOTYPE, Symbol
from profref.model.fdata import Aggregate
from support import INPUTS
from support.bolt import FIXTURES, convert, with_addresses
from support.bolt_tables import NULL, TEXT, Binary


def test_the_switches_that_are_on_by_default_are_perf2bolts():
    on = {name for name in Options.__slots__ if getattr(Options(), name) is True}
    assert on == {"ignore_interrupt_lbr", "parse_mem_profile", "filter_mem_profile", "strict"}


@pytest.mark.parametrize(
    ("record", "lost"),
    [
        ("T <caller_ret> <loop> <loop> 7", 7),
        ("T <caller_ret> <loop> <entry> 7", 7),
        ("T <caller_ret> <mid_block> <entry> 7", 0),  # Its call ends no block.
        ("T <leaf_ret> <loop> <loop> 7", 0),  # The edge is counted.
        ("T <back_edge> <loop> <loop> 7", 0),  # No return.
    ],
)
def test_the_edge_that_a_return_to_the_same_function_loses_is_tallied(tmp_path, record, lost):
    (tmp_path / "in").write_text(with_addresses(record, "blocks") + "\n")
    diagnostics = Diagnostics()
    convert("blocks", tmp_path / "in", "--pa", diagnostics=diagnostics)
    tallies = diagnostics.account.tallies
    assert (tallies["lost-after-self-calls"], tallies["invented-self-calls"]) == (lost, 0)


def test_a_fall_through_to_offset_zero_is_tallied_and_is_no_entry():
    binary = INPUTS / "fuzz" / "added-block"
    options, diagnostics = Options(preaggregated=True), Diagnostics()
    program = pipeline.open_program(binary, options, diagnostics)
    aggregate = pipeline.read_input(binary.with_suffix(".preagg"), program, options).into(
        diagnostics
    )
    theirs = read_bolt_yaml(binary.with_suffix(".yaml"))
    assert pipeline.block_profile(aggregate, program, options).counts == theirs.counts
    pipeline.attribute(aggregate, program, options, diagnostics.account).into(diagnostics)
    assert diagnostics.account.tallies["invented-self-calls"] == 9


def test_a_function_holds_its_bytes_and_reaches_over_its_padding():
    function = Function(1000, 2, None, ["f"], reach=4)
    functions, addresses = Functions([function]), range(999, 1006)
    assert [a for a in addresses if functions.containing(a)] == [1000, 1001]
    assert [a for a in addresses if functions.reaching(a)] == [1000, 1001, 1002, 1003]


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


def test_islands_cut_code_at_any_byte():
    program = Program(Elf(FIXTURES / "arm"))
    program._mapping = [2, 5, 6, 7, 8, 20, 22], [False, True, False, False, True, False, True]
    program.code = lambda address, size: range(address, address + size)
    for start in range(1, 24):
        for end in range(start + 1, 25):
            found = list(program.without_islands(start, end))
            code = range(1, 5), range(6, 8), range(20, 22)
            cut = (range(max(start, part.start), min(end, part.stop)) for part in code)
            assert found == [part for part in cut if part]


def stray_warnings(places, strict=True):
    """One function has a table of three distances at 1000; the scan finds only exact referrers."""
    table = jumps.JumpTable(1000, relative=True)
    analysis = SimpleNamespace(
        strict=strict,
        program=SimpleNamespace(relocations=SimpleNamespace(distances=set(places))),
        referrers=SimpleNamespace(of=lambda addresses: ["f"] * (1000 in addresses)),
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


def test_before_22_a_bolted_function_counts_unless_it_is_a_cold_fragment():
    options = Options(dialect=for_llvm(19))
    program = pipeline.open_program(FIXTURES / "bat", options, Diagnostics())
    analysis = pipeline.analyse(Aggregate(), program, options)
    for function in program.functions:
        is_cold = ".cold" in function.name
        assert count_functions({function}, analysis).profiled == (not is_cold), function.name


@pytest.mark.parametrize(("binary", "is_doubted"), [("vmlinux", True), ("walk", False)])
def test_only_a_kernel_is_doubted_for_its_patch_tables(binary, is_doubted):
    program = Program(Elf(FIXTURES / binary))
    analysis = pipeline.analyse(Aggregate(), program, Options())
    function, real = next(iter(program.functions)), program.elf.section
    assert analysis.doubt(function) is None
    for size in 0, 8:
        table = SimpleNamespace(name="__jump_table", size=size)
        program.elf.section = lambda name, table=table: table if name == table.name else real(name)
        assert bool(analysis.doubt(function)) == (is_doubted and size > 0)


def test_data_runs_from_its_mapping_symbol_to_the_next_or_to_a_function():
    def local(name, offset, type=STT_NOTYPE):
        return Symbol(name, TEXT + offset, 0, type, STB_LOCAL, 1)

    marks = local("$d", 4), local("$x", 12), local("$d", 16)
    labels = local("early", 0), local("inside", 8), local("f", 20, STT_FUNC), local("late", 24)
    for symbols in [*marks, *labels], [*marks, *labels[1:]]:
        program = Program.__new__(Program)
        program.elf, program.functions = Binary([NULL, *symbols]), []
        program.elf.machine = Machine.AARCH64
        program.symbols = name_symbols(program.elf)
        found = [offset for offset in range(-4, 32, 4) if program.is_island(TEXT + offset)]
        assert found == [4, 8, 16]
