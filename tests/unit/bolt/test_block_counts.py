"""Counts by basic block, and the edges that a self-call loses or invents."""

import pytest

from profref.bolt import blocks, pipeline
from profref.bolt.options import Options
from profref.diagnostics import Diagnostics
from profref.formats.bolt_yaml import read_bolt_yaml
from profref.image.bat import Original, OriginalBlock
from support import INPUTS
from support.bolt import FIXTURES, convert, with_addresses


def test_block_counts_of_every_byte_are_those_of_perf2bolts_yaml():
    options, diagnostics = Options(preaggregated=True), Diagnostics()
    program = pipeline.open_program(FIXTURES / "blocks", options, diagnostics)
    aggregate = pipeline.read_input(FIXTURES / "blocks.records", program, options).into(diagnostics)
    theirs = read_bolt_yaml(FIXTURES / "blocks.yaml")
    assert pipeline.block_profile(aggregate, program, options).counts == theirs.counts


def test_an_offset_before_every_original_block_goes_to_the_first():
    original = Original(0, 2, {4: OriginalBlock(0, 0), 9: OriginalBlock(1, 0)})
    assert [blocks._start_before(original, offset) for offset in (3, 8, 9)] == [4, 4, 9]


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
