import gzip

import pytest

from profaudit import api
from profaudit.api import InputError, UsageError, Verdict
from profaudit.compare.table import Kind
from profref.diagnostics import Diagnostics
from profref.formats.binary_profile import write_binary_profile
from profref.formats.profile import read_profile
from support import run

PROBES = """\
_Z4workv:60:5
 1: 5
 2: 40 _Z4leafi:30 other:10
 3: 0
 4: inner:15
  1: 15
  !CFGChecksum: 77
  !Attributes: 2
 !CFGChecksum: 99
_Z4leafi:30:30
 1: 30
 !CFGChecksum: 11
"""

CONTEXTS = "[main:2 @ work]:9:1\n 1: 9\n[main:3.1 @ work]:4:1\n 1: 4\n"
FDATA = "1 f 10 1 g 0 3 70\n1 f 20 1 f 4 0 30\n"
COUNTERS = "[main:2 @ work]\n  1\n  10-2f:15\n  1\n  2f->10:14\n"


@pytest.fixture
def diff(tmp_path):
    def compare(first, second, **limits):
        for name, content in ("a", first), ("b", second):
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return api.diff(tmp_path / "a", tmp_path / "b", **limits)

    return compare


def differences(result):
    return [
        (each.entry.kind, each.expected, each.actual)
        for function in result.comparison.functions
        for each in function.differences
    ]


@pytest.mark.parametrize(
    ("profile", "old", "new", "expected"),
    [
        (PROBES, " 2: 40", " 2: 41", [(Kind.BODY, 40, 41)]),
        (PROBES, " 3: 0\n", "", [(Kind.BODY, 0, None)]),
        (PROBES, " 3: 0", " 3.1: 0", [(Kind.BODY, 0, None), (Kind.BODY, None, 0)]),
        (PROBES, ":60:5", ":61:5", [(Kind.TOTAL, 60, 61)]),
        (PROBES, ":60:5", ":60:4", [(Kind.HEAD, 5, 4)]),
        (PROBES, "other:10", "other:9", [(Kind.CALL, 10, 9)]),
        (PROBES, " other:10", "", [(Kind.CALL, 10, None)]),
        (PROBES, "inner:15", "inner:14", [(Kind.TOTAL, 15, 14)]),
        (PROBES, "  1: 15", "  1: 16", [(Kind.BODY, 15, 16)]),
        (PROBES, "Checksum: 77", "Checksum: 78", [(Kind.CHECKSUM, 77, 78)]),
        (PROBES, "Attributes: 2", "Attributes: 3", [(Kind.ATTRIBUTES, 2, 3)]),
        (FDATA, "3 70", "3 71", [(Kind.EDGE, 70, 71)]),
        (FDATA, "3 70", "0 70", [(Kind.MISPREDICTS, 3, None)]),
        (FDATA, "1 f 10", "boltedcollection\n1 f 10", [(Kind.PROPERTY, None, 1)]),
        (FDATA, "f 4 0", "f 5 0", [(Kind.EDGE, 30, None), (Kind.EDGE, None, 30)]),
        (COUNTERS, "2f:15", "2f:16", [(Kind.RANGE, 15, 16)]),
        (COUNTERS, "10:14", "10:13", [(Kind.BRANCH, 14, 13)]),
    ],
)
def test_one_change_is_found_and_nothing_else(diff, profile, old, new, expected):
    result = diff(profile, profile.replace(old, new))
    assert (result.exit_status, bool(result)) == (1, False)
    assert differences(result) == expected


def test_counts_in_another_context_differ(diff):
    assert not diff(CONTEXTS, CONTEXTS.replace("main:3.1", "main:3"))
    assert not diff(COUNTERS, COUNTERS.replace("main:2", "main:3"))


def test_counts_are_exact_beyond_floating_point(diff):
    assert not diff(f"f:1:0\n 1: {2**60}\n", f"f:1:0\n 1: {2**60 + 1}\n")


def test_order_line_ends_and_compression_do_not_matter(diff):
    work, leaf = PROBES.split("_Z4leafi:30:30")
    shuffled = f"# comment\n_Z4leafi:30:30{leaf}{work}"
    shuffled = shuffled.replace("_Z4leafi:30 other:10", "other:10 _Z4leafi:30")
    assert diff(PROBES, gzip.compress(shuffled.replace("\n", "\r\n").encode()))


