"""What `doctor` and the ledger have to say of a check that did not pass."""

from dataclasses import replace

from profaudit.check.reference import Outcome, Reference
from profaudit.check.result import Cause, Judgement, Stage, State, Verdict
from profref.diagnostics import InputError, ProfrefError


def doctors_causes(reference: Reference) -> tuple[Cause, ...]:
    """None where the input is not a trace that it can read."""
    from profaudit.doctor.diagnosis import diagnose

    try:
        rest = reference.kind, reference.llvm_version
        return diagnose(reference.case, *rest, known_bugs=False).problems
    except ProfrefError:
        return ()


def causes_of(
    judgement: Judgement, reference: Reference, outcome: Outcome, diagnose: bool
) -> tuple[Cause, ...]:
    """For a judgement that fails, or that had too little to compare."""
    if not _wants_causes(judgement):
        return ()
    from profaudit.check import known

    first = judgement.first_divergence
    is_late = judgement.verdict is Verdict.NEW_DIVERGENCE and first and first.stage is Stage.FINAL
    likely = known.likely_bugs(reference, outcome) if is_late else ()
    return (*likely, *(doctors_causes(reference) if diagnose else ()))


def _wants_causes(judgement: Judgement) -> bool:
    is_empty = any(s.state is State.EMPTY and s.stage is not Stage.TRUTH for s in judgement.stages)
    is_lacking = judgement.verdict is Verdict.INCONCLUSIVE and (is_empty or judgement.unverified)
    return judgement.exit_status == 1 or bool(is_lacking)


def with_causes(error: InputError, reference: Reference) -> InputError:
    """The reference's refusal of a trace gives one cause. There may be more."""
    if error.path != str(reference.case.trace):
        return error
    causes = doctors_causes(reference)
    return noted(error, *(f"cause: {cause.text} ({cause.remedy})" for cause in causes))


def bugs_on_damage(reference: Reference, outcome: Outcome) -> list[str]:
    """The ids of the known bugs by which a tool converted a trace that the reference refuses."""
    from profaudit.check import known

    case = replace(reference.case, salvage=True)
    salvaged = type(reference)(case, reference.llvm_version, reference.dialect)
    try:
        salvaged.compute(salvaged.product)
        return [finding.id for finding in known.recognise(salvaged, outcome)]
    except ProfrefError:
        return []


def noted(error: InputError, *lines: str) -> InputError:
    cause = "\n  ".join([error.cause, *lines])
    return InputError(error.path, cause, remedy=error.remedy, line=error.line, offset=error.offset)
