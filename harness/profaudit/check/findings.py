"""Name the known bugs behind a divergence, measure them, and see whether they may pass."""

from dataclasses import replace

from profaudit.check.allow import may_pass
from profaudit.converters.case import Settings
from profaudit.converters.reference import Outcome, Reference
from profaudit.converters.sizes import EVERYTHING, largest, size_between
from profaudit.ledger.prediction import Suspect, predict
from profaudit.ledger.recognition import recognise
from profaudit.results.check import Finding, Judgement, Size, Stage, State, Verdict
from profref.diagnostics import ProfrefError


def with_findings(
    judgement: Judgement, reference: Reference, outcome: Outcome, settings: Settings
) -> Judgement:
    """A known bug is still a wrong profile. Allowing it removes no other obstacle to a pass."""
    culprits = recognise(reference, outcome)
    if not culprits:
        return judgement
    whole = _size_of_outcome(judgement, reference, outcome)
    findings = tuple(
        _finding(each, whole if len(culprits) == 1 else _size_alone(each, reference, whole))
        for each in culprits
    )
    judgement = replace(judgement, verdict=Verdict.KNOWN_DIVERGENCE, findings=findings)
    passes, notes = may_pass(findings, whole, settings)
    judgement = replace(judgement, notes=(*judgement.notes, *notes))
    if passes and judgement.obstacle:
        return replace(judgement, verdict=Verdict.INCONCLUSIVE)
    return replace(judgement, allowed=passes)


def _finding(culprit: Suspect, size: Size) -> Finding:
    entry, effect = culprit
    explanation = f"{entry.cause} Here, {effect.trigger}."
    return Finding(entry.id, entry.title, explanation, entry.remedy, entry.report, size)


def _size_of_outcome(judgement: Judgement, reference: Reference, outcome: Outcome) -> Size:
    """In what the user takes away; or, if that cannot be judged, in the last stage that can."""
    if outcome.runs[reference.product].output is None:
        return EVERYTHING
    judged = [s.stage for s in judgement.stages if s.state in (State.AGREE, State.DIFFER)]
    stages = [stage for stage in judged if stage in (reference.product, Stage.YAML)] or judged[-1:]
    outputs = ((stage, outcome.runs[stage].output) for stage in stages)
    return largest(size_between(*reference.tables(s, output)) for s, output in outputs if output)


def _size_alone(culprit: Suspect, reference: Reference, whole: Size) -> Size:
    if culprit.effect.failure or reference.why_not_judged(reference.product):
        return whole
    try:
        output = predict(reference, [culprit.effect]).output(reference.product)
    except ProfrefError:
        return EVERYTHING
    return size_between(*reference.tables(reference.product, output))
