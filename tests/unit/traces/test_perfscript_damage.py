"""Damaged traces and wrong files are refused with the place, the cause and a remedy."""

import gzip
import lzma
import textwrap

import pytest
import zstandard

from profref import limits
from profref.diagnostics import Drop, InputError
from profref.formats.detect import FileKind, detect
from profref.formats.source import read_bytes
from support import INPUTS
from support.traces import codes, read, samples_of

MMAP = "PERF_RECORD_MMAP2 42/42: [0x401000(0x1000) @ 0x1000 08:01 77 0]: r-xp /a/p\n"
BR = " 0x401055/0x401040/P/-/-/3/  0x4010aa/0x401050/M/-/-/12/ "
FLAT = f"           401044{BR}\n"
FRAMES = "\t          401044\n\t          4010a6\n"
STACK = f"\n{FRAMES}{BR}\n"


@pytest.fixture
def saved(tmp_path):
    def saved(content):
        path = tmp_path / "trace"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return saved


def refusal(path, **options):
    with pytest.raises(InputError) as caught:
        read(path, **options)
    assert str(path) in str(caught.value)
    assert caught.value.remedy
    assert len(str(caught.value)) < 600
    return caught.value


# The text comes after an mmap line and one sound sample. The line is counted from there.
DAMAGE = {
    "cut in a source": (FLAT[:-25], 1, "expected a branch"),
    "cut in a target": (FLAT[:-15], 1, "ends inside the branch"),
    "cut in the only target": (FLAT[:33], 1, "ends inside the branch"),
    "cut in the first source": (FLAT[:23], 1, "ends inside"),
    "cut in the flags": (FLAT[:-8], 1, "expected a branch"),
    "cut in the first source, squeezed": (" 201000 0x2010", 1, "ends inside"),
    "cut in the cycles": (FLAT[:-4], 1, "ends inside the branch"),
    "cut in the ip": (FLAT[:15], 1, "ends inside a sample"),
    "cut in the columns": ("   p    42/42   1.00", 1, "ends inside a record"),
    "cut after a count": ("3\n", 1, "ends inside a sample"),
    "cut after a stack": (f"\n{FRAMES}", 3, "after a call stack"),
    "cut mmap line": (MMAP[:50] + "\n" + FLAT, 1, "cut or garbled"),
    "cut in a record's name": (MMAP[:14], 1, "is cut"),
    "cut before a record's name": (MMAP[:8], 1, "ends inside a record"),
    "NUL block": ("\0" * 512 + FLAT, 1, "NUL"),
    "NUL block in the branches": (FLAT[:50] + "\0" * 512 + FLAT[50:], 1, "NUL"),
    "NUL block at the end": ("\0" * 512, 1, "NUL"),
    "bad hex in a branch": (FLAT.replace("aa", "zz"), 1, "0x4010zz"),
    "bad hex in the first branch": (FLAT.replace("55", "zz"), 1, "0x4010zz"),
    "bad hex in the ip": (FLAT.replace("44", "zz"), 1, "4010zz"),
    "bad hex in the leaf": (STACK.replace("44", "zz"), 2, "4010zz"),
    "bad hex in a frame": (STACK.replace("a6", "zz"), 3, "4010zz"),
    "wide branch": (FLAT.replace("aa", "a" * 13), 1, "64 bits"),
    "wide ip": (FLAT.replace("44", "a" * 13), 1, "64 bits"),
    "wide frame": (STACK.replace("a6", "a" * 13), 3, "64 bits"),
    "joined samples": (FLAT[:-1] + FLAT, 1, "joined"),
    "joined frames": (STACK.replace("44\n", "44"), 2, "expected an address"),
    "frame joined to branches": (STACK.replace("a6\n", "a6"), 3, "not followed"),
    "mmap joined to a sample": (MMAP[:-1] + FLAT, 1, "joined"),
    "mmap joined to a frame": (MMAP[:-1] + STACK[1:], 1, "joined"),
    "sample joined to an mmap": (FLAT[:-1] + MMAP, 1, "joined"),
    "wrapped in a branch": (FLAT[:50] + "\n" + FLAT[50:], 1, "wrapped"),
    "count of 2^64": (f"{2**64}\n{FLAT}", 1, "2^64"),
    "count of 0": (f"0\n{FLAT}", 1, "count 0"),
    "negative count": (f"-1\n{FLAT}", 1, "negative"),
    "counts blur with frames": (f"\n3\n401044\n{BR.lstrip()}\n", 2, "count or an address"),
    "indented count above a stack": (f"\n  3{STACK}", 2, "count or an address"),
    "brstacksym": ("   401044left+0x25/left+0x10/P/-/-/3/ \n", 1, "brstacksym"),
    "brstackoff": ("   401044 (/a/p) 0x1055(/a/p)/0x1040(/a/p)/P/-/-/3/ \n", 1, "brstackoff"),
    "junk line": ("junk " * 100_000 + "\n", 1, "no record"),
}


@pytest.mark.parametrize("name", DAMAGE)
def test_damage_is_refused(saved, name):
    text, line, cause = DAMAGE[name]
    error = refusal(saved(MMAP + FLAT + text))
    assert (error.line, cause in error.cause) == (2 + line, True), error


@pytest.mark.parametrize("name", DAMAGE)
def test_salvage_keeps_no_part_of_a_damaged_sample(saved, name):
    text = DAMAGE[name][0]
    events, diagnostics = read(saved(MMAP + FLAT + text), salvage=True)
    sound = samples_of(read(saved(MMAP + FLAT))[0])
    assert samples_of(events) == sound * (2 if name == "cut mmap line" else 1)
    assert "salvaged" in codes(diagnostics)
    account = diagnostics.account
    assert account.read == len(samples_of(events)) + account.dropped[Drop.DAMAGED]


