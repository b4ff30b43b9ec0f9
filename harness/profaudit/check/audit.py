"""The whole of `profaudit check`: convert, run, judge, explain."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from profaudit.check.case import Case, Settings, check_command
from profaudit.check.causes import bugs_on_damage, causes_of, noted, with_causes
from profaudit.check.forms import misread_form, unread_debug_info
from profaudit.check.judge import judge
from profaudit.check.output import BOLT_PROFILES, PROFILES, Output
from profaudit.check.reference import Outcome, Reference, Run
from profaudit.check.result import (
    CheckResult,
    FailureKind,
    Judgement,
    Stage,
    StageResult,
    State,
    Verdict,
)
from profaudit.check.runner import failure_of, run_stage, run_stages, unknown_flag
from profaudit.check.upgrade import Side, explain_upgrade
from profaudit.tools import Tool, ToolKind, UnresponsiveToolError
from profref.diagnostics import InputError, Notice, ProfrefError, UnsupportedError, UsageError
from profref.dialect import NEWEST, for_llvm
from profref.formats.detect import FileKind, detect, wrong_kind
from profref.model.profile import Profile

MEASURED_VERSIONS = frozenset({13, 14, 15, 16, 19, 22})
"""The versions that the dialects were learnt from."""


def reference_for(case: Case, kind: ToolKind, llvm_version: int = NEWEST) -> Reference:
    """Nothing is read until a stage is asked for, but the flags are checked at once."""
    llvm_version = min(llvm_version, NEWEST)
    if kind is ToolKind.PERF2BOLT:
        from profaudit.check.perf2bolt import Perf2boltReference

        return Perf2boltReference(case, llvm_version, for_llvm(llvm_version))
    from profaudit.check.profgen import ProfgenReference

    return ProfgenReference(case, llvm_version, for_llvm(llvm_version))


def require_inputs(case: Case) -> None:
    """Refuse a missing file, or the wrong kind, before anything else can be blamed."""
    if (found := detect(case.binary)) not in (FileKind.ELF, FileKind.COFF):
        raise wrong_kind(case.binary, found, "an ELF binary")
    if (found := detect(case.trace)) in (FileKind.EMPTY, FileKind.ELF, FileKind.COFF):
        raise wrong_kind(case.trace, found, "a trace (perf script text or perf.data)")


def check_profile(case: Case, profile: Path, settings: Settings) -> CheckResult:
    """Is this profile right? Its format tells which converter made it."""
    found = detect(profile)
    if found not in PROFILES | {FileKind.EMPTY}:
        raise wrong_kind(profile, found, "a profile")
    if found is FileKind.COUNTERS and not any("skip-symbolization" in f for f in case.flags):
        case = replace(case, flags=(*case.flags, "--skip-symbolization"))
    version = settings.llvm_version or NEWEST
    try:
        reference = _reference_for_profile(case, found, version)
        output = reference.read_output(reference.product, profile)
        if output.has_hashed_names:
            reference = reference.with_flag("--use-md5=1")
        _convert(reference, settings)
        outcome = Outcome(str(profile), {reference.product: Run(output)})
        judgement = _judge(reference, outcome, ["--profile", str(profile)], settings)
        if judgement.verdict is Verdict.NEW_DIVERGENCE and output.value is not None:
            judgement = _noted(judgement, _what_was_assumed(reference, output))
    except UnsupportedError as error:
        return _result(case, [_unsupported(str(profile), error)])
    return _result(case, [_with_version_note(judgement, version)], reference)


def check_tools(case: Case, tools: Sequence[Tool | Judgement], settings: Settings) -> CheckResult:
    """One tool or two. A judgement stands for one that could not be identified."""
    sound = [tool for tool in tools if isinstance(tool, Tool)]
    if len(sound) == 2:
        return check_upgrade(case, sound[0], sound[1], settings)
    result = check_tool(case, sound[0], settings) if sound else _result(case, [])
    judgements = (result.deciding if isinstance(tool, Tool) else tool for tool in tools)
    return replace(result, judgements=tuple(judgements))


def check_tool(case: Case, tool: Tool, settings: Settings) -> CheckResult:
    """Run the tool, and judge what it writes."""
    try:
        side = _try_tool(case, tool, settings)
    except UnsupportedError as error:
        return _result(case, [_unsupported(tool.name, error)])
    return _result(case, [side.judgement], side.reference)


def check_upgrade(case: Case, old: Tool, new: Tool, settings: Settings) -> CheckResult:
    """Judge each tool in its own dialect, and explain how their outputs differ."""
    if old.kind is not new.kind:
        raise UsageError(
            f"{old.name} is a {old.kind} and {new.name} is a {new.kind}",
            remedy="give two versions of one converter, the old one first",
        )
    settings = replace(settings, final_only=False)
    try:
        after = _try_tool(case, new, settings)
    except UnsupportedError as error:
        return _result(case, [_unsupported(new.name, error)])
    try:
        before = _try_old_tool(case, old, replace(settings, llvm_version=None))
    except (UnsupportedError, InputError) as error:  # The input is sound, but too new for it.
        return _result(case, [_unsupported(old.name, error), after.judgement], after.reference)
    result = _result(case, [before.judgement, after.judgement], after.reference)
    return replace(result, upgrade=explain_upgrade(before, after, settings))


def unresponsive(name: str, error: UnresponsiveToolError) -> Judgement:
    """The verdict on a tool that cannot even say what it is."""
    failure = failure_of(error.execution)
    stage = StageResult(
        Stage.FINAL, State.FAILED, failure=failure, command=error.execution.command_line
    )
    notes = (Notice("unresponsive", error.remedy),)
    return Judgement(name, Verdict.TOOL_FAILURE, error.message, stages=(stage,), notes=notes)


def _reference_for_profile(case: Case, found: FileKind, version: int) -> Reference:
    if found in BOLT_PROFILES or detect(case.trace) is FileKind.PREAGGREGATED:
        return reference_for(case, ToolKind.PERF2BOLT, version)
    if found is FileKind.EMPTY and detect(case.trace) is FileKind.PERF_DATA:
        # Either converter may have written that. It is wrong if either should have had counts.
        for kind in ToolKind:
            with suppress(ProfrefError):
                reference = reference_for(case, kind, version)
                if reference.samples().weight:
                    return reference
    return reference_for(case, ToolKind.PROFGEN, version)


def _what_was_assumed(reference: Reference, output: Output) -> Notice:
    """A file does not say how it was made, and a forgotten flag looks just like a miscount."""
    text = (
        f"it was judged as made by LLVM {reference.llvm_version} with "
        f"{' '.join(reference.case.flags) or 'no flags'}; if it was not, "
        "give --llvm-version, and its flags after `--`"
    )
    found, expected = output.value, reference.compute(reference.product)
    if isinstance(found, Profile) and isinstance(expected, Profile):
        signs = {
            "--populate-profile-symbol-list": bool(found.symbols and not expected.symbols),
            "--gen-cs-nested-profile=0": found.context_sensitive and not expected.context_sensitive,
            "--use-dwarf-correlation": expected.probe_based and not found.probe_based,
        }
        if flags := [flag for flag, is_seen in signs.items() if is_seen]:
            text += f". Its form suggests {' '.join(flags)}"
    return Notice("assumed-flags", text)


def _try_tool(case: Case, tool: Tool, settings: Settings) -> Side:
    version = settings.llvm_version or tool.major
    reference = reference_for(case, tool.kind, version or NEWEST)
    try:
        _convert(reference, settings)
    except InputError as error:
        raise _with_tool_behaviour(error, tool, reference, settings) from None
    runs = run_stages(tool, reference, [reference.product], settings)
    if _wants_earlier_stages(reference, runs[reference.product], settings):
        runs |= run_stages(tool, reference, reference.tool_stages[:-1], settings)
    outcome = Outcome(tool.name, runs, tool)
    judgement = _judge(reference, outcome, ["--tool", tool.name], settings)
    if tool.is_reference:
        text = "the tool is the reference itself, so their agreement proves little"
        judgement = _noted(judgement, Notice("self-check", text))
    return Side(reference, outcome, _with_version_note(judgement, version))


def _try_old_tool(case: Case, tool: Tool, settings: Settings) -> Side:
    """FLAGS may undo a change of policy, with a flag that the old tool never had."""
    side = _try_tool(case, tool, settings)
    flag = unknown_flag(side.outcome.runs[side.reference.product].failure)
    if flag is None or side.reference.flags_without(flag) == side.reference.flags_without():
        return side
    flags = tuple(side.reference.flags_without(flag))
    side = _try_old_tool(replace(case, flags=flags), tool, settings)
    note = Notice("flag-left-out", f"{tool.name} has no --{flag}, and was run without it")
    return side._replace(judgement=_noted(side.judgement, note))


def _convert(reference: Reference, settings: Settings) -> None:
    """The reference goes first, so that bad input is never blamed on the tool."""
    settings.step(f"converting {reference.case.trace.name} with the reference")
    try:
        reference.compute(reference.product)
    except InputError as error:
        raise with_causes(error, reference) from None


def _wants_earlier_stages(reference: Reference, product: Run, settings: Settings) -> bool:
    if product.output is None:
        return product.failure is not None and product.failure.kind is not FailureKind.HANG
    if not settings.final_only or reference.why_not_judged(reference.product):
        return True
    return not reference.compare(reference.product, product.output).agrees


def _judge(
    reference: Reference, outcome: Outcome, subject: list[str], settings: Settings
) -> Judgement:
    settings.step("comparing")
    reference = reference.settled(outcome)
    judgement = judge(reference, outcome, settings)
    if settings.truth:
        from profaudit.oracle.stage import with_truth

        judgement = with_truth(judgement, reference, outcome, settings, settings.truth)
        subject = [*subject, "--truth", str(settings.truth)]
    if judgement.first_divergence and settings.diagnose:
        causes = (*misread_form(reference, outcome, settings), *unread_debug_info(reference))
        judgement = replace(judgement, causes=(*judgement.causes, *causes))
    more = causes_of(judgement, reference, outcome, settings.diagnose)
    judgement = replace(judgement, causes=(*judgement.causes, *more))
    if settings.allow:
        from profaudit.check.allow import unknown_ids

        judgement = replace(judgement, notes=(*judgement.notes, *unknown_ids(settings.allow)))
    command = check_command(reference.case, subject, settings.llvm_version)
    return replace(judgement, reproduce=command)


def _with_tool_behaviour(
    error: InputError, tool: Tool, reference: Reference, settings: Settings
) -> InputError:
    """A damaged trace is unreadable input. But a tool that accepts one deserves a mention."""
    if error.path != str(reference.case.trace) or (error.line is None and error.offset is None):
        return error
    try:
        run = run_stage(tool, reference, reference.product, settings)[reference.product]
    except InputError:
        return error
    if run.output is None:
        return error
    ids = bugs_on_damage(reference, Outcome(tool.name, {reference.product: run}, tool))
    note = (
        f"note: {tool.name} accepts this trace and exits with status 0, "
        "so do not trust a profile that it made of it"
    )
    return noted(error, note + f" (known bug: {', '.join(ids)})" * bool(ids))


def _with_version_note(judgement: Judgement, version: int | None) -> Judgement:
    if version is None:
        text = f"the tool does not say its version, so it is judged as LLVM {NEWEST}"
        return _noted(judgement, Notice("version-unknown", f"{text}; see --llvm-version"))
    if version > NEWEST:
        text = f"LLVM {version} is newer than the reference, so it is judged as LLVM {NEWEST}"
        return _noted(judgement, Notice("version-newer", f"{text}: a difference may be new policy"))
    if version not in MEASURED_VERSIONS:
        text = f"the dialect of LLVM {version} is inferred from its neighbours', not measured"
        return _noted(judgement, Notice("version-inferred", text))
    return judgement


def _noted(judgement: Judgement, note: Notice) -> Judgement:
    return replace(judgement, notes=(*judgement.notes, note))


def _unsupported(subject: str, error: ProfrefError) -> Judgement:
    notes = (Notice("unsupported", error.remedy),)
    return Judgement(subject, Verdict.INCONCLUSIVE, error.message, notes=notes)


def _result(
    case: Case, judgements: Sequence[Judgement], reference: Reference | None = None
) -> CheckResult:
    result = CheckResult(str(case.binary), str(case.trace), case.flags, tuple(judgements))
    return replace(result, samples=reference.samples()) if reference else result
