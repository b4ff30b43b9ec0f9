"""Run lit, and read back what became of each test."""

import json
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from profaudit.tools import execute
from profref.diagnostics import UsageError

LIT = (sys.executable, "-P", "-c", "from lit.main import main; main()")


class Outcome(StrEnum):
    PASS = "pass"
    FAIL = "fail"
    EXPECTED_FAILURE = "expected-failure"
    UNEXPECTED_PASS = "unexpected-pass"
    UNSUPPORTED = "unsupported"


_OUTCOMES = {
    "PASS": Outcome.PASS,
    "XFAIL": Outcome.EXPECTED_FAILURE,
    "XPASS": Outcome.UNEXPECTED_PASS,
    "UNSUPPORTED": Outcome.UNSUPPORTED,
}
"""Whatever else lit says of a test that it was asked to run, the test did not pass."""


@dataclass(frozen=True, slots=True)
class LitResult:
    name: str
    """The test's path within its suite."""
    outcome: Outcome
    seconds: float
    log: str


def run_lit(
    tests: Sequence[Path],
    scratch: Path,
    *,
    parameters: Mapping[str, str],
    pattern: str | None,
    jobs: int | None,
    timeout: float,
) -> list[LitResult]:
    """Run these tests, or folders of them, if they match `pattern`. Results come by name."""
    report = scratch / "lit-results.json"
    command = [*LIT, "--quiet", "--allow-empty-runs", f"--output={report}", *map(str, tests)]
    command += [f"--param={name}={value}" for name, value in parameters.items()]
    command += [f"--filter={pattern}"] if pattern else []
    command += [f"--workers={jobs}"] if jobs else []
    # lit takes more options from these, and they could hide a failure.
    blank = dict.fromkeys(["LIT_OPTS", "LIT_XFAIL", "LIT_XFAIL_NOT", "FILECHECK_OPTS"], "")
    filters = {"LIT_FILTER": ".*", "LIT_FILTER_OUT": "^$"}
    done = execute(command, timeout=timeout, environment=blank | filters)
    if not report.exists():
        raise UsageError(
            f"lit {done.describe()} before it had results:\n{done.output.strip()[-2000:]}",
            remedy="check that the tests are there, and that lit is installed",
        )
    results = [
        LitResult(
            test["name"].partition(" :: ")[2],
            _OUTCOMES.get(test["code"], Outcome.FAIL),
            test.get("elapsed") or 0.0,
            test.get("output") or "",
        )
        for test in json.loads(report.read_text())["tests"]
        if test["code"] != "EXCLUDED"
    ]
    return sorted(results, key=lambda result: result.name)
