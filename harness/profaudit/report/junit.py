"""`--junit`: a test suite that is green exactly when the command exits 0."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple
from xml.etree import ElementTree

from profaudit.compare.thresholds import Measurement
from profaudit.report import terminal, wording
from profaudit.results import Result
from profaudit.results.check import CheckResult, DiffResult, Judgement, State
from profaudit.results.doctor import DoctorResult
from profaudit.results.fit import FitResult
from profaudit.results.merge import MergeResult
from profaudit.text import printable, readable

_SHOWN = 10
_ELEMENTS = {1: "failure", 3: "error"}
"""By exit status. *Could not verify* is an error, as CI servers show a skip as green."""


class TestCase(NamedTuple):
    group: str
    name: str
    outcome: str | None
    """`failure`, `error` or `skipped`. None is a pass."""
    message: str
    details: str = ""


def render(result: Result) -> str:
    if isinstance(result, CheckResult):
        return render_cases("profaudit check", check_cases(result))
    if isinstance(result, DoctorResult):
        return render_cases("profaudit doctor", _cause_cases(result.trace, result))
    if isinstance(result, MergeResult):
        return render_cases("profaudit check-merge", _cause_cases(result.subject, result))
    if isinstance(result, FitResult):
        return render_cases("profaudit fit", _cause_cases(result.profile, result))
    return render_cases("profaudit diff", _diff_cases(result))


def render_cases(name: str, test_cases: Iterable[TestCase]) -> str:
    cases = list(test_cases)
    outcomes = [case.outcome for case in cases]
    totals = {
        "name": name,
        "tests": str(len(cases)),
        "failures": str(outcomes.count("failure")),
        "errors": str(outcomes.count("error")),
        "skipped": str(outcomes.count("skipped")),
    }
    root = ElementTree.Element("testsuites", totals)
    suite = ElementTree.SubElement(root, "testsuite", totals)
    for case in cases:
        group, title, message, details = map(
            printable, (case.group, case.name, readable(case.message), case.details)
        )
        element = ElementTree.SubElement(suite, "testcase", classname=group, name=title)
        if case.outcome:
            ElementTree.SubElement(element, case.outcome, message=message).text = details
        else:
            ElementTree.SubElement(element, "system-out").text = details or message
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{ElementTree.tostring(root, "unicode")}\n'


def check_cases(result: CheckResult) -> Iterator[TestCase]:
    for judgement in result.judgements:
        yield from _judgement_cases(judgement, decides=judgement is result.deciding)
    if upgrade := result.upgrade:
        for change in upgrade.changes:
            details = terminal.plain(terminal.change_lines(change))
            yield TestCase("upgrade", f"{change.kind}: {change.name}", None, "", details)
        yield from _measurement_cases("upgrade", upgrade.measurements)
        if upgrade.unmeasured:
            yield TestCase("upgrade", "thresholds", "error", upgrade.summary)


def _measurement_cases(group: str, measurements: Iterable[Measurement]) -> Iterator[TestCase]:
    for each in measurements:
        outcome = None if each.passed else "failure"
        yield TestCase(group, each.measure, outcome, wording.measurement_text(each))


def _judgement_cases(judgement: Judgement, *, decides: bool) -> Iterator[TestCase]:
    """What does not decide the exit status (the old tool, an allowed bug) is at worst skipped."""
    bad = _ELEMENTS.get(judgement.exit_status, "skipped") if decides else "skipped"
    for stage in judgement.stages:
        outcomes = {State.AGREE: None, State.DIFFER: bad, State.FAILED: bad}
        outcome = outcomes.get(stage.state, "skipped")
        yield TestCase(judgement.subject, stage.stage, outcome, wording.stage_text(stage))
    yield TestCase(
        judgement.subject,
        "verdict",
        bad if judgement.verdict.exit_status else None,
        f"{judgement.verdict}: {judgement.summary}",
        terminal.plain(terminal.judgement_lines(judgement, _SHOWN)),
    )


def _cause_cases(group: str, result: DoctorResult | FitResult | MergeResult) -> Iterator[TestCase]:
    for outcome, causes in ("failure", result.problems), (None, result.notes):
        for cause in causes:
            details = terminal.plain(terminal.cause_lines("cause", cause))
            yield TestCase(group, cause.code, outcome, cause.text, details)
    yield TestCase(
        group,
        "verdict",
        _ELEMENTS.get(result.exit_status),
        f"{result.verdict}: {result.summary}",
        terminal.plain(terminal.result_lines(result)),
    )


def _diff_cases(result: DiffResult) -> Iterator[TestCase]:
    group = f"{result.first} against {result.second}"
    yield from _measurement_cases(group, result.measurements)
    yield TestCase(
        group,
        "verdict",
        _ELEMENTS.get(result.exit_status),
        f"{result.verdict}: {result.summary}",
        terminal.plain(terminal.result_lines(result)),
    )
