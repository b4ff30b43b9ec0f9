"""`diff` across builds: the overlap by source function, and BOLT's two names for a local one."""

import json

import pytest

from profaudit import api
from profaudit.compare.drift import Move
from support import run

OUTLINED = "main:40:0\n 1: 40 leaf:20\nleaf:60:20\n 1: 60\n"
INLINED = "main:200:0\n 1: 80\n 2: leaf:120\n  1: 120\n"


@pytest.fixture
def diff(tmp_path):
    def compare(first, second, **limits):
        (tmp_path / "a").write_text(first)
        (tmp_path / "b").write_text(second)
        return api.diff(tmp_path / "a", tmp_path / "b", **limits)

    return compare


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (OUTLINED, INLINED),
        (OUTLINED, "[main]:4:0\n 1: 4\n[main:2 @ leaf]:5:0\n 1: 5\n[x:1 @ leaf]:1:0\n 1: 1\n"),
        (OUTLINED, OUTLINED.replace("leaf", "leaf.__uniq.123.llvm.45")),
        (OUTLINED, INLINED + "  !Attributes: 4\nleaf:120:0\n 1: 120\n"),
        ("1 f 1 1 f 9 0 10\n", "1 f 1 1 f 5 0 6\n1 f.cold.0/1 1 1 f.cold.0/1 9 0 4\n"),
        ("no_lbr\n1 f/1 1 10\n", "no_lbr\n1 f.warm/a.c/1 1 3\n1 f.part.0.cold/2 1 3\n"),
    ],
)
def test_code_counts_for_its_source_function_wherever_it_lies(diff, first, second):
    result = diff(first, second, min_source_overlap=100)
    assert result.passed
    assert result.comparison.overlap < 0.7


def test_the_overlap_is_the_sum_of_the_smaller_shares(diff):
    second = "main:100:0\n 1: 70\n 2: leaf:30\n  1: 30\n"
    assert diff(OUTLINED, second, min_source_overlap=70).passed
    result = diff(OUTLINED, second, min_source_overlap=70.1)
    assert result.summary == "the profiles differ beyond --min-source-overlap"
    assert set(result.drift.moves) == {Move("leaf", 0.6, 0.3), Move("main", 0.4, 0.7)}


def test_dots_that_are_no_suffix_keep_functions_apart(diff):
    first, second = (f"_ZN4core..fmt..{name}E:5:0\n 1: 5\n" for name in ("read", "write"))
    assert diff(first, second, min_source_overlap=1).drift.overlap == 0


def test_counts_without_a_function_show_no_overlap(diff):
    with pytest.raises(api.UsageError, match="only addresses"):
        diff("1\n10-2f:15\n0\n", "1\n40-4f:15\n0\n", min_source_overlap=50)
    first, second = (f"0 [unknown] {at} 0 [unknown] 0 0 5\n" for at in (1, 2))
    assert not diff(first, second, min_source_overlap=50)


def test_every_report_has_the_measure(diff, tmp_path):
    diff(OUTLINED, "main:9:0\n 1: 9\n")
    flags = "diff", "a", "b", "--min-source-overlap", "85%"
    done = run("profaudit", *flags, "--junit", "xml", "--html", "page", cwd=tmp_path)
    assert done.returncode == 1
    for text in done.stdout, (tmp_path / "xml").read_text(), (tmp_path / "page").read_text():
        assert "overlap by source function 40.00% (at least 85%)" in text
    assert "60.00% ->   0.00%  leaf" in done.stdout
    document = json.loads(run("profaudit", *flags, "--json", cwd=tmp_path).stdout)
    assert document["drift"]["overlap"] == 0.4


def fdata(*names):
    """Each function has edges of its own."""
    return "".join(
        f"1 main {n} 1 {name} 0 0 {n}0\n1 {name} {n}0 1 {name} {n} 0 {n}00\n"
        for n, name in enumerate(names, 1)
    )


@pytest.mark.parametrize(
    ("first", "second", "is_same"),
    [
        (["f/1"], ["f/app.c/1"], True),
        (["f/src/app.c/1"], ["f/2"], True),
        (["f/1", "f/2"], ["f/b.c/1", "f/a.c/1"], True),
        (["f/1", "f/2"], ["f/1", "f/a.c/1"], True),
        (["f/1"], ["f/2"], False),
        (["f/a.c/1"], ["f/b.c/1"], False),
        (["f/1"], ["f/a.c/2"], False),
        (["f"], ["f/a.c/1"], False),
        (["f/1"], ["g/a.c/1"], False),
    ],
)
def test_a_local_name_is_the_same_with_and_without_its_file(diff, first, second, is_same):
    for pair in (first, second), (second, first):
        profiles = [fdata(*names) for names in pair]
        assert diff(*profiles).passed == is_same
        assert diff(*profiles, max_hot_lost=0).passed == is_same


def test_namesakes_do_not_become_one(diff):
    result = diff(fdata("f/1"), fdata("f/a.c/1", "f/b.c/1"), min_overlap=0)
    assert [each.function for each in result.comparison.functions] == ["f/b.c/1", "main"]
