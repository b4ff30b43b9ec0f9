"""Find out whether a tool goes wrong only because of how the trace or the debug info was saved."""

import shlex
from collections.abc import Iterator
from typing import TYPE_CHECKING, cast

from profaudit.check.case import Settings
from profaudit.check.reference import Outcome, Reference
from profaudit.check.result import Cause, FailureKind, Stage
from profaudit.check.runner import needs_perf_data, run_stage
from profaudit.tools import ToolKind
from profref.formats.detect import FileKind, detect
from profref.formats.forms import forms_met

if TYPE_CHECKING:
    from profaudit.check.profgen import ProfgenReference

_PLAIN_FORMS = {
    (ToolKind.PROFGEN, FileKind.PERF_SCRIPT): ("perfscript", "plain.perfscript"),
    (ToolKind.PROFGEN, FileKind.PERF_DATA): ("perfscript", "plain.perfscript"),
    (ToolKind.PERF2BOLT, FileKind.PERF_DATA): ("perfdata", "plain.data"),
    (ToolKind.PERF2BOLT, FileKind.PREAGGREGATED): ("preagg", "plain.preagg"),
}


def misread_form(reference: Reference, outcome: Outcome, settings: Settings) -> tuple[Cause, ...]:
    """For a wrong outcome. With a tool at hand, the form is blamed only if the plain one works."""
    case, tool = reference.case, outcome.tool
    plain = _PLAIN_FORMS.get((reference.kind, detect(case.trace)))
    failure = outcome.runs[reference.product].failure
    if plain is None or (tool and needs_perf_data(tool, case.trace)):
        return ()
    if failure and failure.kind is FailureKind.HANG:
        return ()
    forms = "; and it ".join(form.value for form in forms_met(reference.diagnostics.account))
    words = ["profaudit", "convert", "--trace", str(case.trace), "--to", plain[0], "-o", plain[1]]
    words += ["--salvage"] if case.salvage else []
    words += ["--binary", str(case.binary)] if plain[0] == "preagg" else []
    remedy = f"give the tool what this writes: {shlex.join(words)}"
    if tool is None:
        text = f"the tool may have misread the trace: it {forms}"
        return (Cause("suspect-form", text, remedy),) if forms else ()
    if not _plain_form_works(reference, outcome, settings):
        return ()
    text = f"{tool.name} misreads this form of the trace, and converts the plain form rightly"
    return (Cause("misread-form", f"{text}: the trace {forms}" if forms else text, remedy),)


def unread_debug_info(reference: Reference) -> Iterator[Cause]:
    """For a wrong outcome: forms of DWARF that the reference reads, and llvm-profgen does not."""
    if reference.kind is not ToolKind.PROFGEN or reference.product is Stage.COUNTERS:
        return
    profgen = cast("ProfgenReference", reference)
    debug = profgen.image.debug_file
    path = shlex.quote(str(debug.path))
    if debug is not profgen.image.elf and not profgen.options.debug_binary:
        yield Cause(
            "separate-debug-file",
            f"the DWARF is in {debug.path}, where llvm-profgen does not look for functions",
            f"pass --debug-binary={path}",
        )
    if debug.section(".zdebug_info"):
        yield Cause(
            "zdebug-sections",
            "the DWARF is in .zdebug sections, which llvm-profgen does not read",
            f"run objcopy --decompress-debug-sections {path}",
        )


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
