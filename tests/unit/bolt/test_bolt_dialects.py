"""Each perf2bolt field of `Dialect` tells two versions apart.

tests/integration/test_bolt_versions.py holds the same behaviours against the real tools.
"""

import pytest

from profref.diagnostics import Diagnostics, InputError
from profref.image.elf import Elf
from support.bolt import FIXTURES, convert, with_addresses


@pytest.fixture
def records(tmp_path):
    def convert_records(binary, text, version):
        (tmp_path / "in").write_text(with_addresses(text, binary) + "\n")
        return convert(binary, tmp_path / "in", "--pa", version=version)

    return convert_records


@pytest.mark.parametrize(
    ("binary", "record", "edge", "has_it", "lacks_it"),
    [
        ("blocks", "B <leaf_ret> <diamond> 1 0", "leaf+0x1 -> diamond+0x0", 16, 19),
        ("blocks.plain", "F <labelled> <local_label> 1", "labelled+0x0 -> labelled+0x2", 22, 19),
    ],
    ids=["returns_are_edges", "entry_points_in_any_binary"],
)
def test_edges(records, binary, record, edge, has_it, lacks_it):
    assert list(map(str, records(binary, record, has_it).fdata.branches)) == [edge]
    assert not records(binary, record, lacks_it).fdata.branches


def test_trace_records(records):
    assert records("blocks", "T <choice> <else> <else> 3", 22).fdata.total == 3
    with pytest.raises(InputError, match=":1: this perf2bolt is too old for 'T'"):
        records("blocks", "T <choice> <else> <else> 3", 19)


def test_unknown_ends_are_zero(records):
    for version, address in (22, 0), (19, 0x7F00):
        (edge,) = records("blocks", "B <call> 7f00 1 0", version).fdata.branches
        assert edge.target == ("", address)


def test_fall_throughs_in_any_graph(records):
    # `test` and `je` take two bytes each.
    start = int(with_addresses("<unknown_jump>", "jumps"), 16)
    record = f"F {start:x} {start + 4:x} 3"
    assert records("jumps.plain", record, 22).fdata.total == 3
    assert records("jumps.plain", record, 19).fdata.total == 0


def test_returns_mark_call_continuations(tmp_path):
    text = with_addresses("<entry> 0x<entry>/0x<entry>/P 0x<leaf_ret>/0x<entry>/P\n", "blocks")
    (tmp_path / "trace").write_text(text.replace("/P", "/P/-/-/0"))
    newer, older = (convert("blocks", tmp_path / "trace", version=v).fdata for v in (22, 19))
    extra = newer.branches.keys() - older.branches.keys()
    assert list(map(str, extra)) == ["caller+0xa -> caller+0xf"]


def test_aarch64_epilogues(records):
    assert records("arm.plain", "B 0 <after_epilogue> 1 0", 22).statistics.profiled == 1
    assert records("arm.plain", "B 0 <after_epilogue> 1 0", 19).statistics.profiled == 0


def test_statistics_decode_bolted_code(tmp_path):
    # The code that BOLT moved away from has lost its mapping symbol, so it decodes as data.
    (tmp_path / "in").write_text("B 0 201000 1 0\n")
    assert convert("bat-arm", tmp_path / "in", "--pa", version=22).statistics.profiled == 0
    assert convert("bat-arm", tmp_path / "in", "--pa", version=19).statistics.profiled == 1


def test_skylake_only_on_x86(tmp_path):
    # A sample of 32 calls from unknown code to the start of the new `leaf`.
    (leaf,) = Elf(FIXTURES / "bat-arm").symbol_table.named("leaf")
    (tmp_path / "trace").write_text(f" {leaf.address:x}" + f" 0x1/{leaf.address:#x}/P/-/-/0" * 32)
    assert convert("bat-arm", tmp_path / "trace", version=22).fdata.total == 32
    assert convert("bat-arm", tmp_path / "trace", version=19).fdata.total == 30


def test_prints_statistics():
    assert convert("walk", "walk.data", version=19).statistics.functions == 4
    assert convert("walk", "walk.data", version=16).statistics is None


@pytest.mark.parametrize(("version", "codes"), [(19, ["old-bat"]), (16, [])])
def test_delta_encoded_bat(version, codes):
    diagnostics = Diagnostics()
    convert("bat15", "bat15.data", version=version, diagnostics=diagnostics)
    assert [notice.code for notice in diagnostics.warnings] == codes
