"""Kinds of build on which perf2bolt 19 and 22 differ by policy."""

import pytest

from profaudit import api
from profaudit.check.result import Verdict
from support import INPUTS, require, run

THREADED = """
volatile int sink;
__attribute__((noinline)) static int interpret(int x) {
  static void *const steps[] = {&&thrice, &&twice, &&once};
  goto *steps[x % 3];
thrice:
  sink += x;
twice:
  sink *= x;
once:
  if (x & 4) sink = 0;
  return sink;
}
int run(void) {
  for (int i = 0; i < 300; i++) interpret(i);
  return 0;
}
"""


def build(folder, *flags):
    (source := folder / "threaded.c").write_text(THREADED)
    common = "-O2", "-nostdlib", "-fuse-ld=lld", "-Wl,-q,-z,separate-code"
    sources = source, INPUTS / "start.c"
    run(require("clang-22"), *common, *flags, *sources, "-o", folder / "program", check=True)
    return folder / "program"


def assert_agrees(program, version, *flags):
    require("qemu-x86_64")
    require("perf")
    trace = program.with_suffix(".trace")
    run("profaudit", "record", "-o", trace, "--period", "29", "--", program, check=True)
    result = api.check(program, trace, tool=require(f"perf2bolt-{version}"), flags=flags)
    assert result.verdict is Verdict.AGREE, api.report(result)


@pytest.mark.parametrize("version", [19, 22])
def test_the_blocks_of_a_computed_goto_in_a_pie(tmp_path, version):
    program = build(tmp_path, "-fPIE", "-pie")
    assert_agrees(program, version, "--profile-format=yaml")


@pytest.mark.parametrize("version", [19, 22])
def test_local_names_in_a_bolted_binary_after_full_lto(tmp_path, version):
    program, bolted = build(tmp_path, "-static", "-flto"), tmp_path / "bolted"
    run(require("llvm-bolt-22"), program, "-o", bolted, "--enable-bat", "--lite=0", check=True)
    assert b"ld-temp.o" in bolted.read_bytes()
    assert_agrees(bolted, version)