@pytest.mark.parametrize("md5", [False, True])
@pytest.mark.parametrize("text", [PROBES, CONTEXTS])
def test_text_against_binary(diff, tmp_path, text, md5):
    (tmp_path / "text").write_text(text)
    with (tmp_path / "binary").open("wb") as out:
        write_binary_profile(read_profile(tmp_path / "text", Diagnostics()), out, md5=md5)
    binary = (tmp_path / "binary").read_bytes()
    assert diff(text, binary) and diff(binary, text)
    result = diff(binary, text.replace(" 1: ", " 1: 1", 1))
    assert [each.function for each in result.comparison.functions] in (["_Z4workv"], ["work"])


def test_the_largest_difference_comes_first(diff):
    result = diff("a:0:0\n 1: 5\nb:0:0\n 1: 5\n 2: 5\n", "a:0:0\n 1: 7\nb:0:0\n 1: 6\n 2: 9\n")
    assert differences(result) == [(Kind.BODY, 5, 9), (Kind.BODY, 5, 6), (Kind.BODY, 5, 7)]


@pytest.mark.parametrize("empty", ["", "\n", "f:0:0\n 1: 0\n"])
def test_empty_profiles_never_agree(diff, empty):
    lax = {"min_overlap": 0, "max_hot_lost": 99, "max_total_change": 1000}
    for limits in {}, lax:
        assert diff(empty, empty, **limits).verdict is Verdict.INCONCLUSIVE
        assert diff(CONTEXTS, empty, **limits).exit_status == 1
        assert diff(empty, CONTEXTS, **limits).exit_status == 1


# A has shares 0.5, 0.3, 0.2; B has 0.75, 0.25, 0. They share 0.5 + 0.25, and h is lost.
A = "f:0:0\n 1: 50\ng:0:0\n 1: 30\nh:0:0\n 1: 20\n"
B = "f:0:0\n 1: 90\ng:0:0\n 1: 30\n"


@pytest.mark.parametrize(
    ("name", "just_enough", "too_strict"),
    [("min_overlap", 75, 75.01), ("max_hot_lost", 1, 0), ("max_total_change", 20, 19.99)],
)
def test_each_threshold_at_its_edge(diff, name, just_enough, too_strict):
    assert diff(A, B, **{name: just_enough})
    assert diff(A, B, **{name: too_strict}).exit_status == 1


def test_every_threshold_must_hold(diff):
    assert diff(A, B, min_overlap=10, max_hot_lost=0).lost_hot_functions == ("h",)
    assert not diff(A, B, min_overlap=10, max_hot_lost=0)


def test_a_function_is_not_lost_by_being_inlined_or_cold(diff):
    before = "f:0:0\n 1: 500\ng:0:0\n 1: 499\ncold:0:0\n 1: 1\n"
    assert diff(before, "f:0:0\n 1: 500\n 2: g:0\n  1: 499\n", max_hot_lost=0)


def test_probes_and_lines_are_never_close(diff):
    assert not diff("f:5:0\n 1: 5\n", "f:5:0\n 1: 5\n !CFGChecksum: 1\n", min_overlap=50)


def test_bad_input_raises(diff):
    with pytest.raises(UsageError, match=r"a text sample profile, but .* is a BOLT fdata profile"):
        diff(PROBES, FDATA)
    with pytest.raises(InputError, match="expected a profile, but the file is an ELF binary"):
        diff(PROBES, b"\x7fELF")


def test_the_command_reads_a_pipe_and_demangles(tmp_path):
    (tmp_path / "a").write_text(PROBES)
    done = run("profaudit", "diff", tmp_path / "a", "-", input=PROBES.replace("i:30 ", "i:29 "))
    assert done.returncode == 1
    assert "work()" in done.stdout and "-1  calls at 2 -> leaf(int)" in done.stdout


def test_a_fraction_is_not_taken_for_a_tiny_percentage():
    done = run("profaudit", "diff", "a", "b", "--min-overlap", "0.95")
    assert done.returncode == 2
    assert "write 95% or 0.95%" in done.stderr
