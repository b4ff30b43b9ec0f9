"""Results as lines of text: coloured on a terminal, and the same words, plain, anywhere else."""

import sys
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from profaudit.check.result import (
    Cause,
    Change,
    CheckResult,
    DiffResult,
    Judgement,
    Stage,
    StageResult,
    State,
    Upgrade,
)
from profaudit.compare.comparison import Comparison
from profaudit.doctor.result import DoctorResult, Result, Share
from profaudit.report import wording
from profaudit.report.wording import counted, readable

SHOWN = 10
"""Functions in a list, and differences in a function."""

_STATE_STYLES = {State.AGREE: "green", State.DIFFER: "red", State.FAILED: "red"}
STATUS_STYLES = {0: "bold green", 1: "bold red", 2: "bold red", 3: "bold yellow"}


class Line(NamedTuple):
    text: str = ""
    style: str = ""
    """As the rich library names it."""


def show(lines: Iterable[Line]) -> None:
    if not sys.stdout.isatty():
        encoding = sys.stdout.encoding or "utf-8"
        sys.stdout.write(plain(lines).encode(encoding, "backslashreplace").decode(encoding))
        return
    from rich.console import Console
    from rich.text import Text

    console = Console(soft_wrap=True)
    for line in lines:
        console.print(Text(wording.printable(line.text), style=line.style))


def plain(lines: Iterable[Line]) -> str:
    return "".join(f"{wording.printable(line.text)}\n" for line in lines)


def result_lines(result: Result, shown: int | None = SHOWN) -> Iterator[Line]:
    """The whole report. Its last line is the verdict. `shown=None` lists everything."""
    if isinstance(result, CheckResult):
        yield from _check_lines(result, shown)
    elif isinstance(result, DoctorResult):
        yield from _doctor_lines(result, shown)
    else:
        yield from _diff_lines(result, shown)
    yield Line()
    yield Line(f"{result.verdict}: {readable(result.summary)}", STATUS_STYLES[result.exit_status])


def _case_lines(result: CheckResult | DoctorResult) -> Iterator[Line]:
    yield Line(f"binary   {result.binary}")
    yield Line(f"trace    {result.trace}")
    if result.flags:
        yield Line(f"flags    {' '.join(result.flags)}")
    if result.samples.read:
        yield Line(f"samples  {wording.samples_text(result.samples)}")


def cause_lines(label: str, cause: Cause, style: str = "bold yellow") -> Iterator[Line]:
    yield Line(f"{label}: {readable(cause.text)}", style)
    if cause.remedy:
        yield Line(f"  hint: {cause.remedy}")


def _doctor_lines(result: DoctorResult, shown: int | None) -> Iterator[Line]:
    yield from _case_lines(result)
    yield from _share_lines("process", result.processes, shown)
    yield from _share_lines("file", result.files, shown)
    for label, style, causes in (
        ("problem", "bold red", result.problems),
        ("note", "yellow", result.notes),
    ):
        yield from [Line()] * bool(causes)
        for cause in causes:
            yield from cause_lines(f"{label} [{cause.code}]", cause, style)


def _share_lines(noun: str, shares: tuple[Share, ...], shown: int | None) -> Iterator[Line]:
    if shares:
        yield Line()
        yield Line(f"{'read':>12} {'used':>12}  {noun}", "dim")
    for share in shares[:shown]:
        drops = f"  (dropped: {wording.drops_text(share)})" if share.dropped else ""
        yield Line(f"{share.read:>12,} {share.used:>12,}  {wording.share_name(share)}{drops}")
    yield from _more(len(shares), shown, "row")


def _check_lines(result: CheckResult, shown: int | None) -> Iterator[Line]:
    yield from _case_lines(result)
    for judgement in result.judgements:
        yield Line()
        yield Line(wording.subject_text(judgement), "bold")
        yield from _indented(judgement_lines(judgement, shown))
        if len(result.judgements) > 1:
            text = f"  {judgement.verdict}: {readable(judgement.summary)}"
            yield Line(text, STATUS_STYLES[judgement.exit_status])
    if result.upgrade:
        old, new = result.judgements
        yield Line()
        yield Line(f"from {old.subject} to {new.subject}", "bold")
        yield from _indented(_upgrade_lines(result.upgrade, shown))


def judgement_lines(judgement: Judgement, shown: int | None = SHOWN) -> Iterator[Line]:
    yield from map(_stage_line, judgement.stages)
    if stage := judgement.first_divergence:
        yield from _divergence_lines(stage, judgement, shown)
    for finding in judgement.findings:
        allowed = " (allowed)" if judgement.allowed else ""
        yield Line(f"known bug {finding.id}{allowed}: {finding.title}", "bold yellow")
        details = (
            finding.explanation,
            finding.report,
            finding.remedy and f"hint: {finding.remedy}",
        )
        yield from _indented(Line(text) for text in details if text)
    for cause in judgement.causes:
        yield from cause_lines("cause", cause)
    yield from _unverified_lines(judgement, shown)
    for note in judgement.notes:
        yield Line(f"note: {readable(note.text)}", "yellow")
    if judgement.first_divergence and judgement.reproduce:
        yield Line(f"reproduce: {judgement.reproduce}", "dim")


