"""`profaudit check --truth`: one more stage, whose expected values owe nothing to the reference."""

from dataclasses import replace
from pathlib import Path

from profaudit.compare.comparison import Comparison, compare
from profaudit.compare.table import Entry, Kind
from profaudit.converters.case import Settings
from profaudit.converters.reference import Outcome, Reference
from profaudit.converters.runner import run_stage
from profaudit.oracle.calls import judge_call_targets
from profaudit.oracle.counters import judge_counters
from profaudit.oracle.edges import judge_fdata
from profaudit.oracle.entries import judge_entry_counts
from profaudit.oracle.evidence import read_truth
from profaudit.oracle.relation import Relation
from profaudit.results.check import (
    Judgement,
    Obstacle,
    ObstacleKind,
    Stage,
    StageResult,
    State,
    Verdict,
)
from profaudit.truth.truthfile import Truth
from profref.diagnostics import InputError, Notice, UnsupportedError
from profref.model.counters import CounterProfile
from profref.model.fdata import Fdata
from profref.model.profile import Profile

_WITHOUT_TRUTH = "check without --truth"


def with_truth(
    judgement: Judgement, reference: Reference, outcome: Outcome, settings: Settings, path: Path
) -> Judgement:
    """The truth can take a pass away. It never gives one."""
    truth = read_truth(path, reference.case.binary)
    _require_same_recording(truth, path, reference)
    if outcome.runs[reference.product].output is None:
        return judgement
    settings.step("comparing with the ground truth")
    try:
        relations = _relations(truth, reference, outcome, settings)
    except UnsupportedError as error:
        return _ruled(judgement, StageResult(Stage.TRUTH, State.NOT_JUDGED, reason=error.message))
    notes = (Notice("ground-truth", f"ground truth, {relation}") for relation in relations)
    judgement = replace(judgement, notes=(*judgement.notes, *notes))
    comparison = _comparison(relations)
    if broken := [relation for relation in relations if relation.violations]:
        where = f"{broken[0].name}, {broken[0].violations[0]}"
        return _ruled(judgement, StageResult(Stage.TRUTH, State.DIFFER, comparison, reason=where))
    state = State.EMPTY if comparison.vacuous else State.AGREE
    return _ruled(judgement, StageResult(Stage.TRUTH, state, comparison))


def _ruled(judgement: Judgement, stage: StageResult) -> Judgement:
    """A divergence from the reference keeps its verdict, since it names the cause better."""
    judgement = replace(judgement, stages=(*judgement.stages, stage))
    if stage.state is State.DIFFER and judgement.verdict in (Verdict.AGREE, Verdict.INCONCLUSIVE):
        return replace(judgement, verdict=Verdict.NEW_DIVERGENCE)
    if stage.state is not State.AGREE and judgement.verdict is Verdict.AGREE:
        kind = ObstacleKind.EMPTY if stage.state is State.EMPTY else ObstacleKind.NOT_JUDGED
        obstacle = Obstacle(kind, Stage.TRUTH, stage.reason)
        return replace(judgement, verdict=Verdict.INCONCLUSIVE, obstacle=obstacle)
    return judgement


def _require_same_recording(truth: Truth, path: Path, reference: Reference) -> None:
    if reference.diagnostics.excerpt is None:  # Counts do not say how many samples they are of.
        return
    read, recorded = reference.diagnostics.account.read, truth.samples
    if read and read != recorded:
        raise InputError(
            path,
            f"belongs to a recording of {recorded} samples, but {reference.case.trace} has {read}",
            remedy="give the trace and the truth file that one `profaudit record` wrote",
        )


def _relations(
    truth: Truth, reference: Reference, outcome: Outcome, settings: Settings
) -> list[Relation]:
    output = outcome.runs[reference.product].output
    assert output
    value, image = output.value, reference.code_image
    if whole := reference.for_counters():
        relations = judge_counters(truth, image, _counters(reference, whole, outcome, settings))
        if isinstance(value, Profile) and reference.is_exhaustive:
            relations.append(judge_entry_counts(truth, image, value))
        if isinstance(value, Profile) and not (value.probe_based or output.has_hashed_names):
            # A miscount that the reference follows is judged by its size, and not here.
            relations.append(judge_call_targets(truth, image, value, reference.false_calls))
        return relations
    if not isinstance(value, Fdata):
        raise UnsupportedError("it judges fdata, not YAML", remedy=_WITHOUT_TRUTH)
    if not reference.is_exhaustive:
        raise UnsupportedError("FLAGS add counts or leave samples out", remedy=_WITHOUT_TRUTH)
    return judge_fdata(truth, image, value, return_edges=reference.dialect.returns_are_edges)


def _counters(
    reference: Reference, whole: Reference, outcome: Outcome, settings: Settings
) -> CounterProfile:
    """The tool's, with whole contexts. For a ready profile, the reference's: the other stages
    have compared the profile with what follows from those."""
    if not reference.diagnostics.account.read:
        raise UnsupportedError("the input holds no samples", remedy=_WITHOUT_TRUTH)
    if reason := reference.why_not_judged(Stage.COUNTERS):
        raise UnsupportedError(reason, remedy=_WITHOUT_TRUTH)
    counters: object
    if outcome.tool is None:
        counters = whole.compute(Stage.COUNTERS)
    else:
        run = run_stage(outcome.tool, whole, Stage.COUNTERS, settings)[Stage.COUNTERS]
        if run.output is None:
            cause = run.failure.text if run.failure else run.skipped
            raise UnsupportedError(f"asked for counters, the tool {cause}", remedy=_WITHOUT_TRUTH)
        counters = run.output.value
    assert isinstance(counters, CounterProfile)
    return counters


def _comparison(relations: list[Relation]) -> Comparison:
    """In the report, each relation stands where a function would."""
    wrong = {
        Entry(Kind.SAMPLES, relation.name, violation.place): violation
        for relation in relations
        for violation in relation.violations
    }
    expected = {entry: violation.expected for entry, violation in wrong.items()}
    actual = {entry: violation.actual for entry, violation in wrong.items()}
    true_weight = sum(relation.weight for relation in relations)
    weight = true_weight + sum(actual.values()) - sum(expected.values())
    shared = true_weight - sum(max(each.expected - each.actual, 0) for each in wrong.values())
    return replace(
        compare(expected, actual),
        compared=sum(relation.compared for relation in relations),
        expected_weight=true_weight,
        actual_weight=weight,
        overlap=shared / max(true_weight, weight, 1),
    )
