"""Find out whether a tool goes wrong only because of how the trace was saved."""

import shlex

from profaudit.converters.case import Settings
from profaudit.converters.reference import Outcome, Reference
from profaudit.converters.runner import needs_perf_data, run_stage
from profaudit.results.check import Cause, FailureKind
from profref.formats.detect import detect
from profref.formats.forms import forms_met


def misread_form(reference: Reference, outcome: Outcome, settings: Settings) -> tuple[Cause, ...]:
    """For a wrong outcome. With a tool at hand, the form is blamed only if the plain one works."""
    odd = (part for part in reference.parts if forms_met(part.diagnostics.account))
    part = next(odd, reference.parts[0])
    case, tool = part.case, outcome.tool
    plain = reference.plain_forms.get(detect(case.trace))
    failure = outcome.runs[reference.product].failure
    if plain is None or (tool and needs_perf_data(tool, case.trace)):
        return ()
    if failure and failure.kind is FailureKind.HANG:
        return ()
    forms = "; and it ".join(form.value for form in forms_met(part.diagnostics.account))
    words = ["profaudit", "convert", "--trace", str(case.trace), "--to", plain.to, "-o", plain.file]
    words += ["--salvage"] if case.salvage else []
    words += ["--binary", str(case.binary)] if plain.needs_binary else []
    remedy = f"give the tool what this writes: {shlex.join(words)}"
    if tool is None:
        text = f"the tool may have misread the trace: it {forms}"
        return (Cause("suspect-form", text, remedy),) if forms else ()
    if not _plain_form_works(reference, outcome, settings):
        return ()
    text = f"{tool.name} misreads this form of the trace, and converts the plain form rightly"
    return (Cause("misread-form", f"{text}: the trace {forms}" if forms else text, remedy),)


def _plain_form_works(reference: Reference, outcome: Outcome, settings: Settings) -> bool:
    judged = [stage for stage in reference.tool_stages if not reference.why_not_judged(stage)]
    if not judged or outcome.tool is None:
        return False
    stage = judged[-1]
    before = outcome.runs.get(stage)
    if before and before.output and reference.compare(stage, before.output).agrees:
        return False
    output = run_stage(outcome.tool, reference, stage, settings, plain=True)[stage].output
    return output is not None and reference.compare(stage, output).agrees