def test_salvage_goes_on_after_damage(saved):
    broken = STACK.replace("44", "zz") + STACK + STACK.replace("aa", "zz")
    events, diagnostics = read(saved(MMAP + STACK + broken + STACK), salvage=True)
    assert [sample.stack for sample in samples_of(events)] == [(0x401044, 0x4010A6)] * 3
    assert diagnostics.account.dropped == {Drop.DAMAGED: 2}
    assert "lost 2 damaged records" in diagnostics.warnings[0].text


@pytest.mark.parametrize(("damage", "lost"), [(MMAP[:50] + "\n", 0), ("\n\t  4010zz\n", 1)])
def test_salvage_does_not_lose_the_next_sample(saved, damage, lost):
    events, diagnostics = read(saved(MMAP + damage + STACK), salvage=True)
    assert (len(samples_of(events)), diagnostics.account.read) == (1, 1 + lost)


@pytest.mark.parametrize("text", [FLAT, STACK], ids=["flat", "stack"])
def test_every_cut_inside_a_sample_is_refused_or_warned_of(saved, text):
    for size in range(1, len(text)):
        if not text[:size].strip():
            continue
        try:
            _, diagnostics = read(saved(MMAP + text + text[:size]))
        except InputError:
            continue
        assert codes(diagnostics) == ["no-final-newline"], text[:size]


def test_lines_wrapped_between_branches_get_a_warning(saved):
    text = textwrap.fill(FLAT[:-1] + BR * 16, 200) + "\n"
    assert codes(read(saved(MMAP + text))[1]) == ["wrapped-lines"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (MMAP, "holds no samples"),
        ("Dear diary,\n", "holds no samples"),
        (MMAP + "           401044\n" * 2, "none of its 2 samples has branches"),
    ],
)
def test_a_trace_with_nothing_to_convert_says_which_fields_to_print(saved, text, cause):
    error = refusal(saved(text))
    assert error.cause == cause
    assert "-F ip,brstack" in error.remedy


KINDS = [
    (b"", FileKind.EMPTY),
    (b"\xef\xbb\xbf \r\n", FileKind.EMPTY),
    ((INPUTS / "basic" / "line").read_bytes(), FileKind.ELF),
    (b"MZ\x90\0\3\0", FileKind.COFF),
    (b"# note\nleaf:33920:1130\n 1: 1130\n", FileKind.TEXT_PROFILE),
    (b"[main:1 @ leaf]:5:1\n 1: 5\n", FileKind.TEXT_PROFILE),
    (b"\x84\xe4\xd0\xb1\xf4\xc9\x94\xa8\x53\x67", FileKind.BINARY_PROFILE),
    (b"\xff\xe5\xd0\xb1\xf4\xc9\x94\xa8\x53\x67", FileKind.BINARY_PROFILE),
    (b"1\n1040-1055:3\n0\n", FileKind.COUNTERS),
    (b"[main:1]\n  0\n  1\n  1055->1040:3\n", FileKind.COUNTERS),
    (b"1 left 12 1 leaf 0 0 1130\n", FileKind.FDATA),
    (b"no_lbr cycles:u:\n1 left 12 3\n", FileKind.FDATA),
    (b"B 1055 1040 1129 0\n", FileKind.PREAGGREGATED),
    (b"T d27a:1055 1040 1055 3\n", FileKind.PREAGGREGATED),
    (b"---\nheader:\n", FileKind.YAML),
]


@pytest.mark.parametrize(("content", "kind"), KINDS, ids=[kind.name for _, kind in KINDS])
def test_the_wrong_kind_of_file_is_named(saved, content, kind):
    assert detect(saved(gzip.compress(content))) is kind
    error = refusal(saved(content))
    assert error.cause.endswith(kind)
    assert ("swapped" in error.remedy) == (kind is not FileKind.EMPTY)


def test_a_missing_file_and_a_folder(tmp_path):
    assert "No such file" in refusal(tmp_path / "absent").cause
    assert "folder" in refusal(tmp_path).cause


@pytest.mark.parametrize("compress", [gzip.compress, lzma.compress, zstandard.compress])
def test_a_cut_compressed_file_is_refused(saved, compress):
    assert "cut or damaged" in refusal(saved(compress((MMAP + FLAT).encode())[:-3])).cause


def test_cut_utf16_is_refused(saved):
    assert "UTF-16" in refusal(saved((MMAP + FLAT).encode("utf-16")[:-1])).cause


@pytest.mark.parametrize(
    ("limit", "value", "within", "beyond"),
    [
        ("MAX_STACK_DEPTH", 4, f"\n{FRAMES * 2}{BR}\n", f"\n{FRAMES * 3}{BR}\n"),
        ("MAX_BRANCHES", 4, f"{BR * 2}\n", f"{BR * 3}\n"),
        ("MAX_LINE_LENGTH", 10**6, f"{BR * 10_000}\n", f"{BR * 30_000}\n"),
    ],
    ids=["depth", "branches", "line"],
)
def test_limits(saved, monkeypatch, limit, value, within, beyond):
    monkeypatch.setattr(limits, limit, value)
    assert len(read(saved(within))[0]) == 1
    assert "limit" in refusal(saved(beyond)).cause


def test_a_file_that_is_held_whole_may_not_grow_past_the_limit(saved, monkeypatch):
    monkeypatch.setattr(limits, "MAX_DECOMPRESSED_SIZE", 1000)
    assert read_bytes(saved(gzip.compress(bytes(1000)))) == bytes(1000)
    with pytest.raises(InputError, match="limit"):
        read_bytes(saved(gzip.compress(bytes(1001))))


def test_a_line_of_640000_branches(saved):
    assert len(read(saved(BR * 320_000 + "\n"))[0][0].branches) == 640_000
