"""The ledger's files, its page, and what a check says without any tool."""

import runpy

import pytest

from profaudit import api
from profaudit.ledger import ledger
from profaudit.ledger.entries import read_entry
from profaudit.ledger.prediction import predictor_of
from profaudit.tools import ToolKind
from profref.versions import measured
from support import INPUTS, ROOT
from support.causes import PUBLICLY_REPORTED, ids, save
from support.kinds import BINARY, SAMPLES, load

SAMPLE = (ROOT / "harness/profaudit/ledger/small-pie.toml").read_text()


@pytest.mark.parametrize("entry", ledger().values(), ids=ledger())
def test_an_entry_is_complete(entry):
    for reproducer in entry.reproducers:
        assert not entry.predictor or callable(predictor_of(entry, reproducer.tool))
        assert list(reproducer.versions) == sorted(
            {*reproducer.versions} & {*measured(reproducer.tool)}
        )
        for case in reproducer, reproducer.control:
            assert (INPUTS / case.binary).is_file()
            assert (INPUTS / case.trace).is_file()


def test_the_publicly_reported_faults_link_to_their_reports():
    assert len(PUBLICLY_REPORTED) == 14
    assert all(ledger()[name].report.startswith("https://") for name in PUBLICLY_REPORTED)


def test_the_page_is_current():
    page = runpy.run_path(str(ROOT / "tools/ledger_page.py"))["page"]()
    assert (ROOT / "docs/ledger.md").read_text() == page, "run `python tools/ledger_page.py`"


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("version = 1", "version = 2"),
        ("title =", "tittle ="),
        ("predictor =", "# "),
        ("predictor =", 'diagnosis = "slide"\npredictor ='),
        ('"perf2bolt"', '"autofdo"'),
        ("[[reproducer]]", "[[reproducer"),
    ],
)
def test_a_malformed_entry_is_refused(tmp_path, old, new):
    path = tmp_path / "bug.toml"
    path.write_text(SAMPLE.replace(old, new))
    with pytest.raises(ValueError, match=r"bug\.toml"):
        read_entry(path)


def test_an_unmeasured_version_may_have_the_bugs_of_its_neighbours():
    entry, tool = ledger()["small-pie"], ToolKind.PERF2BOLT
    assert [v for v in range(14, 24) if entry.affects(tool, v)] == [15, 16, 17, 18, 19]
    assert [v for v in range(15, 24) if entry.may_affect(tool, v)] == [15, 16, 17, 18, 19, 20, 21]
    assert not entry.may_affect(ToolKind.PROFGEN, 19)


@pytest.fixture
def empty(tmp_path):
    (path := tmp_path / "empty.prof").touch()
    return path


def test_an_empty_profile_is_known_only_where_a_bug_empties_it(empty):
    def bugs(trace):
        return ids(api.check(BINARY, INPUTS / trace, profile=empty))

    assert bugs("causes/deleted.perfscript") == ["binary-name"]
    assert bugs("causes/two-processes.perfscript") == []
    assert bugs("profgen/calls-pie.perfscript") == []


def test_a_check_of_nothing_gives_doctors_causes(tmp_path, empty):
    trace = save(tmp_path / "trace", [load(path="/old"), *SAMPLES])
    result = api.check(BINARY, trace, profile=empty)
    assert result.exit_status == 3
    assert [cause.code for cause in result.deciding.causes] == ["wrong-name"]


def test_a_refusal_gives_doctors_causes(tmp_path):
    backwards = [sample._replace(branches=sample.branches[::-1]) for sample in SAMPLES]
    trace = save(tmp_path / "trace", [load(build_id=b"\1" * 20), *backwards])
    with pytest.raises(api.InputError, match=r"(?s)build id 0101.*cause: .* are impossible"):
        api.check(BINARY, trace, profile=INPUTS / "basic/line.llvm22.prof")
