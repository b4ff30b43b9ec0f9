"""Freshly built C++, with its libraries, against llvm-profgen 22's listing."""

import pytest

from support import build, require, run
from support.elf_fixtures import open_image, our_listing, without_spelling

HEADER = """
#include <algorithm>
#include <vector>
inline __attribute__((noinline)) int in_both(int n) {
  std::vector<int> v;
  for (int i = 0; i < n; i++) v.push_back(i * 7 % n);
  return *std::max_element(v.begin(), v.end());
}
static __attribute__((noinline)) int local(int n) {
  auto twice = [n](int k) __attribute__((noinline)) { return in_both(n + k) * 2; };
  return twice(n) + twice(1);
}
"""
MAINS = [
    "int other(int n) { return local(n); }",
    "int other(int); int main(int n, char **) { return local(n) + other(n); }",
]


@pytest.mark.parametrize(
    ("compiler", "flags"),
    [
        ("g++", []),
        ("clang++-22", ["-fdebug-info-for-profiling", "-fuse-ld=lld", "-flto"]),
        ("clang++-22", ["-fpseudo-probe-for-profiling", "-static-libstdc++"]),
    ],
)
def test_listing_and_lazy_functions(tmp_path, compiler, flags):
    profgen, binary = require("llvm-profgen-22"), tmp_path / "program"
    sources = [tmp_path / "other.cpp", tmp_path / "main.cpp"]
    for source, text in zip(sources, MAINS, strict=True):
        source.write_text(HEADER + text)
    build(compiler, "-O2", "-g", *flags, *sources, "-o", binary)

    probes = "-fpseudo-probe-for-profiling" in flags
    shown = ["--show-disassembly-only", "--show-source-locations"] + [
        "--show-pseudo-probe"
    ] * probes
    theirs = run(profgen, f"--binary={binary}", "--output=-", *shown, check=True).stdout
    ours = our_listing(open_image(binary), source_locations=True, probes=probes)
    assert ours == without_spelling(theirs.splitlines())

    # Symbols lead to every unit that has a range of a function.
    whole = open_image(binary)
    for function in whole.functions.all():
        if whole.debug.modules_at(function.ranges[0][0]):
            assert open_image(binary).functions.named(function.name).ranges == function.ranges
