"""`profaudit check --truth`: one more stage, whose expected values owe nothing to the reference."""

from dataclasses import replace
from pathlib import Path

from profaudit.check.case import Settings
from profaudit.check.perf2bolt import Perf2boltReference
from profaudit.check.profgen import ProfgenReference
from profaudit.check.reference import Outcome, Reference
from profaudit.check.result import Judgement, Stage, StageResult, State, Verdict
from profaudit.check.runner import run_stage
from profaudit.compare.comparison import Comparison, compare
from profaudit.compare.table import Entry, Kind
from profaudit.oracle.counters import COUNTER_FLAGS, judge_counters
from profaudit.oracle.edges import judge_fdata
from profaudit.oracle.entries import judge_entry_counts
from profaudit.oracle.evidence import read_truth
from profaudit.oracle.relation import Relation
from profaudit.truth.truthfile import Truth
from profref.diagnostics import Diagnostics, InputError, Notice, UnsupportedError
from profref.image.binary import Image
from profref.model.counters import CounterProfile
from profref.model.fdata import Fdata
from profref.model.profile import Profile

_SHORTEN_CONTEXTS = ("csprof-max-context-depth", "csprof-max-unsymbolized-context-depth")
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
        stage = StageResult(Stage.TRUTH, State.NOT_JUDGED, reason=error.message)
        return _ruled(judgement, stage, f"cannot judge by the ground truth: {error.message}")
    notes = (Notice("ground-truth", f"ground truth, {relation}") for relation in relations)
    judgement = replace(judgement, notes=(*judgement.notes, *notes))
    comparison = _comparison(relations)
    if broken := [relation for relation in relations if relation.violations]:
        stage = StageResult(Stage.TRUTH, State.DIFFER, comparison)
        where = f"{broken[0].name}, {broken[0].violations[0]}"
        return _ruled(judgement, stage, f"{outcome.subject} differs from what ran: {where}")
    if comparison.vacuous:
        stage = StageResult(Stage.TRUTH, State.EMPTY, comparison)
        return _ruled(judgement, stage, "nothing to compare with the ground truth")
    stage = StageResult(Stage.TRUTH, State.AGREE, comparison)
    return replace(judgement, stages=(*judgement.stages, stage))


def _ruled(judgement: Judgement, stage: StageResult, summary: str) -> Judgement:
    """A divergence from the reference keeps its verdict, since it names the cause better."""
    judgement = replace(judgement, stages=(*judgement.stages, stage))
    if stage.state is State.DIFFER and judgement.verdict in (Verdict.AGREE, Verdict.INCONCLUSIVE):
        return replace(judgement, verdict=Verdict.NEW_DIVERGENCE, summary=summary)
    if judgement.verdict is Verdict.AGREE:
        return replace(judgement, verdict=Verdict.INCONCLUSIVE, summary=summary)
    return judgement


def _require_same_recording(truth: Truth, path: Path, reference: Reference) -> None:
    if isinstance(reference, Perf2boltReference) and reference.options.preaggregated:
        return
    read, recorded = reference.diagnostics.account.read, len(truth.sampled_frames)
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
    if isinstance(reference, ProfgenReference):
        relations = judge_counters(truth, reference.image, _counters(reference, outcome, settings))
        profile, options = output.value, reference.options
        whole = not (options.trim_cold_profile or options.use_md5)
        if isinstance(profile, Profile) and whole and not reference.raw.context_sensitive:
            relations.append(judge_entry_counts(truth, reference.image, profile))
        return relations
    assert isinstance(reference, Perf2boltReference)
    if not isinstance(output.value, Fdata):
        raise UnsupportedError("it judges fdata, not YAML", remedy=_WITHOUT_TRUTH)
    if reference.options.impute_trace_fall_through or reference.options.max_samples is not None:
        raise UnsupportedError("FLAGS add counts or leave samples out", remedy=_WITHOUT_TRUTH)
    image = Image(reference.case.binary, Diagnostics(), use_probes=False)
    return judge_fdata(truth, image, output.value, return_edges=reference.dialect.returns_are_edges)


def _counters(reference: ProfgenReference, outcome: Outcome, settings: Settings) -> CounterProfile:
    """The tool's, with whole contexts. For a ready profile, the reference's: the other stages
    have compared the profile with what follows from those."""
    if not reference.diagnostics.account.read:
        raise UnsupportedError("the input holds no samples", remedy=_WITHOUT_TRUTH)
    if reason := reference.why_not_judged(Stage.COUNTERS):
        raise UnsupportedError(reason, remedy=_WITHOUT_TRUTH)
    ours = (flag.lstrip("-").partition("=")[0] for flag in COUNTER_FLAGS)
    kept = reference.flags_without(*ours, *_SHORTEN_CONTEXTS, "format", "use-md5")
    case = replace(reference.case, flags=(*kept, *COUNTER_FLAGS, "--format=text"))
    whole = ProfgenReference(case, reference.llvm_version, reference.dialect)
    whole.image = reference.image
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
