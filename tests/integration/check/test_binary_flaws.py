"""Binary profiles whose counts are right, but which clang would not use as they stand."""

import struct

import pytest

from profaudit import api
from profref.formats.binary_profile_layout import Section, uleb
from support import require, run
from support.gate import LINE, LLVM_PROFILE

TABLE = 18
"""The section headers follow the magic number, the version and their own number."""
UNIQUE = "f.__uniq.12:9:1\n 1: 4\n 2: g:5\n  1: 5\n"


def extbinary(text, output, *flags):
    tool = require("llvm-profdata-22")
    assert not run(tool, "merge", "--sample", "--extbinary", *flags, text, "-o", output).returncode
    return output


def edit_header(path, kind, change):
    """`change` takes a section's kind, flags, offset and size, and gives new ones."""
    data = bytearray(path.read_bytes())
    for place in range(TABLE, TABLE + 7 * 32, 32):
        header = struct.unpack_from("<4Q", data, place)
        if header[0] == kind:
            struct.pack_into("<4Q", data, place, *change(*header))
    path.write_bytes(data)


def differences(first, second):
    functions = api.diff(first, second).comparison.functions
    return [each.entry.place for function in functions for each in function.differences]


@pytest.fixture
def twins(tmp_path):
    (tmp_path / "text").write_text(UNIQUE)
    return [extbinary(tmp_path / "text", tmp_path / name) for name in ("right", "wrong")]


@pytest.mark.parametrize(
    ("flag", "status"),
    [("--compress-all-sections", 0), ("--split-layout", 0), ("--gen-partial-profile", 1)],
)
def test_what_llvm_profdata_can_make_of_the_right_profile(tmp_path, flag, status):
    profile = extbinary(LLVM_PROFILE, tmp_path / "profile", flag)
    assert api.check(*LINE, profile=profile).exit_status == status


@pytest.mark.parametrize(
    ("kind", "change", "fault"),
    [
        (Section.INDEX, lambda _, *rest: (99, *rest), "no index"),
        (Section.NAMES, lambda kind, _, *rest: (kind, 0, *rest), "unique names"),
        (Section.FUNCTIONS, lambda kind, _, *rest: (kind, 2, *rest), "marked as flat"),
    ],
)
def test_a_header_that_hides_functions_from_clang(twins, kind, change, fault):
    assert api.diff(*twins)
    edit_header(twins[1], kind, change)
    (found,) = differences(*twins)
    assert fault in found


def test_counts_that_are_split_over_two_records(twins):
    data = twins[1].read_bytes()
    _, _, offset, size = struct.unpack_from("<4Q", data, TABLE + 4 * 32)
    # A second, empty record of the function, whose name is the first. The index leads to that one.
    functions, index = data[offset : offset + size] + uleb(0, 0, 0, 0, 0), uleb(1, 0, size)
    twins[1].write_bytes(data + functions + index)
    edit_header(twins[1], Section.FUNCTIONS, lambda k, f, *_: (k, f, len(data), len(functions)))
    edit_header(twins[1], Section.INDEX, lambda k, f, *_: (k, f, len(data + functions), len(index)))
    assert differences(*twins) == ["a function stored twice"]
