"""Which functions count as profiled, and which cannot be verified."""

from types import SimpleNamespace

import pytest

from profref.bolt import pipeline
from profref.bolt.options import Options
from profref.bolt.program.binary import Program
from profref.bolt.statistics import count_functions
from profref.diagnostics import Diagnostics
from profref.dialect import for_llvm
from profref.image.elf import Elf
from profref.model.fdata import Aggregate
from support.bolt import FIXTURES, convert, with_addresses


def test_x86_epilogues_are_older_than_aarch64s(tmp_path):
    # perf2bolt 19 says 1 out of 24 for these.
    records = "B 0 <after_epilogue> 1 0\nB 0 <unknown_jump> 1 0\n"
    (tmp_path / "in").write_text(with_addresses(records, "jumps"))
    assert convert("jumps.plain", tmp_path / "in", "--pa", version=19).statistics[:2] == (1, 24)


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
