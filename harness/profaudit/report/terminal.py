"""Results as lines of text. The answer comes first, and the whole fits a screen."""

from collections.abc import Iterable, Iterator
from enum import IntEnum
from itertools import chain
from typing import NamedTuple

from profaudit.compare.comparison import Comparison
from profaudit.compare.drift import Drift
from profaudit.compare.thresholds import Measurement
from profaudit.report import fit, merge, verdicts, wording
from profaudit.results import Result
from profaudit.results.check import (
    Cause,
    Change,
    CheckResult,
    DiffResult,
    Judgement,
    Question,
    Reply,
    Share,
    Stage,
    StageResult,
    State,
    Upgrade,
)
from profaudit.results.doctor import DoctorResult
from profaudit.results.fit import Fate, FitResult
from profaudit.results.merge import MergeResult
from profaudit.text import counted, function_name, percent, printable, readable

SHOWN = 3
"""Functions in a list, and differences in a function."""
MOST_LINES = 25

_STATE_STYLES = {State.AGREE: "green", State.DIFFER: "red", State.FAILED: "red"}
_REPLY_STYLES = {Reply.YES: "green", Reply.NO: "bold red", Reply.UNKNOWN: "yellow"}
_DECISIVE_NOTES = ("not-allowed", "unknown-id", "assumed-flags", "unsupported", "unresponsive")
"""They tell what to do about the verdict."""
STATUS_STYLES = {0: "bold green", 1: "bold red", 2: "bold red", 3: "bold yellow"}


class Rank(IntEnum):
    """A report that is too long loses its lines of the highest rank first, from the end."""

    VERDICT = 0
    CAUSE = 1
    EVIDENCE = 2
    NOTE = 3
    DETAIL = 4


class Line(NamedTuple):
    text: str = ""
    style: str = ""
    """As the rich library names it."""
    rank: Rank = Rank.EVIDENCE


def plain(lines: Iterable[Line]) -> str:
    return "".join(f"{printable(line.text)}\n" for line in lines)


def result_lines(result: Result, shown: int | None = SHOWN) -> Iterator[Line]:
    """The report. Its last line is the verdict. `shown=None` lists everything."""
    if isinstance(result, CheckResult):
        lines = _check_lines(result, shown)
    elif isinstance(result, DoctorResult):
        lines = _doctor_lines(result, shown)
    elif isinstance(result, MergeResult):
        lines = _merge_lines(result, shown)
    elif isinstance(result, FitResult):
        lines = _fit_lines(result, shown and 2 * shown)
    else:
        lines = _diff_lines(result, shown)
    yield from lines if shown is None else shortened(lines, MOST_LINES - 2)
    yield Line()
    yield Line(f"{result.verdict}: {readable(result.summary)}", STATUS_STYLES[result.exit_status])


def shortened(lines: Iterable[Line], most: int) -> list[Line]:
    whole = [line._replace(text=text) for line in lines for text in line.text.split("\n")]
    if len(whole) <= most:
        return whole
    by_rank = sorted((line.rank, place) for place, line in enumerate(whole) if line.text)
    kept = [whole[place] for place in sorted(place for _, place in by_rank[: most - 1])]
    left_out = len(by_rank) - len(kept)
    return [*kept, *_more(left_out, 0, "line")]


def ranked(rank: Rank, lines: Iterable[Line]) -> Iterator[Line]:
    """None of them is kept before those of `rank`."""
    return (line._replace(rank=max(rank, line.rank)) for line in lines)


def _case_lines(result: CheckResult | DoctorResult, rank: Rank) -> Iterator[Line]:
    yield Line(f"binary   {result.binary}", rank=rank)
    if not result.samples.recordings:
        yield Line(f"trace    {' '.join(result.traces) or result.trace}", rank=rank)
    for place, each in enumerate(result.samples.recordings):
        text = f"trace    {each.name}" + f": {wording.samples_text(each)}" * bool(each.read)
        yield Line(text, rank=rank if place < SHOWN else Rank.DETAIL)
    if result.flags:
        yield Line(f"flags    {' '.join(result.flags)}", rank=rank)
    if result.samples.read:
        yield Line(f"samples  {wording.samples_text(result.samples)}", rank=rank)
    if text := wording.shortfalls_text(result.samples):
        yield Line(f"profile  {text}", rank=rank)


