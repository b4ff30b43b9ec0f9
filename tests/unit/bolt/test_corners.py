"""Cases of the perf2bolt rules that the recordings do not reach."""

from types import SimpleNamespace

from profref.bolt.neighbours import START, Neighbours

from profref.bolt import blocks, pipeline
from profref.bolt.counting import BranchCounter
from profref.bolt.imputation import impute_runs
from profref.bolt.options import Options
from profref.bolt.program import jumps
from profref.bolt.program.binary import Program
from profref.bolt.program.graph import Outline, build_graph
from profref.bolt.repeats import can_run
from profref.diagnostics import Diagnostics
from profref.formats.bolt_yaml import read_bolt_yaml
from profref.image.arch import Instruction, Kind
from profref.image.elf import Elf
from profref.model.fdata import Aggregate, Run, Taken
from profref.model.layout import Layout, Segment
from profref.model.trace import BranchRecord, Sample
from support.bolt import FIXTURES, convert, with_addresses


def test_block_counts_of_every_byte_are_those_of_perf2bolts_yaml():
    options, diagnostics = Options(preaggregated=True), Diagnostics()
    program = pipeline.open_program(FIXTURES / "blocks", options, diagnostics)
    aggregate = pipeline.read_input(FIXTURES / "blocks.records", program, options).into(diagnostics)
    theirs = read_bolt_yaml(FIXTURES / "blocks.yaml")
    assert pipeline.block_profile(aggregate, program, options).counts == theirs.counts


def test_an_offset_before_every_original_block_goes_to_the_first():
    assert [blocks._start_before({4: 0, 9: 1}, offset) for offset in (3, 8, 9)] == [4, 4, 9]


def test_an_imputed_length_is_rounded_down():
    runs = {Run(1, 100, 101): Taken(1), Run(1, 100, 102): Taken(2), Run(1, 100): Taken(10)}
    imputed = impute_runs(Aggregate(runs), Program(Elf(FIXTURES / "blocks")))
    assert imputed.runs == {Run(1, 100, 101): Taken(11), Run(1, 100, 102): Taken(2)}


def test_data_at_a_functions_start_is_in_no_block():
    outline = Outline(end=12, labels=(), entries=(8,), landing_pads=(), targets={}, traps=())
    graph = build_graph([Instruction(8, 4, Kind.RETURN, None)], {8: 0}, outline)
    assert [graph.number_at(address) for address in (7, 8, 11, 12)] == [None, 0, 0, None]


def test_one_byte_of_data_may_end_a_stretch_of_code():
    program = Program(Elf(FIXTURES / "arm"))
    start = program.elf.entry
    program._mapping = [start, start + 4], [False, True]
    assert [len(code.data) for code in program.without_islands(start, start + 5)] == [4]


def test_x86_epilogues_are_older_than_aarch64s(tmp_path):
    # perf2bolt 19 says 1 out of 24 for these.
    records = "B 0 <after_epilogue> 1 0\nB 0 <unknown_jump> 1 0\n"
    (tmp_path / "in").write_text(with_addresses(records, "jumps"))
    assert convert("jumps.plain", tmp_path / "in", "--pa", version=19).statistics[:2] == (1, 24)


def test_a_tables_symbol_may_be_the_first_of_all():
    table = SimpleNamespace(symbol=SimpleNamespace(address=0x1000, size=16))
    program = SimpleNamespace(symbols=[table], symbol_before=lambda _: 0)
    assert jumps._limit(program, 0x1000) == 0x1010


def test_a_long_stretch_of_plain_code_can_run():
    program = Program(Elf(FIXTURES / "blocks"))
    program.elf = SimpleNamespace(read=lambda _, size: b"\x90" * size)
    assert can_run(program, 0x1000, 0x2000)
    assert not can_run(program, 0x1000, 0x1000 + 2**30)


def counted(*records, bias=0, **options):
    layout = Layout(("prog",), (Segment(0x1000, 0, 0x100, 0x100, True),), relocatable=False)
    sample = Sample(tuple(BranchRecord(*record) for record in records))
    counter = BranchCounter(layout, Diagnostics(), **options)
    counter.add(sample, bias)
    return counter.finish().aggregate.runs


def test_an_offset_may_carry_an_address_past_the_top():
    assert counted((2**64 - 8, 2**64 - 4), bias=-0x1010) == {Run(0x1008, 0x100C): Taken(1)}


def test_sources_in_libraries_are_told_apart_only_on_request():
    records = (0x7F00, 0x1000), (0x1008, 0x1004)
    inside = {Run(0x1008, 0x1004, 0): Taken(1)}
    assert counted(*records) == {Run(0, 0x1000): Taken(1), **inside}
    assert counted(*records, keep_outside_sources=True) == {Run(0x7F00, 0x1000): Taken(1), **inside}


def test_no_number_is_followed_by_the_start_of_the_next_sequence():
    neighbours = Neighbours()
    for sequence in (1, 2), (2,):
        neighbours.add(sequence, 1)
    assert neighbours.counts() == {(START, 1): 1, (1, 2): 1, (START, 2): 1}
