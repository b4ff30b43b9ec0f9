"""A report leads with the answer, and its files are written together."""

import re

import pytest

from profaudit import api
from profaudit.report import html
from profaudit.text import readable
from support import run
from support.gate import BASIC, LINE, LLVM_PROFILE, case_arguments


@pytest.fixture
def doubled(tmp_path):
    text = re.sub(r"(?m)(?<=: )\d+$", lambda n: str(2 * int(n[0]) + 1), LLVM_PROFILE.read_text())
    (tmp_path / "doubled").write_text(text)
    return tmp_path / "doubled"


def test_a_failing_check_fits_25_lines_and_starts_with_the_answers(doubled):
    words = [*case_arguments(LINE), "--profile", doubled]
    short, whole = (run("profaudit", *words, *more).stdout.splitlines() for more in ([], ["--all"]))
    assert len(short) <= 25 < len(whole)
    assert [line.split()[:2] for line in short[:3]] == [
        ["recording", "yes"],
        ["conversion", "no"],
        ["use", "yes"],
    ]
    assert short[3].startswith("mend with: profref-profgen ")
    assert short[-1] == whole[-1]


def test_a_passing_diff_lists_no_entries(doubled):
    lines = run("profaudit", "diff", LLVM_PROFILE, doubled, "--min-overlap=50%").stdout.splitlines()
    assert lines[-1].startswith("agree")
    assert not [line for line in lines if "count at" in line]


def test_the_page_has_the_source_around_a_difference(doubled, monkeypatch):
    monkeypatch.chdir(BASIC)
    result = api.check(*LINE, profile=doubled)
    file, _, number = next(iter(result.deciding.sources.values())).partition(":")
    line = (BASIC / file).read_text().splitlines()[int(number) - 1]
    marked = re.search(r'<span class="here">(.*)</span>', html.render(result))[1]
    assert html.Markup(marked).unescape() == f"{number:>5}  {line}"


def test_the_page_sets_code_as_code_and_markup_as_text():
    assert html._prose("give `<b>` & <i>") == "give <code>&lt;b&gt;</code> &amp; &lt;i&gt;"


def test_no_report_file_is_written_unless_all_are(tmp_path):
    (tmp_path / "xml").write_text("old")
    files = ["--junit", tmp_path / "xml", "--html", tmp_path / "missing/html"]
    done = run("profaudit", *case_arguments(LINE), "--profile", LLVM_PROFILE, *files)
    assert (done.returncode, (tmp_path / "xml").read_text()) == (2, "old")


def test_an_option_with_one_value_is_refused_twice():
    words = [*case_arguments(LINE), "--profile", LLVM_PROFILE, "--max-loss=1", "--max-loss=99"]
    done = run("profaudit", *words)
    assert (done.returncode, "--max-loss is given twice" in done.stderr) == (2, True)


def test_a_legacy_rust_name_is_demangled():
    """As c++filt reads it, but for the hash."""
    name = "_ZN49_$LT$app..Adder$LT$T$GT$$u20$as$u20$app..Step$GT$4step17h0123456789abcdefE"
    assert readable(f"in {name}.llvm.7") == "in <app::Adder<T> as app::Step>::step.llvm.7"
