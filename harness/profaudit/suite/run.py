"""Run the tests that concern one converter, and judge it by them."""

import re
import tempfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from profaudit.results.status import ExitStatus
from profaudit.suite.features import bugs, features
from profaudit.suite.lit_runner import LitResult, Outcome, run_lit
from profaudit.tools import Tool, ToolKind, UnresponsiveToolError, identify
from profref.diagnostics import UsageError

_MOST_RUNS = 10
"""Of the tool, in one test. With the time limit of a run, this bounds lit as a whole."""


@dataclass(frozen=True, slots=True)
class TestResult:
    name: str
    """Its path under tests/lit, without `.test`."""
    outcome: Outcome
    known_bugs: tuple[str, ...]
    """The ledger ids for which it is expected to fail on this tool."""
    missing: tuple[str, ...]
    """What it requires and this tool lacks."""
    seconds: float
    log: str
    """Of a test that failed, expectedly or not: its commands and their output."""


@dataclass(frozen=True, slots=True)
class ToolResult:
    name: str
    tool: Tool | None
    """None if the program does not even say what it is; `failure` then tells how."""
    tests: tuple[TestResult, ...] = ()
    failure: str | None = None

    @property
    def counts(self) -> Counter[Outcome]:
        return Counter(test.outcome for test in self.tests)

    @property
    def exit_status(self) -> ExitStatus:
        counts = self.counts
        if self.failure or counts[Outcome.FAIL] or counts[Outcome.UNEXPECTED_PASS]:
            return ExitStatus.FAILED
        return ExitStatus.VERIFIED if counts[Outcome.PASS] else ExitStatus.INCONCLUSIVE


def suite_root() -> Path:
    """The folder with lit.cfg.py: in the package if it came from a wheel, else in the checkout."""
    here = Path(__file__).resolve().parent
    for root in here / "shipped", here.parents[2] / "tests":
        if (root / "lit.cfg.py").is_file():
            return root
    raise UsageError("this installation has no lit suite", remedy="install profaudit again")


def find_tool(name: str) -> ToolResult:
    """A result with no tests yet. Finding every tool first brings a typo to light at once."""
    try:
        return ToolResult(name, identify(name))
    except UnresponsiveToolError as error:
        return ToolResult(name, None, failure=error.message)


def run_suite(
    tool: Tool, *, pattern: re.Pattern[str] | None, jobs: int | None, timeout: float
) -> ToolResult:
    """`timeout` is for each run of the tool."""
    folder = suite_root() / "lit"
    tests = {
        name: path
        for path in sorted(folder.rglob("*.test"))
        if _concerns(name := path.relative_to(folder).with_suffix("").as_posix(), tool.kind)
        and (pattern is None or pattern.search(name))
    }
    if not tests:
        return ToolResult(tool.name, tool)
    with tempfile.TemporaryDirectory(prefix="profaudit-suite-") as scratch:
        ran = run_lit(
            list(tests.values()),
            Path(scratch),
            parameters={tool.kind: str(tool.path), "timeout": f"{timeout:f}", "scratch": scratch},
            pattern=None,
            jobs=jobs,
            timeout=600 + len(tests) * _MOST_RUNS * timeout,
        )
    by_name = {result.name: result for result in ran}
    left_out = LitResult("", Outcome.FAIL, 0.0, "lit did not run this test")
    results = (
        _explain(name, path, by_name.get(f"lit/{name}.test", left_out), tool)
        for name, path in tests.items()
    )
    return ToolResult(tool.name, tool, tuple(results))


def _concerns(test: str, kind: ToolKind) -> bool:
    folder = test.partition("/")[0]
    return kind.tests == (folder if any(each.tests == folder for each in ToolKind) else "")


def _explain(name: str, path: Path, result: LitResult, tool: Tool) -> TestResult:
    text = path.read_text(errors="replace")
    unsupported = result.outcome is Outcome.UNSUPPORTED
    failed = result.outcome in (Outcome.FAIL, Outcome.EXPECTED_FAILURE)
    return TestResult(
        name,
        result.outcome,
        known_bugs=() if unsupported else tuple(sorted(_named("XFAIL", text) & bugs(tool))),
        missing=tuple(sorted(_named("REQUIRES", text) - features(tool))) if unsupported else (),
        seconds=round(result.seconds, 3),
        log=result.log if failed else "",
    )


def _named(keyword: str, text: str) -> set[str]:
    return set(re.findall(r"[\w-]+", " ".join(re.findall(rf"\b{keyword}:(.*)", text))))
