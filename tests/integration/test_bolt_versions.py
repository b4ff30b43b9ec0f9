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
X86_PLTS = "library.so library-gnu.so library-ibt.so"
# 15 cannot read the unwind tables of code that signs its return addresses.
WITH_PLT = {15: X86_PLTS} | dict.fromkeys([16, 19, 22], f"{X86_PLTS} library-arm.so")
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
def test_every_fall_through_of_the_code(version, binary, tmp_path):
    text = Elf(FIXTURES / binary).section(".text")
    steps = [f"F {a:x} {a + 1:x} 1\nf {a:x} {a:x} 4\n" for a in range(text.address, text.end)]
    steps.append(f"B 7f00 {text.address:x} 1 0\n")
    (tmp_path / "sweep").write_text("".join(steps))
    compare(version, binary, tmp_path / "sweep", ["--pa"], tmp_path)


@pytest.mark.parametrize(("version", "binary"), cases(WITH_PLT))
def test_every_plt_entry(version, binary, tmp_path):
    elf = Elf(FIXTURES / binary)
    plts = [section for section in elf.sections if section.executable and "plt" in section.name]
    caller = elf.section(".text").address
    calls = (f"B {caller:x} {a:x} 1 0\n" for plt in plts for a in range(plt.address, plt.end, 8))
    (tmp_path / "calls").write_text("".join(calls))
    compare(version, binary, tmp_path / "calls", ["--pa"], tmp_path)


@pytest.mark.parametrize(("version", "binary"), cases(RECORDED))
def test_recording(version, binary, tmp_path):
    support.require("perf")
    compare(version, binary, FIXTURES / f"{binary}.data", [], tmp_path)
