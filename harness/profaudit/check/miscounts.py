"""Counts that LLVM gets wrong in most builds, as the reference then does. Agreement proves less."""

from contextlib import suppress
from dataclasses import replace

from profaudit.check.allow import may_pass
from profaudit.converters.case import Settings
from profaudit.converters.reference import Outcome, Reference
from profaudit.converters.sizes import largest
from profaudit.report.verdicts import size_text
from profaudit.results.check import Finding, Judgement, Size, Verdict
from profref.diagnostics import Notice, ProfrefError


def exact_if_that_agrees(reference: Reference, outcome: Outcome) -> Reference:
    """A profile must not fail for being right where LLVM's tool is wrong."""
    product = reference.product
    output = outcome.runs[product].output
    if output and not reference.compare(product, output).agrees and reference.may_differ_from_exact:
        with suppress(ProfrefError):
            exact = reference.exact()
            if exact.compare(product, output).agrees:
                return exact
    return reference


def with_followed_miscounts(
    judgement: Judgement, reference: Reference, settings: Settings
) -> Judgement:
    """Each is a note, unless it costs a hot function or the user asks for strictness."""
    if judgement.exit_status == 1:
        return judgement
    grave = []
    for name, size in reference.miscounts.items():
        if settings.strict or size.lost_hot_functions:
            grave.append(_finding(name, size))
        else:
            title = _finding(name, size).title
            text = f"as in LLVM, {title[0].lower()}{title[1:]}: this {size_text(size)}"
            judgement = replace(judgement, notes=(*judgement.notes, Notice(name, text)))
    if not grave:
        return judgement
    sizes = [finding.size or Size() for finding in grave]
    whole = replace(largest(sizes), moved_percent=sum(size.moved_percent for size in sizes))
    passes, notes = may_pass(grave, whole, settings)
    judgement = replace(
        judgement, findings=(*judgement.findings, *grave), notes=(*judgement.notes, *notes)
    )
    if passes and judgement.exit_status:
        return judgement
    return replace(judgement, verdict=Verdict.KNOWN_DIVERGENCE, allowed=passes)


def _finding(name: str, size: Size) -> Finding:
    from profaudit.ledger.entries import entry_named

    entry = entry_named(name)
    return Finding(name, entry.title, entry.cause, entry.remedy, entry.report, size, followed=True)
