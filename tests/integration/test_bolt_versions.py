"""Each dialect against its perf2bolt, on every fall-through edge of the fixtures."""

from pathlib import Path

import pytest

import support
from profref.bolt.statistics import parse_statistics
from profref.formats.fdata import read_fdata
from profref.image.elf import Elf
from support.bolt import FIXTURES, convert

SWEPT = {
    22: "blocks jumps.plain arm.plain bat-arm",
    19: "blocks blocks.plain jumps jumps.plain arm arm.plain library.so library-arm.so bat",
    16: "blocks library.so bat15",
    15: "library.so bat15",
}
RECORDED = {19: "walk walk-arm bat", 16: "walk walk-arm bat15", 15: "walk bat15"}


def cases(table):
    return [(version, name) for version, names in table.items() for name in names.split()]


def compare(version, binary, trace, flags, tmp_path):
    # Only under this name does it act as perf2bolt.
    tool = tmp_path / "perf2bolt"
    tool.symlink_to(Path(support.require(f"perf2bolt-{version}")).resolve())
    result = support.run(str(tool), FIXTURES / binary, "-p", trace, "-o", tmp_path / "out", *flags)
    assert result.returncode == 0, result.stderr
    ours = convert(binary, trace, *flags, version=version)
    assert ours.fdata == read_fdata(tmp_path / "out")
    assert ours.fdata.total
    assert ours.statistics == parse_statistics(result.stdout)


@pytest.mark.parametrize(("version", "binary"), cases(SWEPT))
def test_sweep(version, binary, tmp_path):
    text = Elf(FIXTURES / binary).section(".text")
    steps = [f"F {a:x} {a + 1:x} 1\nf {a:x} {a:x} 4\n" for a in range(text.address, text.end)]
    steps.append(f"B 7f00 {text.address:x} 1 0\n")
    (tmp_path / "sweep").write_text("".join(steps))
    compare(version, binary, tmp_path / "sweep", ["--pa"], tmp_path)


@pytest.mark.parametrize(("version", "binary"), cases(RECORDED))
def test_recording(version, binary, tmp_path):
    support.require("perf")
    compare(version, binary, FIXTURES / f"{binary}.data", [], tmp_path)
