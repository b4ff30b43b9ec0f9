"""Every instruction, inline stack and probe, against llvm-profgen 22's listing."""

import re

import pytest

from profref.image.listing import disassembly
from support.elf_fixtures import FIXTURES, copied, llvm_listing, open_image, our_listing

SAME_PROGRAM = [
    *("dwarf4", "dwarf5", "dwarf64", "split4", "split5", "single"),
    *("zlib", "zstd", "zdebug", "linked", "no-id"),
]


def test_the_comparison_sees_frames():
    frames = [line[2] for line in llvm_listing("clang") if isinstance(line, tuple)]
    assert any(re.fullmatch(r"inner:2\S* @ outer:1 @ twin:0", stack) for stack in frames)


@pytest.mark.parametrize("name", SAME_PROGRAM)
def test_every_form_of_dwarf_reads_the_same(name):
    assert our_listing(open_image(name), source_locations=True) == llvm_listing("clang")


def test_relocations_are_not_applied_again():
    # They bring section symbols with them, so the labels differ.
    ours = our_listing(open_image("relocations"), source_locations=True)
    assert [line for line in ours if line not in ("", "<.text>:")] == list(
        filter(None, llvm_listing("clang"))
    )


@pytest.mark.parametrize(
    ("name", "listing"),
    [("dwarf2", "dwarf3"), ("dwarf3", "dwarf3"), ("gcc-dwarf2", "gcc"), ("gcc-split", "gcc")]
    + [(name, name) for name in ("gcc", "gcc-lto", "lto", "folded", "aarch64", "discarded")],
)
def test_compilers_and_linkers(name, listing):
    assert our_listing(open_image(name), source_locations=True) == llvm_listing(listing)


@pytest.mark.parametrize("name", ["probe13", "probe19", "probe22", "probe-fs", "parts-probe"])
def test_probes(name):
    assert our_listing(open_image(name), source_locations=True, probes=True) == llvm_listing(name)


@pytest.mark.parametrize("name", ["split4", "split5"])
def test_package_given_or_beside_the_binary(name, tmp_path):
    binary = copied(tmp_path, name)
    given = open_image(binary, dwp=FIXTURES / f"{name}.package")
    assert our_listing(given, source_locations=True) == llvm_listing("clang")
    copied(tmp_path, f"{name}.package").rename(f"{binary}.dwp")
    assert our_listing(open_image(binary), source_locations=True) == llvm_listing("clang")


@pytest.mark.parametrize("name", ["no-dwarf", "stripped"])
def test_debug_binary(name):
    image = open_image(name, debug_binary=FIXTURES / "dwarf4.debug")
    assert our_listing(image, source_locations=True) == llvm_listing("clang")


def test_prefixes_and_data():
    assert our_listing(open_image("sweep")) == llvm_listing("sweep")


def test_the_text_is_llvms_to_the_byte():
    ours = list(disassembly(open_image("dwarf4"), source_locations=True))
    assert ours[2:] == (FIXTURES / "clang.listing").read_text().splitlines()[2:]


def test_only_some_functions():
    lines = disassembly(open_image("dwarf4"), functions={"small", "run"})
    assert [line for line in lines if line.startswith("<")] == ["<run>:", "<small>:"]
