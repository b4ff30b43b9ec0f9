"""The suite's results for a terminal, as JSON, and as JUnit XML."""

import json
import shlex
from collections.abc import Iterator, Sequence

from profaudit.report.junit import TestCase, render_cases
from profaudit.report.terminal import Line
from profaudit.results.status import ExitStatus
from profaudit.suite.features import bugs
from profaudit.suite.lit_runner import Outcome
from profaudit.suite.run import TestResult, ToolResult

VERSION = 1
"""Rises when a key is removed or changes its meaning."""

LOGS_SHOWN = 3
LOG_LINES = 25

_BAD = Outcome.FAIL, Outcome.UNEXPECTED_PASS
_CELLS = {
    Outcome.PASS: "pass",
    Outcome.FAIL: "FAIL",
    Outcome.EXPECTED_FAILURE: "xfail",
    Outcome.UNEXPECTED_PASS: "XPASS",
    Outcome.UNSUPPORTED: "-",
}
_STYLES = {ExitStatus.VERIFIED: "bold green", ExitStatus.FAILED: "bold red"}


def exit_status(results: Sequence[ToolResult]) -> ExitStatus:
    """Every tool must pass."""
    statuses = {result.exit_status for result in results}
    return ExitStatus.FAILED if ExitStatus.FAILED in statuses else max(statuses)


def summary(result: ToolResult) -> str:
    if result.failure:
        return result.failure
    tally = [f"{result.counts[o]} {o.replace('-', ' ')}" for o in Outcome if result.counts[o]]
    nothing = "; nothing was verified" if result.exit_status is ExitStatus.INCONCLUSIVE else ""
    return f"{', '.join(tally) or 'no test was selected'}{nothing}"


def reason(test: TestResult) -> str:
    ids = ", ".join(test.known_bugs)
    return {
        Outcome.PASS: "passed",
        Outcome.FAIL: "failed",
        Outcome.EXPECTED_FAILURE: f"known bug {ids}",
        Outcome.UNEXPECTED_PASS: f"passed despite known bug {ids}, which may be fixed",
        Outcome.UNSUPPORTED: f"requires {', '.join(test.missing) or 'another tool'}",
    }[test.outcome]


def terminal_lines(results: Sequence[ToolResult], *, verbose: bool) -> Iterator[Line]:
    for result in results:
        yield from _failure_lines(result, verbose=verbose)
    if len(results) > 1:
        yield from _matrix_lines(results, verbose=verbose)
    else:
        for test in results[0].tests:
            if verbose or test.outcome not in (Outcome.PASS, Outcome.UNSUPPORTED):
                style = "red" if test.outcome in _BAD else ""
                yield Line(f"{_CELLS[test.outcome]:<6} {test.name}: {reason(test)}", style)
    for number, result in enumerate(results, 1):
        label = f"[{number}] " if len(results) > 1 else ""
        style = _STYLES.get(result.exit_status, "bold yellow")
        yield Line(f"{label}{_title(result)}: {summary(result)}", style)


def _title(result: ToolResult) -> str:
    if result.tool is None:
        return result.name
    if result.tool.is_reference:
        return f"{result.name} (the reference)"
    return f"{result.name} ({result.tool.version or 'version unknown'})"


def _failure_lines(result: ToolResult, *, verbose: bool) -> Iterator[Line]:
    failed = [test for test in result.tests if test.outcome is Outcome.FAIL]
    for test in failed if verbose else failed[:LOGS_SHOWN]:
        yield Line(f"{test.name} fails on {result.name}:", "bold red")
        # The last step is the one that failed.
        last_step = test.log[max(test.log.rfind("# RUN: at line"), 0) :].splitlines()
        for line in test.log.splitlines() if verbose else last_step[:LOG_LINES]:
            yield Line(f"  {line.expandtabs()}")
        again = ["--tool", result.name, "--filter", f"^{test.name}$", "--verbose"]
        yield Line(f"  reproduce: profaudit suite {shlex.join(again)}")
        yield Line()
    if failed and result.tool and "old-perf" in bugs(result.tool):
        yield Line("If the tests of perf.data fail, see the known bug old-perf: use a newer perf.")
        yield Line()


def _matrix_lines(results: Sequence[ToolResult], *, verbose: bool) -> Iterator[Line]:
    """A row for each test that some tool does not pass, and a numbered column for each tool."""
    columns = [{test.name: test for test in result.tests} for result in results]
    rows = {
        name: [column.get(name) for column in columns]
        for name in sorted({name for column in columns for name in column})
    }
    width = max(map(len, rows), default=4)
    heads = "".join(f"  {f'[{number}]':<5}" for number in range(1, len(results) + 1))
    yield Line(f"{'test':<{width}}{heads}".rstrip(), "bold")
    hidden = 0
    for name, row in rows.items():
        others = [test for test in row if test and test.outcome is not Outcome.PASS]
        if not others and not verbose:
            hidden += 1
            continue
        cells = "".join(f"  {_CELLS[test.outcome] if test else '':<5}" for test in row)
        notes = dict.fromkeys(note for test in others for note in test.known_bugs + test.missing)
        style = "red" if any(test.outcome in _BAD for test in others) else ""
        yield Line(f"{name:<{width}}{cells}  {', '.join(notes)}".rstrip(), style)
    if hidden:
        yield Line(f"{hidden} more pass on every tool that they concern.")
    yield Line("xfail: a known bug; XPASS: a known bug that did not show; -: unsupported")
    yield Line()


def render_json(results: Sequence[ToolResult]) -> str:
    status = exit_status(results)
    document = {
        "schema": "profaudit.suite",
        "version": VERSION,
        "verdict": _verdict(results),
        "exit_status": status,
        "summary": "; ".join(f"{result.name}: {summary(result)}" for result in results),
        "tools": [_tool_data(result) for result in results],
    }
    return json.dumps(document, indent=1) + "\n"


def _verdict(results: Sequence[ToolResult]) -> str:
    if any(result.failure for result in results):
        return "tool failure"
    verdicts = {ExitStatus.VERIFIED: "agree", ExitStatus.FAILED: "new divergence"}
    return verdicts.get(exit_status(results), "inconclusive")


def _tool_data(result: ToolResult) -> dict[str, object]:
    return {
        "name": result.name,
        "kind": result.tool and result.tool.kind,
        "version": result.tool and result.tool.version,
        "exit_status": result.exit_status,
        "failure": result.failure,
        "counts": {outcome: result.counts[outcome] for outcome in Outcome},
        "tests": [
            {
                "name": test.name,
                "outcome": test.outcome,
                "known_bugs": test.known_bugs,
                "missing": test.missing,
                "seconds": test.seconds,
                "log": test.log,
            }
            for test in result.tests
        ],
    }


def render_junit(results: Sequence[ToolResult]) -> str:
    return render_cases("profaudit suite", (case for r in results for case in _cases(r)))


def _cases(result: ToolResult) -> Iterator[TestCase]:
    """The report is green exactly when the command exits 0."""
    for test in result.tests:
        outcome = None if test.outcome is Outcome.PASS else "skipped"
        outcome = "failure" if test.outcome in _BAD else outcome
        yield TestCase(result.name, test.name, outcome, reason(test), test.log)
    if result.failure or result.exit_status is ExitStatus.INCONCLUSIVE:
        outcome = "failure" if result.failure else "error"
        yield TestCase(result.name, "verdict", outcome, summary(result))
