"""Each entry of the ledger, on the real tools: with its trigger, and without."""

import os

import pytest

from profaudit import api
from profaudit.ledger import ledger
from profaudit.results.check import Verdict
from profaudit.tools import ToolKind
from support import INPUTS
from support.causes import PUBLICLY_REPORTED, check_reproducer, ids, real_tool

PACKAGED = 13, 14, 15, 16, 19, 22
ALL_VERSIONS = os.environ.get("PROFAUDIT_ALL_VERSIONS")


def versions_tried(entry, reproducer):
    """`test_versions.py` has what the versions that Debian 12 lacks wrote."""
    if ALL_VERSIONS:
        return reproducer.versions
    packaged = [version for version in reproducer.versions if version in PACKAGED]
    return packaged if entry.id in PUBLICLY_REPORTED else packaged[-1:]


CASES = [
    pytest.param(entry, each, version, id=f"{entry.id}-{each.tool}-{version}")
    for entry in ledger().values()
    for each in entry.reproducers
    for version in versions_tried(entry, each)
]


@pytest.mark.parametrize(("entry", "reproducer", "version"), CASES)
def test_the_fault_is_caught_and_named(entry, reproducer, version):
    tool = real_tool(reproducer.tool, version)
    if entry.diagnosis:
        inputs = INPUTS / reproducer.binary, INPUTS / reproducer.trace
        diagnosis = api.doctor(*inputs, converter=reproducer.tool)
        (cause,) = (
            cause
            for cause in (*diagnosis.problems, *diagnosis.notes)
            if cause.code == entry.diagnosis
        )
    if reproducer.refused:
        with pytest.raises(api.InputError) as refusal:
            check_reproducer(reproducer, tool)
        # What older versions make of the samples before the damage is not predicted exactly.
        bug = f"known bug: {entry.id}" if version > 15 else "accepts this trace"
        assert (cause.text if entry.diagnosis else bug) in str(refusal.value)
        return
    result = check_reproducer(reproducer, tool, strict=entry.followed)
    if entry.predictor or entry.followed:
        assert (result.verdict, result.exit_status) == (Verdict.KNOWN_DIVERGENCE, 1)
        assert entry.id in ids(result)
    elif entry.id == "duplicate-top":  # No converter can tell which of the two records is false.
        assert result.verdict is Verdict.AGREE
        assert entry.diagnosis in [note.code for note in result.deciding.notes]
    else:
        assert not result.passed
        assert cause in result.deciding.causes


@pytest.mark.parametrize(("entry", "reproducer", "version"), CASES)
def test_the_same_run_without_the_trigger_passes(entry, reproducer, version):
    if reproducer.tool is ToolKind.PROFGEN and version == 13:
        pytest.skip("the reference does not model LLVM 13")
    result = check_reproducer(
        reproducer.control, real_tool(reproducer.tool, version), strict=entry.followed
    )
    if reproducer.tool is ToolKind.PROFGEN and version == 14:  # Only its counters are modelled.
        assert result.deciding.first_divergence is None
    else:
        assert result.verdict is Verdict.AGREE, api.report(result)
    assert not result.deciding.causes
