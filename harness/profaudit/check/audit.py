"""The whole of `profaudit check`: convert, run, judge, explain."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from profaudit.check.causes import bugs_on_damage, noted, with_causes
from profaudit.check.upgrade import Side, explain_upgrade
from profaudit.check.verdict import verdict_on
from profaudit.consumer.loading import loading_obstacle
from profaudit.converters import reference_for
from profaudit.converters.case import Case, Settings, check_command
from profaudit.converters.output import PROFILES, Output
from profaudit.converters.reference import Outcome, Reference, Run
from profaudit.converters.runner import as_run_by, failure_of, run_stage, run_stages, unknown_flag
from profaudit.report.verdicts import worded
from profaudit.results.check import (
    CheckResult,
    FailureKind,
    Judgement,
    Obstacle,
    ObstacleKind,
    Samples,
    Stage,
    StageResult,
    State,
    Verdict,
)
from profaudit.tools import Tool, ToolKind, UnresponsiveToolError
from profref.diagnostics import InputError, Notice, ProfrefError, UnsupportedError, UsageError
from profref.formats.detect import FileKind, detect, wrong_kind
from profref.versions import DEFAULT, NEWEST, measured


def require_inputs(case: Case) -> None:
    """Refuse a missing file, or the wrong kind, before anything else can be blamed."""
    if (found := detect(case.binary)) not in (FileKind.ELF, FileKind.COFF):
        raise wrong_kind(case.binary, found, "an ELF binary")
    for trace in case.traces:
        if (found := detect(trace)) in (FileKind.EMPTY, FileKind.ELF, FileKind.COFF):
            raise wrong_kind(trace, found, "a trace (perf script text or perf.data)")


def check_profile(case: Case, profile: Path, settings: Settings) -> CheckResult:
    """Is this profile right? Its format tells which converter made it."""
    found = detect(profile)
    if found not in PROFILES | {FileKind.EMPTY}:
        raise wrong_kind(profile, found, "a profile")
    version = settings.llvm_version or DEFAULT
    try:
        reference = _reference_for_profile(case, found, version)
        implied = tuple(f for f in reference.flags_for_file(found) if not reference.has_flag(f))
        for flag in implied:
            reference = reference.with_flag(flag)
        output = reference.read_output(reference.product, profile)
        reference = reference.for_profile(output)
        _convert(reference, settings)
        runs = {reference.product: Run(output, obstacle=loading_obstacle(profile))}
        outcome = Outcome(str(profile), runs, implied_flags=implied)
        side = _judge(reference, outcome, case, ["--profile", str(profile)], settings)
        judgement = side.judgement
        if judgement.verdict is Verdict.NEW_DIVERGENCE and output.value is not None:
            judgement = _noted(judgement, _what_was_assumed(reference, output))
    except UnsupportedError as error:
        return _result(case, [_unsupported(str(profile), error)])
    judgement = _with_version_note(judgement, reference.kind, version)
    return _result(reference.case if implied else case, [judgement], side.samples)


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
    return _result(case, [side.judgement], side.samples)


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
        return _result(case, [_unsupported(old.name, error), after.judgement], after.samples)
    result = _result(case, [before.judgement, after.judgement], after.samples)
    return replace(result, upgrade=explain_upgrade(before, after, settings))


def unresponsive(name: str, error: UnresponsiveToolError) -> Judgement:
    """The verdict on a tool that cannot even say what it is."""
    failure = failure_of(error.execution)
    stage = StageResult(
        Stage.FINAL, State.FAILED, failure=failure, command=error.execution.command_line
    )
    notes = (Notice("unresponsive", error.remedy),)
    obstacle = Obstacle(ObstacleKind.UNRESPONSIVE, reason=error.message)
    return worded(
        Judgement(name, Verdict.TOOL_FAILURE, stages=(stage,), notes=notes, obstacle=obstacle)
    )


def _reference_for_profile(case: Case, found: FileKind, version: int) -> Reference:
    trace = detect(case.trace)
    for file in found, trace:
        if kinds := [kind for kind in ToolKind if file in kind.files]:
            return reference_for(case, kinds[-1], version)
    if trace is FileKind.PERF_DATA:
        # Any converter may have written an empty file. It is wrong if one should have had counts.
        for kind in ToolKind:
            with suppress(ProfrefError):
                reference = reference_for(case, kind, version)
                if not reference.is_empty:
                    return reference
    return reference_for(case, next(iter(ToolKind)), version)


def _what_was_assumed(reference: Reference, output: Output) -> Notice:
    """A file does not say how it was made, and a forgotten flag looks just like a miscount."""
    text = (
        f"it was judged as made by LLVM {reference.llvm_version} with "
        f"{' '.join(reference.case.flags) or 'no flags'}; if it was not, "
        "give --llvm-version, and its flags after `--`"
    )
    if flags := reference.flags_suggested_by(output):
        text += f". Its form suggests {' '.join(flags)}"
    return Notice("assumed-flags", text)


def _try_tool(case: Case, tool: Tool, settings: Settings) -> Side:
    version = settings.llvm_version or tool.major
    reference = as_run_by(tool, reference_for(case, tool.kind, version))
    try:
        _convert(reference, settings)
    except InputError as error:
        raise _with_tool_behaviour(error, tool, reference, settings) from None
    runs = run_stages(tool, reference, [reference.product], settings)
    if _wants_earlier_stages(reference, runs[reference.product], settings):
        runs |= run_stages(tool, reference, reference.tool_stages[:-1], settings)
    outcome = Outcome(tool.name, runs, tool)
    side = _judge(reference, outcome, reference.case, ["--tool", tool.name], settings)
    judgement = side.judgement
    if tool.is_reference:
        text = "the tool is the reference itself, so their agreement proves little"
        judgement = _noted(judgement, Notice("self-check", text))
    return side._replace(judgement=_with_version_note(judgement, tool.kind, version))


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
    for part in reference.parts:
        settings.step(f"converting {part.case.trace.name} with the reference")
        try:
            part.compute(part.product)
        except InputError as error:
            raise with_causes(error, part) from None
    reference.compute(reference.product)


def _wants_earlier_stages(reference: Reference, product: Run, settings: Settings) -> bool:
    if product.output is None:
        return product.failure is not None and product.failure.kind is not FailureKind.HANG
    if not settings.final_only or reference.why_not_judged(reference.product):
        return True
    return not reference.compare(reference.product, product.output).agrees


def _judge(
    reference: Reference, outcome: Outcome, case: Case, subject: list[str], settings: Settings
) -> Side:
    judgement, samples = verdict_on(reference, outcome, settings)
    subject = [*subject, *(["--truth", str(settings.truth)] if settings.truth else [])]
    command = check_command(case, subject, settings.llvm_version)
    return Side(reference, outcome, replace(judgement, reproduce=command), samples)


def _with_tool_behaviour(
    error: InputError, tool: Tool, reference: Reference, settings: Settings
) -> InputError:
    """A damaged trace is unreadable input. But a tool that accepts one deserves a mention."""
    if error.line is None and error.offset is None:
        return error
    reference = next((p for p in reference.parts if str(p.case.trace) == error.path), reference)
    if error.path != str(reference.case.trace):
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


def _with_version_note(judgement: Judgement, kind: ToolKind, version: int | None) -> Judgement:
    if version is None:
        text = f"the tool does not say its version, so it is judged as LLVM {DEFAULT}"
        return _noted(judgement, Notice("version-unknown", f"{text}; see --llvm-version"))
    if version > NEWEST:
        text = f"LLVM {version} is newer than the reference, so it is judged as LLVM {NEWEST}"
        return _noted(judgement, Notice("version-newer", f"{text}: a difference may be new policy"))
    if version not in measured(kind):
        text = f"the dialect of LLVM {version} is inferred from its neighbours', not measured"
        return _noted(judgement, Notice("version-inferred", text))
    return judgement


def _noted(judgement: Judgement, note: Notice) -> Judgement:
    return replace(judgement, notes=(*judgement.notes, note))


def _unsupported(subject: str, error: ProfrefError) -> Judgement:
    notes = (Notice("unsupported", error.remedy),)
    obstacle = Obstacle(ObstacleKind.UNSUPPORTED, reason=error.message)
    return worded(Judgement(subject, Verdict.INCONCLUSIVE, notes=notes, obstacle=obstacle))


def _result(
    case: Case, judgements: Sequence[Judgement], samples: Samples | None = None
) -> CheckResult:
    traces = tuple(map(str, case.traces))
    rest = case.flags, tuple(judgements), samples or Samples()
    return CheckResult(str(case.binary), traces[0], *rest, traces=traces)