def cause_lines(
    label: str, cause: Cause, style: str = "bold yellow", rank: Rank = Rank.CAUSE
) -> Iterator[Line]:
    yield Line(f"{label}: {readable(cause.text)}", style, rank)
    if cause.remedy:
        yield Line(f"  hint: {cause.remedy}", rank=rank)


def _doctor_lines(result: DoctorResult, shown: int | None) -> Iterator[Line]:
    for cause in result.problems:
        yield from cause_lines(f"problem [{cause.code}]", cause, "bold red")
    yield from [Line()] * bool(result.problems)
    yield from _case_lines(result, Rank.EVIDENCE)
    yield from _share_lines("process", result.processes, shown)
    yield from _share_lines("file", result.files, shown)
    yield from [Line()] * bool(result.notes)
    for cause in result.notes:
        yield from cause_lines(f"note [{cause.code}]", cause, "yellow", Rank.NOTE)


def _share_lines(noun: str, shares: tuple[Share, ...], shown: int | None) -> Iterator[Line]:
    if shares:
        yield Line()
        yield Line(f"{'read':>12} {'used':>12}  {noun}", "dim")
    for share in shares[:shown]:
        drops = f"  (dropped: {wording.drops_text(share)})" if share.dropped else ""
        yield Line(f"{share.read:>12,} {share.used:>12,}  {wording.share_name(share)}{drops}")
    yield from _more(len(shares), shown, "row")


def _fit_lines(result: FitResult, shown: int | None) -> Iterator[Line]:
    for cause in result.problems:
        yield from cause_lines(f"problem [{cause.code}]", cause, "bold red")
    yield Line(f"binary   {result.binary}")
    yield Line(f"profile  {result.profile}")
    yield Line()
    for fate in filter(result.weights.of, Fate):
        yield Line(f"{percent(result.weights.share(fate)):>8}  {fit.FATES[fate]}", "", Rank.VERDICT)
    yield from [Line()] * bool(result.misfits)
    hints = {}
    for misfit in result.misfits[:shown]:
        cause, share = fit.cause_of(misfit), percent(misfit.weights.total / result.weights.total)
        text = (
            f"{share:>8}  {function_name(misfit.function)} [{cause.code}]: {readable(cause.text)}"
        )
        yield Line(text, "dim" if misfit.weights.unknown else "yellow")
        hints[cause.remedy] = Line(f"hint: {cause.remedy}", rank=Rank.NOTE)
    yield from _more(len(result.misfits), shown, "function")
    yield from (line for remedy, line in hints.items() if remedy and not result.passed)
    for cause in result.notes:
        yield from cause_lines(f"note [{cause.code}]", cause, "yellow", Rank.NOTE)


def _check_lines(result: CheckResult, shown: int | None) -> Iterator[Line]:
    yield from answer_lines(result.deciding)
    for each in result.upgrade.measurements if result.upgrade else ():
        yield _measurement_line(each)
    yield Line()
    yield from _case_lines(result, Rank.NOTE)
    for judgement in result.judgements:
        decides = judgement is result.deciding
        yield Line()
        yield Line(wording.subject_text(judgement), "bold")
        lines = chain([] if decides else _cause_lines(judgement), _detail_lines(judgement, shown))
        # Of a tool that passes an upgrade, the changes matter more than the stages.
        matters = decides and (judgement.exit_status or not result.upgrade)
        yield from _indented(ranked(Rank.CAUSE if matters else Rank.DETAIL, lines))
        if len(result.judgements) > 1:
            text = f"  {judgement.verdict}: {readable(judgement.summary)}"
            yield Line(text, STATUS_STYLES[judgement.exit_status])
    if result.upgrade:
        old, new = result.judgements
        yield Line()
        yield Line(f"from {old.subject} to {new.subject}", "bold")
        yield from _indented(_upgrade_lines(result.upgrade, shown))


def judgement_lines(judgement: Judgement, shown: int | None = SHOWN) -> Iterator[Line]:
    yield from answer_lines(judgement)
    yield from _detail_lines(judgement, shown)


def answer_lines(judgement: Judgement) -> Iterator[Line]:
    """The three answers, the cause, and what mends it."""
    for each in judgement.answers:
        text = f"{each.question:<11} {each.reply:<8} {readable(each.text)}"
        yield Line(text, _REPLY_STYLES[each.reply], Rank.VERDICT)
    yield from _cause_lines(judgement)
    if judgement.mend:
        yield Line(f"mend with: {judgement.mend}", "bold", Rank.VERDICT)


