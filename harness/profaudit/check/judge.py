"""From what a tool gave to a verdict."""

from dataclasses import replace

from profaudit.check.case import Settings
from profaudit.check.reference import BY_PRODUCTS, Outcome, Reference, Run
from profaudit.check.result import FailureKind, Judgement, Stage, StageResult, State, Verdict
from profaudit.check.runner import unknown_flag
from profaudit.compare.comparison import Comparison
from profaudit.report.wording import counted, function_name, percent

_PRODUCTS = {
    Stage.COUNTERS: "the counters",
    Stage.RAW: "the raw profile",
    Stage.FINAL: "the profile",
    Stage.YAML: "the YAML",
    Stage.STATISTICS: "the statistics line",
    Stage.TRUTH: "the comparison with ground truth",
}


def judge(reference: Reference, outcome: Outcome, settings: Settings) -> Judgement:
    stages = judge_stages(reference, outcome)
    product = outcome.runs[reference.product].output
    unverified, share = reference.unverified(product)
    judgement = Judgement(
        outcome.subject,
        Verdict.INCONCLUSIVE,
        summary="",
        kind=reference.kind,
        version=outcome.tool.version if outcome.tool else None,
        judged_as=reference.llvm_version,
        stages=stages,
        unverified=unverified,
        unverified_percent=share,
        notes=(*reference.notes(), *(product.notices if product else ())),
    )
    first = judgement.first_divergence
    obstacle = _obstacle(reference, judgement, settings)
    is_vacuous = any(s.stage is reference.product and s.state is State.EMPTY for s in stages)
    if first is None or is_vacuous:
        verdict = Verdict.INCONCLUSIVE if obstacle else Verdict.AGREE
        return replace(judgement, verdict=verdict, summary=obstacle or _agreement(judgement))
    from profaudit.check import known  # A check that agrees has no use for the ledger.

    settings.step("looking for the cause")
    judgement = replace(
        judgement,
        verdict=Verdict.TOOL_FAILURE if any(s.failure for s in stages) else Verdict.NEW_DIVERGENCE,
        summary=_divergence(outcome.subject, first, stages),
        witness=reference.witness(first.comparison) if first.comparison else None,
        findings=known.recognise(reference, outcome),
    )
    return _as_known(judgement, obstacle, settings) if judgement.findings else judgement


def judge_stages(reference: Reference, outcome: Outcome) -> tuple[StageResult, ...]:
    product_failed = outcome.runs[reference.product].failure is not None
    return tuple(
        _judge_stage(reference, stage, run, strict=product_failed)
        for stage in reference.stages
        if (run := outcome.runs.get(stage))
    )


def _judge_stage(reference: Reference, stage: Stage, run: Run, *, strict: bool) -> StageResult:
    result = StageResult(stage, State.NOT_JUDGED, reason=run.skipped, command=run.command)
    if stage is not reference.product and (flag := unknown_flag(run.failure)):
        return replace(result, reason=f"the tool has no --{flag}")
    if run.failure:
        # The earlier stages take flags of our choosing, which a wrapper need not cope with.
        if (
            strict
            or stage in BY_PRODUCTS
            or run.failure.kind in (FailureKind.HANG, FailureKind.CRASH)
        ):
            return replace(result, state=State.FAILED, failure=run.failure)
        return replace(result, reason=f"with this stage's flags the tool {run.failure.text}")
    if run.output is None:
        return result
    comparison = reference.compare(stage, run.output)
    if not reference.can_judge(stage, comparison):
        return replace(result, reason=reference.why_not_judged(stage))
    return replace(result, state=state_of(stage, comparison), comparison=comparison)


def state_of(stage: Stage, comparison: Comparison) -> State:
    if comparison.vacuous and stage is not Stage.STATISTICS:
        return State.EMPTY
    return State.DIFFER if comparison.differing else State.AGREE


def _obstacle(reference: Reference, judgement: Judgement, settings: Settings) -> str:
    """What stands in the way of a pass, even if nothing diverges."""
    if judgement.unverified_percent > settings.max_unverified:
        name, reason = judgement.unverified[0].function, judgement.unverified[0].reason
        return (
            f"{percent(judgement.unverified_percent / 100)} of the counts are in functions that "
            f"cannot be verified ({function_name(name)}: {reason}); "
            f"--max-unverified allows {settings.max_unverified:g}%"
        )
    agreed = [_PRODUCTS[s.stage] for s in judgement.stages if s.state is State.AGREE]
    for each in judgement.stages:
        if each.stage is reference.product and each.state is State.EMPTY:
            return "nothing to compare: the profile is empty, and so is the reference's"
        if each.stage in (reference.product, *BY_PRODUCTS) and each.state is State.NOT_JUDGED:
            verified = f" (verified: {' and '.join(agreed)})" if agreed else ""
            return f"cannot judge {_PRODUCTS[each.stage]}: {each.reason}{verified}"
    return ""


def _agreement(judgement: Judgement) -> str:
    stages = [s.stage.value for s in judgement.stages if s.state is State.AGREE]
    where = f" at {counted(len(stages), 'stage')} ({', '.join(stages)})" if len(stages) > 1 else ""
    but = counted(len(judgement.unverified), "function")
    return f"{judgement.subject} matches the reference exactly{where}" + (
        f", but for {but} not verified" if judgement.unverified else ""
    )


def _divergence(subject: str, first: StageResult, stages: tuple[StageResult, ...]) -> str:
    if failures := [each.failure for each in stages if each.failure]:
        return f"{subject} {failures[-1].text}"
    comparison = first.comparison
    assert comparison
    if comparison.expected_weight and not comparison.actual_weight:
        return (
            f"{subject} has no counts at the {first.stage} stage, "
            f"where the reference has {comparison.expected_weight:,}"
        )
    worst = comparison.functions[0].function
    return (
        f"{subject} differs from the reference in {_PRODUCTS[first.stage]}: "
        f"{comparison.differing:,} of {counted(comparison.compared, 'entry', 'entries')}"
    ) + (f", the most in {function_name(worst)}" if worst else "")


def _as_known(judgement: Judgement, obstacle: str, settings: Settings) -> Judgement:
    """A known bug is still a wrong profile. Allowing it removes no other obstacle to a pass."""
    ids = [finding.id for finding in judgement.findings]
    summary = f"{judgement.summary} (known bug: {', '.join(ids)})"
    if not settings.allow.issuperset(ids):
        return replace(judgement, verdict=Verdict.KNOWN_DIVERGENCE, summary=summary)
    if obstacle:
        return replace(judgement, verdict=Verdict.INCONCLUSIVE, summary=obstacle)
    summary += "; the allow list lets it pass"
    return replace(judgement, verdict=Verdict.KNOWN_DIVERGENCE, summary=summary, allowed=True)
