"""Kinds of build on which perf2bolt 19 and 22 differ by policy."""

import pytest

import support
from profaudit import api
from profaudit.results.check import Verdict
from support import INPUTS, require, run
from support.causes import ids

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


# `forward` has a jump that BOLT does not understand, and `entered` has a second entry point.
NOT_SIMPLE = r"""
volatile int sink;
__attribute__((noinline)) void entered(int x) {
  if (x & 2) sink = x;
  __asm__ volatile(".globl inner\ninner: nop");
}
void (*volatile hook)(int) = entered;
__attribute__((noinline)) void forward(int x) { if (x & 1) hook(x); else sink = 0; }
int run(void) {
  for (int i = 0; i < 300; i++) forward(i);
  return 0;
}
"""
WEAK_CALL = """
volatile int sink;
void absent(void) __attribute__((weak));
int run(void) {
  for (int i = 0; i < 300; i++) {
    if (i & 1) sink = i;
    if (sink < 0) absent();
  }
  return 0;
}
"""


def build(folder, *flags, text=THREADED):
    (source := folder / "program.c").write_text(text)
    common = "-O2", "-nostdlib", "-fuse-ld=lld", "-Wl,-q,-z,separate-code"
    sources = source, INPUTS / "start.c"
    support.build("clang-22", *common, *flags, *sources, "-o", folder / "program")
    return folder / "program"


def assert_agrees(program, version, *flags, but_for=()):
    require("qemu-x86_64")
    require("qemu-aarch64")
    trace = program.with_suffix(".trace")
    run("profaudit", "record", "-o", trace, "--period", "29", "--", program, check=True)
    result = api.check(program, trace, tool=require(f"perf2bolt-{version}"), flags=flags)
    verdict = Verdict.KNOWN_DIVERGENCE if but_for else Verdict.AGREE
    assert (result.verdict, ids(result)) == (verdict, list(but_for)), api.report(result)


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


@pytest.mark.parametrize("version", [19, 22])
@pytest.mark.parametrize("skipped", [[], ["--skip-funcs=entered"]])
def test_the_yaml_and_statistics_of_a_bolted_binary(tmp_path, version, skipped):
    program, bolted = build(tmp_path, "-static", text=NOT_SIMPLE), tmp_path / "bolted"
    flags = "--enable-bat", "--lite=0", *skipped
    run(require("llvm-bolt-22"), program, "-o", bolted, *flags, check=True)
    bugs = ["skip-funcs-bat"] if skipped and version == 19 else []
    assert_agrees(bolted, version, "--profile-format=yaml", but_for=bugs)


@pytest.mark.parametrize("version", [19, 22])
def test_an_aarch64_call_of_an_undefined_weak_function(tmp_path, version):
    program = build(tmp_path, "--target=aarch64-linux-gnu", "-static", text=WEAK_CALL)
    assert_agrees(program, version)
