"""What lit itself would not notice about the lit tests."""

import re

import pytest

import support
from profaudit.ledger import ledger
from profaudit.suite.features import reference_features
from profaudit.tools import ToolKind

LIT = support.ROOT / "tests" / "lit"
TESTS = {path.relative_to(LIT).as_posix(): path.read_text() for path in LIT.rglob("*.test")}


def named(keyword, kind):
    texts = (t for n, t in TESTS.items() if n.startswith("bolt/") == (kind is ToolKind.PERF2BOLT))
    lines = (line for text in texts for line in re.findall(f"{keyword}:(.*)", text))
    return {word for line in lines for word in re.findall(r"[\w-]+", line)}


@pytest.mark.parametrize("kind", ToolKind)
def test_no_test_requires_what_no_tool_has(kind):
    """A misspelt feature would leave its test unsupported for ever."""
    assert named("REQUIRES", kind) <= reference_features(kind)


@pytest.mark.parametrize("kind", ToolKind)
def test_expected_failures_name_known_bugs(kind):
    assert named("XFAIL", kind) <= {bug.id for bug in ledger().values() if bug.versions(kind)}


def test_the_map_of_upstreams_tests_leads_to_real_tests():
    page = (support.ROOT / "docs" / "suite.md").read_text()
    rows = re.findall(r"^\| [\w-]+ \| (`.*`) \|$", page.partition("## Mirrors")[2], re.MULTILINE)
    assert len(rows) == 47
    assert {f"{name}.test" for row in rows for name in re.findall("`(.*?)`", row)} <= TESTS.keys()


def test_no_capability_has_the_name_of_a_bug():
    """lit has one set of features for both, so having the bug would grant the capability."""
    assert not {name for kind in ToolKind for name in reference_features(kind)} & ledger().keys()
