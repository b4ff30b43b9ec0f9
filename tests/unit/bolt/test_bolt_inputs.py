"""YAML profiles, damaged notes and tables, and the account of samples."""

import pytest

from profref.bolt import pipeline
from profref.bolt.options import Options
from profref.bolt.statistics import parse_statistics, statistics_line
from profref.diagnostics import Diagnostics, Drop, InputError, ProfrefError, UnsupportedError
from profref.fast import bolt as fast
from profref.fast import referrers
from profref.formats.bolt_yaml import read_bolt_yaml
from profref.image.bat import SECTION
from profref.image.elf import Elf
from profref.model.fdata import Aggregate, Arrival, Run, Statistics, Taken
from profref.model.trace import BranchRecord, Sample
from support.bolt import FIXTURES, convert, convert_events, with_addresses


@pytest.mark.parametrize(
    ("binary", "trace"),
    [("walk", "mispredicted.data"), ("bat-skip", "bat-skip.data"), ("walk-arm", "walk-arm.data")],
)
def test_block_counts_are_those_of_perf2bolts_yaml(binary, trace):
    options, diagnostics = Options(), Diagnostics()
    program = pipeline.open_program(FIXTURES / binary, options, diagnostics)
    aggregate = pipeline.read_input(FIXTURES / trace, program, options).into(diagnostics)
    theirs = read_bolt_yaml(FIXTURES / f"{binary}.yaml")
    assert {key.kind for key in theirs.counts} == {"exec", "entry", "succ", "call"}
    assert pipeline.block_profile(aggregate, program, options) == theirs
    with pytest.raises(UnsupportedError, match="depth-first"):
        pipeline.block_profile(aggregate, program, options, depth_first=True)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("functions:", "other:", "'functions' is missing"),
        ("cnt: ", "cnt: x", "not a BOLT profile"),
        ("[ lbr ]", "[ lbr", "bad YAML"),
        ("[ lbr ]", "[" * 10**5, "nesting"),
        ("profile-version: 1", "profile-version: 2", "version 2"),
    ],
    ids=["key", "number", "syntax", "nesting", "version"],
)
def test_bad_yaml_is_refused(tmp_path, old, new, message):
    (tmp_path / "bad").write_text((FIXTURES / "walk.yaml").read_text().replace(old, new))
    with pytest.raises(ProfrefError, match=message):
        read_bolt_yaml(tmp_path / "bad")


def changed(tmp_path, binary, section, offset, value):
    data = bytearray((FIXTURES / binary).read_bytes())
    data[Elf(FIXTURES / binary).section(section).offset + offset] = value
    (tmp_path / binary).write_bytes(data)
    return tmp_path / binary


def test_a_note_in_neither_layout_is_refused_by_name(tmp_path):
    # After the 20 bytes of the note's header comes the number of hot fragments.
    with pytest.raises(UnsupportedError, match="neither the layout"):
        convert(changed(tmp_path, "bat", SECTION, 20, 100), "bat.data")
    with pytest.raises(InputError, match="not a note of BOLT's"):
        convert(changed(tmp_path, "bat", SECTION, 12, 0), "bat.data")


@pytest.mark.parametrize(
    ("binary", "section"),
    [("bat", SECTION), ("blocks", ".eh_frame"), ("blocks", ".gcc_except_table")],
)
def test_a_damaged_table_gives_a_profile_or_an_error(tmp_path, binary, section):
    elf, refused = Elf(FIXTURES / binary), 0
    (tmp_path / "in").write_text("".join(f"B 0 {s.address:x} 1 0\n" for s in elf.symbols))
    for offset in range(min(elf.section(section).size, 60)):
        try:
            convert(changed(tmp_path, binary, section, offset, 0xF7), tmp_path / "in", "--pa")
        except ProfrefError:
            refused += 1
    assert refused


def test_every_sample_is_accounted_for():
    leaf = int(with_addresses("<leaf>", "blocks"), 16)
    inside, outside = (BranchRecord(1, leaf),), (BranchRecord(1, 2),)
    samples = [Sample(inside, weight=3), Sample(outside, ip=leaf), Sample(ip=leaf, weight=2)]
    diagnostics = Diagnostics()
    events = [*samples, Sample(inside, weight=10)]
    conversion = convert_events("blocks", events, "--max-samples=10", diagnostics=diagnostics)
    assert (diagnostics.account.read, diagnostics.account.used) == (16, 7)
    assert diagnostics.account.dropped == {
        Drop.OUTSIDE_BINARY: 1,
        Drop.NO_BRANCHES: 2,
        Drop.BEYOND_MAX_SAMPLES: 6,
    }
    assert conversion.fdata.total == 7


@pytest.mark.parametrize(
    ("source", "target", "impossible"),
    [
        ("<back_edge>", "<no_call>", 0),  # Only a conditional branch lies between.
        ("<back_edge>", "<loop>", 2),  # Calls lie between.
        ("<choice>", "<else>", 2),  # Forwards.
        ("<call>", "1", 2),  # Into other code.
    ],
)
def test_a_repeat_is_impossible_only_if_it_cannot_fall_through(source, target, impossible):
    record = BranchRecord(*(int(with_addresses(end, "blocks"), 16) for end in (source, target)))
    diagnostics = Diagnostics()
    convert_events("blocks", [Sample((record, record), weight=2)], diagnostics=diagnostics)
    assert diagnostics.account.tallies["impossible-repeats"] == impossible


@pytest.mark.parametrize(
    ("symbol", "offset", "named", "unverified"),
    [
        ("two_entries", 15, ["two_entries/1+0xf"], []),
        ("two_entries", 16, [], ["_start"]),
        ("variable", 4, ["variable/1+0x4"], ["_start"]),  # It has no size.
    ],
)
def test_a_load_outside_a_sized_symbol_is_not_verified(symbol, offset, named, unverified):
    program = pipeline.open_program(FIXTURES / "jumps.plain", Options(), Diagnostics())
    (data,) = program.elf.symbol_table.named(symbol)
    loads = {(program.elf.entry, data.address + offset): 1}
    conversion = pipeline.attribute(Aggregate(loads=loads), program, Options()).value
    assert [str(edge.target) for edge in conversion.fdata.loads] == named
    assert list(conversion.unverified) == unverified


def test_the_statistics_line_reads_back():
    line = statistics_line(Statistics(1, 3))
    assert "1 out of 3 functions in the binary (33.3%) have" in line
    more = "\nBOLT-INFO: 2 functions with profile could not be optimized"
    assert parse_statistics(line + more) == Statistics(1, 3, 2)
    assert parse_statistics("nothing") is None


@pytest.mark.parametrize("binary", ["blocks", "jumps", "jumps.plain", "arm", "broken", "shapes"])
def test_scanning_for_references_equals_decoding_everything(monkeypatch, binary):
    def edges(stages):
        program = stages.open_program(FIXTURES / binary, Options(), Diagnostics())
        addresses = [a for f in program.functions for a in range(f.address, f.address + f.reach)]
        runs = {Run(Arrival.FROM_INSIDE, a, a + 1): Taken(1) for a in addresses}
        runs |= {Run(0, address): Taken(1) for address in addresses}
        return pipeline.attribute(Aggregate(runs), program, Options()).value

    plain = edges(pipeline)
    monkeypatch.setattr(referrers, "WORTH_SCANNING", 0)
    assert edges(fast) == plain
    assert plain.fdata.total
