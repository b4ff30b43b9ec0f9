"""Missing, wrong and damaged files."""

import struct

import pytest

from profref.diagnostics import Diagnostics, InputError, UnsupportedError
from profref.image.elf import Elf
from profref.image.warnings import binary_warnings
from support.elf_fixtures import (
    FIXTURES,
    address_of,
    copied,
    open_image,
    patch,
    patch_section,
    shorten_section,
)


def warnings_of(name, **options):
    diagnostics = Diagnostics()
    open_image(name, diagnostics, **options).functions.all()
    return {notice.code: notice.text for notice in diagnostics.warnings}


@pytest.mark.parametrize("name", ["dwarf5", "split4", "linked", "zdebug", "probe22"])
def test_a_sound_binary_gets_no_warning(name):
    assert warnings_of(name) == {}


def test_no_debug_info():
    assert list(warnings_of("no-dwarf")) == ["no-debug-info"]


def test_a_lost_debug_link_is_named(tmp_path):
    assert "dwarf4.debug was not found" in warnings_of(copied(tmp_path, "linked"))["no-debug-info"]


def test_a_debug_link_is_followed_into_the_debug_folder(tmp_path):
    (tmp_path / ".debug").mkdir()
    copied(tmp_path / ".debug", "dwarf4.debug")
    assert open_image(copied(tmp_path, "linked")).functions.named("run")


def test_stripped():
    assert "will be empty" in warnings_of("stripped")["stripped-binary"]
    with_debug_file = warnings_of("stripped", debug_binary=FIXTURES / "dwarf4.debug")
    assert list(with_debug_file) == ["stripped-binary"]


@pytest.mark.parametrize("name", ["split4", "split5"])
@pytest.mark.parametrize("stale", [False, True])
def test_a_missing_or_stale_dwo_is_named(tmp_path, name, stale):
    path, lost = copied(tmp_path, name, f"{name}-first.dwo"), f"{name}-second.dwo"
    if stale:
        (tmp_path / lost).write_bytes((FIXTURES / f"{name}-first.dwo").read_bytes())
    assert lost in warnings_of(path)["missing-dwo"]
    image = open_image(path)
    assert image.missing_dwo == [lost]
    assert image.missing_dwo_at(address_of(image, "small")) == lost
    assert image.missing_dwo_at(address_of(image, "run")) is None
    assert image.functions.named("run")
    assert image.frames_at(address_of(image, "small")) == ()
    assert [notice.text for notice in binary_warnings(image)] == [
        f"DWO debug information for {lost} was not loaded."
    ]


@pytest.mark.parametrize(
    ("name", "reason"), [("no-dwarf", "its build id is"), ("no-id", "another address or size")]
)
def test_another_builds_debug_file_is_refused(name, reason):
    with pytest.raises(InputError, match=rf"other\.debug: .*not from the same build.*{reason}"):
        open_image(name, debug_binary=FIXTURES / "other.debug")


def test_a_linked_debug_file_that_has_changed_is_refused(tmp_path):
    path = copied(tmp_path, "no-id", "no-id.debug")
    patch_section(tmp_path / "no-id.debug", ".debug_str", 0, b"X")
    with pytest.raises(InputError, match="its checksum"):
        open_image(path)


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        ("dwarf4.debug", {}, "this is a separate debug file"),
        ("single-first.o", {}, "this is an object file"),
        ("first.c", {}, "expected an ELF binary"),
        ("nothing", {}, "No such file"),
        (".", {}, "Is a directory"),
        ("split5", {"dwp": FIXTURES / "dwarf5"}, "not a DWARF package"),
        ("split5", {"dwp": FIXTURES / "nothing"}, "No such file"),
    ],
)
def test_the_wrong_kind_of_file_is_refused(name, options, cause):
    with pytest.raises(InputError, match=cause):
        open_image(name, **options)


@pytest.mark.parametrize(
    ("offset", "data", "name"),
    [
        (0, b"MZ", "COFF"),
        (0, b"\xcf\xfa\xed\xfe", "Mach-O"),
        (18, struct.pack("<H", 243), "RISC-V"),
        (18, struct.pack("<H", 9999), "ELF machine 9999"),
        (4, b"\1", "32-bit x86_64"),
    ],
)
def test_other_formats_and_machines_are_refused_by_name(tmp_path, offset, data, name):
    path = copied(tmp_path, "dwarf4")
    patch(path, offset, data)
    with pytest.raises(UnsupportedError, match=name):
        Elf(path)


@pytest.mark.parametrize("size", [4, 19, 63, 100, 2000, -1])
def test_a_cut_file_is_refused_with_its_length(tmp_path, size):
    data = (FIXTURES / "dwarf4").read_bytes()[:size]
    (tmp_path / "cut").write_bytes(data)
    with pytest.raises(InputError, match="cut short") as refusal:
        Elf(tmp_path / "cut")
    assert refusal.value.offset == len(data)


@pytest.mark.parametrize("name", ["zlib", "zstd"])
def test_damaged_compression_is_refused(tmp_path, name):
    path = copied(tmp_path, name)
    shorten_section(path, ".debug_info", 6)
    with pytest.raises(InputError, match=r"compressed section \.debug_info is damaged"):
        open_image(path)


def test_a_section_past_the_size_limit_is_refused(tmp_path):
    path = copied(tmp_path, "zlib")
    patch_section(path, ".debug_info", 8, struct.pack("<Q", 2**40))
    with pytest.raises(InputError, match="the limit is"):
        open_image(path)


@pytest.mark.parametrize("section", ["info", "abbrev", "line", "addr", "str_offsets"])
def test_cut_dwarf_is_refused(tmp_path, section):
    path = copied(tmp_path, "dwarf5")
    shorten_section(path, f".debug_{section}", 40)
    with pytest.raises(InputError, match=r"damaged DWARF in \.debug_\w+, from offset"):
        image = open_image(path)
        image.frames_at(address_of(image, "small"))


def test_layout(tmp_path):
    (tmp_path / "current").symlink_to(FIXTURES / "dwarf4")
    layout = Elf(tmp_path / "current").layout
    assert layout.names == ("current", "dwarf4")
    assert (layout.base, layout.relocatable, len(layout.build_id)) == (0x201000, False, 20)
    assert Elf(FIXTURES / "discarded").layout.relocatable
