"""Addresses that DWARF describes twice, because the linker folded or discarded code."""

import pytest

from profaudit import api
from profaudit.results.check import Verdict
from profref.image.elf import Elf
from support import INPUTS, build, require, run
from support.causes import ids

HEAD = "extern volatile int sink;\n#define APART __attribute__((noinline))\n"
MAIN = """
volatile int sink;
void one(int), two(int), three(int);
int run(void) {
  for (int i = 0; i < 100; i++) one(i), two(i), three(i);
  return 0;
}
"""
INLINING_TWINS = """
static int scaled(int x) { return x * 5 + sink; }
APART void one(int x) { for (int i = 0; i < (x & 7); i++) sink = i, sink = scaled(i); }
APART void two(int x) { for (int i = 0; i < (x & 7); i++) sink = i, sink = i * 5 + sink; }
APART void three(int x) { sink = x; }
"""
LOOP = "APART void {}(int x) {{ while (x-- & 3) sink += {}; }}\n"
ALL_THREE = LOOP.format("one", 1) + LOOP.format("two", 2) + LOOP.format("three", 3)
LONG_UNUSED = 'void unused(void) { __asm__ volatile(".fill 9000, 1, 0x90"); }'


def check(folder, units, *flags):
    sources = [folder / f"{number}.c" for number in range(len(units))]
    for path, text in zip(sources, units, strict=True):
        path.write_text(HEAD + text)
    program, trace = folder / "program", folder / "trace"
    common = ["-Os", "-g", "-nostdlib", "-ffunction-sections", "-fno-optimize-sibling-calls"]
    build("clang-22", *common, *flags, *sources, INPUTS / "start.c", "-o", program)
    require("qemu-x86_64")
    run("profaudit", "record", "-o", trace, "--period", "29", "--", program, check=True)
    return api.check(program, trace, tool=require("llvm-profgen-22"), final_only=True)


def address_of(folder, name):
    return Elf(folder / "program").symbol_table.named(name)[0].address


def test_folded_functions_that_differ_in_what_they_inlined(tmp_path):
    result = check(tmp_path, [INLINING_TWINS, MAIN], "-static", "-fuse-ld=gold", "-Wl,--icf=all")
    assert len({address_of(tmp_path, name) for name in ("one", "two")}) == 1
    assert result.verdict is Verdict.AGREE, api.report(result)


def test_folded_code_that_directly_follows_the_later_units_own(tmp_path):
    placed_first = '__attribute__((section(".text.hot.two")))\n' + LOOP.format("two", 2)
    units = [LOOP.format("one", 1), placed_first + LOOP.format("three", 1), MAIN]
    flags = "-static", "-fno-asynchronous-unwind-tables", "-fuse-ld=gold", "-Wl,--icf=all"
    result = check(tmp_path, units, *flags)
    assert len({address_of(tmp_path, name) for name in ("one", "three")}) == 1
    assert result.verdict is Verdict.AGREE, api.report(result)


@pytest.mark.parametrize("linker", ["bfd", "lld"])
def test_a_discarded_function_that_covers_other_units(tmp_path, linker):
    flags = "-fPIE", "-pie", f"-fuse-ld={linker}", "-Wl,--gc-sections,--no-dynamic-linker"
    result = check(tmp_path, [MAIN, ALL_THREE + LONG_UNUSED], *flags)
    assert (result.verdict, ids(result)) == (Verdict.KNOWN_DIVERGENCE, ["discarded-lines"])