def _cause_lines(judgement: Judgement) -> Iterator[Line]:
    """Those of the recording come before the conversion's bugs, and the others after."""
    recording = judgement.answer(Question.RECORDING)
    first = recording.causes if recording else ()
    for cause in first:
        yield from cause_lines(f"cause [{cause.code}]", cause)
    yield from _finding_lines(judgement)
    for cause in judgement.causes:
        if cause not in first:
            yield from cause_lines(f"cause [{cause.code}]", cause)


def _finding_lines(judgement: Judgement | MergeResult) -> Iterator[Line]:
    for finding in judgement.findings:
        allowed = " (allowed)" if judgement.allowed else ""
        yield Line(f"known bug {finding.id}{allowed}: {finding.title}", "bold yellow", Rank.CAUSE)
        if finding.size:
            yield Line(f"  it {verdicts.size_text(finding.size)}", rank=Rank.CAUSE)
        for text in filter(None, (finding.explanation, finding.report)):
            yield Line(f"  {text}", rank=Rank.NOTE)
        if finding.remedy:
            yield Line(f"  hint: {finding.remedy}", rank=Rank.CAUSE)


def _detail_lines(judgement: Judgement, shown: int | None) -> Iterator[Line]:
    yield from map(_stage_line, judgement.stages)
    if stage := judgement.first_divergence:
        yield from _divergence_lines(stage, judgement, shown)
    yield from _unverified_lines(judgement, shown)
    for note in judgement.notes:
        rank = Rank.CAUSE if note.code in _DECISIVE_NOTES else Rank.NOTE
        yield Line(f"note: {readable(note.text)}", "yellow", rank)
    if judgement.first_divergence and judgement.reproduce:
        yield Line(f"reproduce: {judgement.reproduce}", "dim", Rank.NOTE)


def _stage_line(stage: StageResult) -> Line:
    text = f"{stage.stage:<10}  {stage.state:<10}  {wording.stage_text(stage)}"
    return Line(text, _STATE_STYLES.get(stage.state, "yellow"))


def _divergence_lines(
    stage: StageResult, judgement: Judgement, shown: int | None
) -> Iterator[Line]:
    yield Line()
    yield Line(f"first stage that diverges: {stage.stage}", "bold")
    if stage.failure:
        log = stage.failure.log.splitlines()
        yield from (Line(f"  | {text}") for text in log[-2 * shown if shown else 0 :])
    if judgement.witness:
        for label, text in wording.witness_facts(judgement.witness):
            yield Line(f"  {label:<10} {text}")
    if stage.command:
        yield Line(f"  {'command':<10} {stage.command}", rank=Rank.DETAIL)
    if stage.comparison:
        yield Line()
        yield from difference_lines(stage.comparison, ("expected", "found"), shown)
    for later in judgement.stages:
        # The raw profile's differences only repeat the final one's.
        if later.state is State.DIFFER and later.stage not in (stage.stage, Stage.RAW):
            assert later.comparison
            yield Line()
            yield Line(f"later stage: {later.stage}", "bold", Rank.DETAIL)
            lines = difference_lines(later.comparison, ("expected", "found"), shown)
            yield from ranked(Rank.DETAIL, lines)
    yield Line()


def _unverified_lines(judgement: Judgement, shown: int | None) -> Iterator[Line]:
    if judgement.unverified:
        share = percent(judgement.unverified_percent / 100)
        functions = counted(len(judgement.unverified), "function")
        yield Line(f"not verified: {functions}, {share} of the counts", "yellow")
        for each in judgement.unverified[:shown]:
            yield Line(f"  {function_name(each.function)}: {each.reason}")
        yield from _indented(_more(len(judgement.unverified), shown, "function"))


def difference_lines(
    comparison: Comparison, sides: tuple[str, str], shown: int | None = SHOWN
) -> Iterator[Line]:
    yield Line(f"{sides[0]:>12} {sides[1]:>12} {'change':>10}", "dim")
    for function in comparison.functions[:shown]:
        weights = f"weight {function.expected_weight:,} -> {function.actual_weight:,}"
        if function.function or function.distance:
            yield Line(f"{function_name(function.function)}  ({weights})", "bold")
        for each in function.differences[:shown]:
            yield Line(
                f"{wording.value_text(each.expected):>12} {wording.value_text(each.actual):>12} "
                f"{wording.change_text(each):>10}  {wording.entry_text(each.entry)}"
            )
        yield from _indented(_more(len(function.differences), shown, "difference"))
    yield from _more(len(comparison.functions), shown, "function")


