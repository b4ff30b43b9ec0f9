"""A corpus as text, JSON and JUnit. Each case is reported as a check of it alone would be."""

import json
from collections.abc import Iterator

from profaudit.report import json_report, junit, terminal
from profaudit.report.terminal import Line
from profaudit.results.corpus import CaseResult, CorpusResult, Problem
from profaudit.text import readable

_NAME_WIDTH = 40


def lines(result: CorpusResult, shown: int | None = terminal.SHOWN) -> Iterator[Line]:
    """Details first, so that the table is on the last screen. `shown=None` details every case."""
    for case in result.cases:
        if case.outcome.exit_status or shown is None:
            yield Line(f"== {case.name}", "bold")
            yield from _details(case, shown)
            yield Line()
    names = min(max((len(case.name) for case in result.cases), default=0), _NAME_WIDTH)
    labels = max((len(case.label) for case in result.cases), default=0)
    for case in result.cases:
        summary = readable(case.outcome.summary).partition("\n")[0]
        style = terminal.STATUS_STYLES[case.outcome.exit_status].removeprefix("bold ")
        yield Line(f"{case.name:<{names}}  {case.label:<{labels}}  {summary}", style)
    if result.cases:
        yield Line()
    style = terminal.STATUS_STYLES[result.exit_status]
    yield Line(f"{result.deciding.label}: {result.summary}", style)


def render_json(result: CorpusResult) -> str:
    document = {
        "schema": "profaudit.corpus",
        "version": json_report.VERSION,
        "verdict": result.verdict,
        "exit_status": result.exit_status,
        "summary": result.summary,
        "corpus": result.corpus,
        "cases": [{"name": case.name, **_document(case)} for case in result.cases],
    }
    return json.dumps(document, indent=1) + "\n"


def render_junit(result: CorpusResult) -> str:
    cases = result.cases or [result.deciding]  # A suite with no test would show as green.
    tests = (test for case in cases for test in _test_cases(case))
    return junit.render_cases("profaudit check --corpus", tests)


def _details(case: CaseResult, shown: int | None) -> Iterator[Line]:
    if isinstance(case.outcome, Problem):
        style = terminal.STATUS_STYLES[case.outcome.exit_status]
        yield Line(f"{case.label}: {case.outcome.summary}", style)
        yield Line(f"  hint: {case.outcome.remedy}")
    else:
        yield from terminal.result_lines(case.outcome, shown)


def _document(case: CaseResult) -> dict[str, object]:
    if isinstance(problem := case.outcome, Problem):
        document = json_report.error_document(problem.summary, problem.remedy, problem.exit_status)
        return document | {"verdict": problem.verdict}
    return json_report.to_document(problem)


def _test_cases(case: CaseResult) -> Iterator[junit.TestCase]:
    if isinstance(case.outcome, Problem):
        message = f"{case.label}: {case.outcome.summary}"
        details = terminal.plain(_details(case, None))
        yield junit.TestCase(case.name, "verdict", "error", message, details)
    else:
        for test in junit.check_cases(case.outcome):
            yield test._replace(group=case.name, name=f"{test.group}: {test.name}")
