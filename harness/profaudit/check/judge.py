"""The second question: is the profile what these samples give?"""

from dataclasses import replace

from profaudit.compare.comparison import Comparison
from profaudit.converters.case import Settings
from profaudit.converters.reference import BY_PRODUCTS, Outcome, Reference, Run
from profaudit.converters.runner import unknown_flag
from profaudit.results.check import (
    FailureKind,
    Judgement,
    Obstacle,
    ObstacleKind,
    Stage,
    StageResult,
    State,
    Verdict,
)

FUNCTIONS_TRACED = 5


def judge(reference: Reference, outcome: Outcome, settings: Settings) -> Judgement:
    """By the stages alone. The ledger has not been asked yet."""
    stages = judge_stages(reference, outcome)
    product = outcome.runs[reference.product].output
    unverified, share = reference.unverified(product)
    judgement = Judgement(
        outcome.subject,
        Verdict.AGREE,
        kind=reference.kind,
        version=outcome.tool.version if outcome.tool else None,
        judged_as=reference.llvm_version,
        stages=stages,
        unverified=unverified,
        unverified_percent=share,
        notes=(*reference.notes(), *(product.notices if product else ())),
        obstacle=_obstacle(reference, stages, share, settings),
    )
    first = judgement.first_divergence
    if first is None:
        return replace(judgement, verdict=Verdict.INCONCLUSIVE) if judgement.obstacle else judgement
    settings.step("looking for the cause")
    judgement = replace(
        judgement,
        verdict=Verdict.TOOL_FAILURE if any(s.failure for s in stages) else Verdict.NEW_DIVERGENCE,
        witness=reference.witness(first.comparison) if first.comparison else None,
    )
    if first.comparison and not settings.conversion_only:
        return replace(judgement, sources=_sources(reference, first.comparison))
    return judgement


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


def _obstacle(
    reference: Reference, stages: tuple[StageResult, ...], unverified: float, settings: Settings
) -> Obstacle | None:
    if unverified > settings.max_unverified:
        return Obstacle(ObstacleKind.UNVERIFIED, limit=settings.max_unverified)
    for each in stages:
        if each.stage is reference.product and each.state is State.EMPTY:
            return Obstacle(ObstacleKind.EMPTY, each.stage)
        if each.stage in (reference.product, *BY_PRODUCTS) and each.state is State.NOT_JUDGED:
            return Obstacle(ObstacleKind.NOT_JUDGED, each.stage, each.reason)
    return None


def _sources(reference: Reference, comparison: Comparison) -> dict[str, str]:
    worst = (each for each in comparison.functions[:FUNCTIONS_TRACED] if each.function)
    places = {each.function: reference.source_of(each.differences[0].entry) for each in worst}
    return {function: place for function, place in places.items() if place}
