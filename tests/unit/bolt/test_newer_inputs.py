"""What perf2bolt 23 added to its inputs, and the flags of build scripts."""

import pytest

from profaudit import api
from profaudit.results.check import Verdict
from profref.diagnostics import Diagnostics, InputError, UnsupportedError, UsageError
from profref.formats.trace import open_trace
from profref.image.elf import Elf
from profref.model.trace import BRANCH_TYPES, Mmap, Sample
from support import INPUTS
from support import traces as t
from support.bolt import FIXTURES, convert
from support.causes import save

PERFTEXT = (INPUTS / "policies/walk.perftext").read_bytes()


def samples(path, **options):
    return [e for e in open_trace(path, Diagnostics(), **options) if isinstance(e, Sample)]


def test_perftext_has_each_sample_once():
    saved, recorded = samples(INPUTS / "policies/walk.perftext"), samples(FIXTURES / "walk.data")
    assert [(s.pid, s.branches) for s in saved] == [(s.pid, s.branches) for s in recorded]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (PERFTEXT[: len(PERFTEXT) // 2], "size that the header gives|ends inside|expected"),
        (PERFTEXT[: PERFTEXT.rindex(b"\n", 0, -1) + 1], "TASK does not have the size"),
        (PERFTEXT + PERFTEXT, "goes on after its last section"),
        (PERFTEXT.replace(b"MAIN=", b"MAIM="), "expected PERFTEXT"),
        (PERFTEXT.replace(b"/P/", b"/Q/", 1), "expected a branch"),
    ],
    ids=["cut", "cut at a line", "twice", "header", "branch"],
)
def test_damaged_perftext_is_refused(tmp_path, content, cause):
    (path := tmp_path / "trace").write_bytes(content)
    with pytest.raises(InputError, match=cause):
        samples(path)


def test_perftext_keeps_the_recorded_build_id(tmp_path):
    line = b"ab" * 20 + b" /fixtures/walk\n"
    mapping = b"p 1 PERF_RECORD_MMAP2 1/1: [0x1000(0x1000) @ 0 00:00 0 0]: r-xp /fixtures/walk\n"
    sample = b" 1  0x1000/0x1004/P/-/-/0//- \n"
    header = b"PERFTEXT;BUILDIDS=%x;MMAP=%x;MAIN=%x;\n" % tuple(map(len, (line, mapping, sample)))
    (path := tmp_path / "trace").write_bytes(header + line + mapping + sample)
    (found,) = (e for e in open_trace(path, Diagnostics()) if isinstance(e, Mmap))
    assert found.build_id == b"\xab" * 20


@pytest.mark.parametrize("name", ["trace.data", "trace.perfscript"])
def test_each_branch_type_survives_a_conversion(tmp_path, name):
    first = samples(FIXTURES / "walk.data")[0]
    branches = tuple(first.branches[0]._replace(type=n) for n in range(len(BRANCH_TYPES)))
    assert (
        samples(save(tmp_path / name, [first._replace(branches=branches)]))[0].branches == branches
    )


def test_optional_mispredictions_name_the_version_that_reads_them(tmp_path):
    (path := tmp_path / "records").write_text("T 201030 201030 201030 5 1\n")
    with pytest.raises(InputError, match="only LLVM 23"):
        convert("walk", path, "--pa")


@pytest.mark.parametrize(
    ("version", "flags", "count"), [(22, [], 111), (22, ["--exact"], 11), (23, [], 10)]
)
def test_a_library_owns_the_addresses_with_its_build_id(tmp_path, version, flags, count):
    """As perf2bolt 23 has it, an address with no id is the main program's."""
    library = Elf(FIXTURES / "library.so")
    own, start = library.layout.build_id.hex(), library.section(".text").address
    records = f"B 0 {start:x} 1 0\nB 0 {own}:{start:x} 10 0\nB 0 ff:{start:x} 100 0\n"
    (path := tmp_path / "records").write_text(records)
    assert convert("library.so", path, "--pa", *flags, version=version).fdata.total == count


def test_another_files_addresses_pass_only_with_a_note(tmp_path):
    (profile := tmp_path / "fdata").write_text(
        "0 [unknown] 0 1 run 0 0 90\n0 [unknown] 0 1 leaf 0 0 5\n"
    )
    files = FIXTURES / "walk", INPUTS / "policies/other-id.preagg"
    assert "foreign-addresses" in [
        n.code for n in api.check(*files, profile=profile).deciding.notes
    ]
    assert api.check(*files, profile=profile, strict=True).verdict is Verdict.KNOWN_DIVERGENCE
    assert api.check(*files, profile=profile, llvm_version=23).exit_status == 1


def test_a_skipped_function_keeps_only_its_taken_branches(tmp_path):
    (names := tmp_path / "names").write_text("l..f\n")
    whole = convert("walk", "walk.data").fdata.branches
    skipping = convert("walk", "walk.data", f"--skip-funcs-file={names}").fdata.branches
    assert {edge.function for edge in whole.keys() - skipping.keys()} == {"leaf"}


@pytest.mark.parametrize(
    ("flag", "error", "text"),
    [
        ("--lite", UsageError, "-strict and -lite"),
        ("--skip-funcs=(", UsageError, "bad pattern"),
        ("--skip-funcs=[[:alpha:]]*", UnsupportedError, "no classes"),
    ],
)
def test_flags_that_cannot_be_followed_are_refused(flag, error, text):
    with pytest.raises(error, match=text):
        convert("walk", "walk.data", flag)


def test_itrace_is_refused_where_there_is_a_trace_to_decode(tmp_path):
    packets = t.spe_record(0x201000, 0x201030, thread=42)
    (path := tmp_path / "data").write_bytes(
        t.perf_file([t.attribute(t.IP)], t.aux_trace(4, packets))
    )
    with pytest.raises(UnsupportedError, match="--itrace"):
        convert("walk", path, "--itrace=i1000il")