def _stage_line(stage: StageResult) -> Line:
    text = f"{stage.stage:<10}  {stage.state:<10}  {wording.stage_text(stage)}"
    return Line(text, _STATE_STYLES.get(stage.state, "yellow"))


def _divergence_lines(
    stage: StageResult, judgement: Judgement, shown: int | None
) -> Iterator[Line]:
    yield Line()
    yield Line(f"first stage that diverges: {stage.stage}", "bold")
    if stage.failure:
        yield from (Line(f"  | {text}") for text in stage.failure.log.splitlines())
    if judgement.witness:
        for label, text in wording.witness_facts(judgement.witness):
            yield Line(f"  {label:<10} {text}")
    if stage.command:
        yield Line(f"  {'command':<10} {stage.command}")
    if stage.comparison:
        yield Line()
        yield from difference_lines(stage.comparison, ("expected", "found"), shown)
    for later in judgement.stages:
        # The raw profile's differences only repeat the final one's.
        if later.state is State.DIFFER and later.stage not in (stage.stage, Stage.RAW):
            assert later.comparison
            yield Line()
            yield Line(f"later stage: {later.stage}", "bold")
            yield from difference_lines(later.comparison, ("expected", "found"), shown)
    yield Line()


def _unverified_lines(judgement: Judgement, shown: int | None) -> Iterator[Line]:
    if judgement.unverified:
        share = wording.percent(judgement.unverified_percent / 100)
        functions = counted(len(judgement.unverified), "function")
        yield Line(f"not verified: {functions}, {share} of the counts", "yellow")
        for each in judgement.unverified[:shown]:
            yield Line(f"  {wording.function_name(each.function)}: {each.reason}")
        yield from _indented(_more(len(judgement.unverified), shown, "function"))


def difference_lines(
    comparison: Comparison, sides: tuple[str, str], shown: int | None = SHOWN
) -> Iterator[Line]:
    yield Line(f"{sides[0]:>12} {sides[1]:>12} {'change':>10}", "dim")
    for function in comparison.functions[:shown]:
        weights = f"weight {function.expected_weight:,} -> {function.actual_weight:,}"
        if function.function or function.distance:
            yield Line(f"{wording.function_name(function.function)}  ({weights})", "bold")
        for each in function.differences[:shown]:
            yield Line(
                f"{wording.value_text(each.expected):>12} {wording.value_text(each.actual):>12} "
                f"{wording.change_text(each):>10}  {wording.entry_text(each.entry)}"
            )
        yield from _indented(_more(len(function.differences), shown, "difference"))
    yield from _more(len(comparison.functions), shown, "function")


def _upgrade_lines(upgrade: Upgrade, shown: int | None) -> Iterator[Line]:
    yield from (Line(_stage_line(stage).text) for stage in upgrade.stages)
    for change in upgrade.changes:
        yield Line()
        yield Line(f"{change.kind}: {change.name}", "bold")
        yield from _indented(change_lines(change, shown))


def change_lines(change: Change, shown: int | None = SHOWN) -> Iterator[Line]:
    yield Line(readable(change.description))
    if change.comparison:
        yield Line(f"changes    {wording.comparison_text(change.comparison)}")
        for function in change.comparison.functions[: shown and min(shown, 3)]:
            weights = f"{function.expected_weight:,} -> {function.actual_weight:,}"
            yield Line(f"           {wording.function_name(function.function)}  ({weights})")
    if change.undo:
        yield Line(f"undo with  {change.undo}")
    yield Line(f"reproduce  {change.reproduce}", "dim")


def _diff_lines(result: DiffResult, shown: int | None) -> Iterator[Line]:
    yield Line(f"A  {result.first}")
    yield Line(f"B  {result.second}")
    if result.comparison.differing:
        yield Line(f"differences: {wording.comparison_text(result.comparison)}")
        yield Line()
        yield from difference_lines(result.comparison, ("A", "B"), shown)
    if result.measurements or result.lost_hot_functions:
        yield Line()
    for name in result.lost_hot_functions[:shown]:
        yield Line(f"hot function lost: {wording.function_name(name)}", "yellow")
    yield from _more(len(result.lost_hot_functions), shown, "function")
    for each in result.measurements:
        outcome, style = ("ok", "green") if each.passed else ("FAILED", "red")
        yield Line(f"{outcome:<7}{wording.measurement_text(each)}", style)
    for note in result.notes:
        yield Line(f"note: {note.text}", "yellow")


def _more(count: int, shown: int | None, noun: str) -> Iterator[Line]:
    if shown is not None and count > shown:
        yield Line(f"... and {counted(count - shown, 'more ' + noun)} (--all lists them)", "dim")


def _indented(lines: Iterable[Line]) -> Iterator[Line]:
    return (Line(line.text and f"  {line.text}", line.style) for line in lines)