def _upgrade_lines(upgrade: Upgrade, shown: int | None) -> Iterator[Line]:
    yield from (Line(_stage_line(stage).text, rank=Rank.NOTE) for stage in upgrade.stages)
    yield from _lost_lines(upgrade.lost_hot_functions, shown)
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
            text = f"           {function_name(function.function)}  ({weights})"
            yield Line(text, rank=Rank.NOTE)
    if change.undo:
        yield Line(f"undo with  {change.undo}")
    yield Line(f"reproduce  {change.reproduce}", "dim", Rank.DETAIL)


def _merge_lines(result: MergeResult, shown: int | None) -> Iterator[Line]:
    for cause in result.problems:
        yield from cause_lines(f"problem [{cause.code}]", cause, "bold red")
    yield from _finding_lines(result)
    yield from [Line()] * bool(result.problems or result.findings)
    version = f" (LLVM {result.tool_version})" * bool(result.tool_version)
    yield Line(f"{'tool' if result.command else 'merge':<9}{result.subject}{version}")
    yield from (Line(f"part     {merge.part_text(part)}") for part in result.parts[:shown])
    yield from _more(len(result.parts), shown, "part")
    for cause in result.notes:
        rank = Rank.CAUSE if cause.code in _DECISIVE_NOTES else Rank.NOTE
        yield from cause_lines(f"note [{cause.code}]", cause, "yellow", rank)
    if result.failure:
        log = result.failure.log.splitlines()
        yield from (Line(f"  | {text}") for text in log[-2 * shown if shown else 0 :])
    if result.command and (shown is None or (result.exit_status and len(result.parts) <= shown)):
        yield Line(f"command  {result.command}", "dim", Rank.DETAIL)
    if result.comparison:
        yield Line(f"compared {wording.comparison_text(result.comparison)}")
    if result.comparison and result.comparison.differing and (shown is None or not result.passed):
        yield Line()
        yield from difference_lines(result.comparison, ("expected", "found"), shown)


def _diff_lines(result: DiffResult, shown: int | None) -> Iterator[Line]:
    yield Line(f"A  {result.first}", rank=Rank.CAUSE)
    yield Line(f"B  {result.second}", rank=Rank.CAUSE)
    yield from map(_measurement_line, result.measurements)
    yield from _lost_lines(result.lost_hot_functions, shown)
    for note in result.notes:
        yield Line(f"note: {note.text}", "yellow", Rank.CAUSE)
    if result.comparison.differing:
        yield Line(f"differences: {wording.comparison_text(result.comparison)}", rank=Rank.CAUSE)
        if result.drift and result.measurements:
            yield from _drift_lines(result.drift, shown)
        if shown is None or not result.passed:
            yield Line()
            yield from difference_lines(result.comparison, ("A", "B"), shown)


def _drift_lines(drift: Drift, shown: int | None) -> Iterator[Line]:
    yield Line(f"by source function: overlap {percent(drift.overlap)}", rank=Rank.CAUSE)
    for move in drift.moves[:shown]:
        shares = f"{percent(move.before):>8} -> {percent(move.after):>7}"
        yield Line(f"{shares}  {function_name(move.function)}")


def _measurement_line(measurement: Measurement) -> Line:
    outcome, style = ("ok", "green") if measurement.passed else ("FAILED", "red")
    return Line(f"{outcome:<7}{wording.measurement_text(measurement)}", style, Rank.VERDICT)


def _lost_lines(names: tuple[str, ...], shown: int | None) -> Iterator[Line]:
    for name in names[:shown]:
        yield Line(f"hot function lost: {function_name(name)}", "yellow", Rank.CAUSE)
    yield from _more(len(names), shown, "function")


def _more(count: int, shown: int | None, noun: str) -> Iterator[Line]:
    if shown is not None and count > shown:
        yield Line(
            f"... and {counted(count - shown, 'more ' + noun)} (--all lists them)",
            "dim",
            Rank.DETAIL,
        )


def _indented(lines: Iterable[Line]) -> Iterator[Line]:
    return (line._replace(text=line.text and f"  {line.text}") for line in lines)
