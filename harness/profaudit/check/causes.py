"""Why a tool went wrong, or why the reference refuses a trace."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from profaudit.check.combining import wrong_recordings
from profaudit.check.forms import misread_form
from profaudit.compare.comparison import Comparison
from profaudit.compare.table import WEIGHTS
from profaudit.converters.case import Settings
from profaudit.converters.reference import Outcome, Reference
from profaudit.report.verdicts import SEVERAL_STEPS
from profaudit.results.check import Cause, Judgement, Stage, Verdict
from profref.diagnostics import InputError, ProfrefError
from profref.dialect import for_llvm, policies
from profref.versions import measured

_LARGE = 2000
"""Entries. Up to here, other conversions cost too little to be worth sparing."""


def causes_of_divergence(
    judgement: Judgement, reference: Reference, outcome: Outcome, settings: Settings
) -> tuple[Cause, ...]:
    first, causes = judgement.first_divergence, list[Cause]()
    if first is None:
        return ()
    is_new = judgement.verdict is Verdict.NEW_DIVERGENCE and first.stage is not Stage.TRUTH
    if not settings.conversion_only:
        output = outcome.runs[reference.product].output
        if is_new and output and reference.case.others:
            named = list(wrong_recordings(reference, output))
            causes += named or [SEVERAL_STEPS] * (outcome.tool is None)
        causes += _other_versions(reference, outcome) if is_new else ()
        causes += [*misread_form(reference, outcome, settings), *reference.misread_debug_info()]
    if is_new and first.stage is Stage.FINAL:
        from profaudit.ledger.recognition import likely_bugs

        causes += likely_bugs(reference, outcome)
    return tuple(causes)


def _other_versions(reference: Reference, outcome: Outcome) -> Iterator[Cause]:
    """Versions with the same policies convert alike, so each set of them is tried once."""
    product = reference.product
    output = outcome.runs[product].output
    if output is None or _beyond_any_policy(reference.compare(product, output)):
        return
    names = [policy.name for policy in policies() if policy.tool == reference.kind]
    agrees = {tuple(getattr(reference.dialect, name) for name in names): False}
    last, versions = reference, list[int]()
    for version in reversed(measured(reference.kind)):
        key = tuple(getattr(for_llvm(version), name) for name in names)
        if agrees.get(key) is False:
            continue
        with suppress(ProfrefError):
            other = last.for_version(version)  # Neighbours share the most stages.
            if other.why_not_judged(product):
                continue
            if key not in agrees:
                agrees[key] = False
                last, agrees[key] = other, other.compare(product, output).agrees
            versions[:0] = [version] * agrees[key]
    if versions:
        yield Cause(
            "other-version",
            f"the profile agrees with the rules of LLVM {', '.join(map(str, versions))}",
            f"if that is what made it, give --llvm-version {versions[-1]}",
        )


def _beyond_any_policy(comparison: Comparison) -> bool:
    """A policy leaves some of a large profile's counts alone. Other samples leave hardly any."""
    changed = sum(
        difference.expected or 0
        for function in comparison.functions
        for difference in function.differences
        if difference.entry.kind in WEIGHTS
    )
    return comparison.compared > _LARGE and changed > 0.99 * comparison.expected_weight > 0


def with_causes(error: InputError, reference: Reference) -> InputError:
    """The reference's refusal of a trace gives one cause. There may be more."""
    if error.path != str(reference.case.trace):
        return error
    from profaudit.doctor.diagnosis import diagnose

    try:
        rest = reference.kind, reference.llvm_version
        causes = diagnose(reference.case, *rest, known_bugs=False).problems
    except ProfrefError:
        return error
    return noted(error, *(f"cause: {cause.text} ({cause.remedy})" for cause in causes))


def bugs_on_damage(reference: Reference, outcome: Outcome) -> list[str]:
    """The ids of the known bugs by which a tool converted a trace that the reference refuses."""
    case = replace(reference.case, salvage=True)
    salvaged = type(reference)(case, reference.llvm_version, reference.dialect)
    from profaudit.ledger.recognition import recognise

    try:
        salvaged.compute(salvaged.product)
        return [entry.id for entry, _ in recognise(salvaged, outcome)]
    except ProfrefError:
        return []


def noted(error: InputError, *lines: str) -> InputError:
    cause = "\n  ".join([error.cause, *lines])
    return InputError(
        error.path,
        cause,
        remedy=error.remedy,
        code=error.code,
        line=error.line,
        offset=error.offset,
    )
