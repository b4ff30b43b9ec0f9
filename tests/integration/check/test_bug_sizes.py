"""A known bug has a size, and passes only as far as the user has said."""

from datetime import date, timedelta

import pytest

from profaudit import api
from profaudit.api import Allowance
from support import INPUTS, require
from support.causes import ids

DISCARDED = INPUTS / "causes/callback", INPUTS / "causes/callback.perfscript"
TWO_PROCESSES = INPUTS / "profgen/calls-pie", INPUTS / "causes/two-processes.perfscript"
DELETED = INPUTS / "profgen/calls-pie", INPUTS / "causes/deleted.perfscript"


def check(case, **options):
    return api.check(*case, tool=require("llvm-profgen-22"), final_only=True, **options)


def test_the_size_is_the_share_of_the_weight_that_differs():
    result = check(TWO_PROCESSES)
    comparison, (finding,) = result.deciding.stages[-1].comparison, result.deciding.findings
    lost = comparison.expected_weight - comparison.actual_weight
    assert finding.size.moved == lost
    assert finding.size.moved_percent == pytest.approx(100 * lost / comparison.expected_weight)


def test_tolerate_passes_a_bug_up_to_its_size():
    (finding,) = check(DISCARDED).deciding.findings
    assert finding.id == "discarded-call"
    assert check(DISCARDED, tolerate=finding.size.moved_percent)
    assert not check(DISCARDED, tolerate=finding.size.moved_percent / 2)


def test_nothing_tolerates_an_empty_profile():
    result = check(DELETED, tolerate=100, allow=["binary-name"])
    assert (result.exit_status, ids(result)) == (1, ["binary-name"])
    assert "loses 100% of the weight" in api.report(result)
    assert check(DELETED, allow=[Allowance("binary-name", allow_empty=True)])


@pytest.mark.parametrize(
    ("condition", "passes"),
    [
        ("", True),
        ("max_moved = 60", True),
        ("max_moved = 40", False),
        (f"expires = {date.today() + timedelta(days=1)}", True),
        (f"expires = {date.today() - timedelta(days=1)}", False),
    ],
    ids=["plain", "within", "beyond", "current", "expired"],
)
def test_an_entry_holds_within_its_bound_and_date(tmp_path, condition, passes):
    (tmp_path / "allow").write_text(f'version = 1\n[[allow]]\nid = "two-processes"\n{condition}')
    result = check(TWO_PROCESSES, allow_file=tmp_path / "allow")
    assert result.passed is passes
    assert ("not-allowed" in [note.code for note in result.deciding.notes]) is not passes


@pytest.mark.parametrize(
    "condition", ['expires = "2030-01-01"', 'max_moved = "1%"', "max_moved = nan"]
)
def test_a_condition_of_the_wrong_type_is_refused(tmp_path, condition):
    (tmp_path / "allow").write_text(f'version = 1\n[[allow]]\nid = "kaslr"\n{condition}')
    with pytest.raises(api.InputError, match="of 'kaslr' is"):
        check(TWO_PROCESSES, allow_file=tmp_path / "allow")
