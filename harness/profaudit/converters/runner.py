"""Run a tool on a case, stage by stage, and read what it writes."""

import re
import shlex
import shutil
import tempfile
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from profaudit.consumer.loading import loading_obstacle
from profaudit.converters import converter
from profaudit.converters.case import Settings
from profaudit.converters.merging import total
from profaudit.converters.output import Output
from profaudit.converters.reference import Reference, Run
from profaudit.results.check import Failure, FailureKind, Stage
from profaudit.tools import Ending, Execution, Tool
from profref.diagnostics import InputError, UnsupportedError
from profref.formats.detect import FileKind, detect
from profref.formats.forms import Form, forms_met
from profref.merge import Part
from profref.versions import DEFAULT, Trait, has

LOG_LINES = 12
LOG_WIDTH = 300

_UNKNOWN_FLAG = re.compile(r"Unknown command line argument '-*([^'=]+)")
_NO_PERF = re.compile("Perf not found|No perf executable found")
_FAILURES = {Ending.HUNG: FailureKind.HANG, Ending.CRASHED: FailureKind.CRASH}


def run_stages(
    tool: Tool, reference: Reference, stages: Iterable[Stage], settings: Settings
) -> dict[Stage, Run]:
    runs: dict[Stage, Run] = {}
    for stage in stages:
        runs |= run_stage(tool, reference, stage, settings)
        if (failure := runs[stage].failure) and failure.kind is FailureKind.HANG:
            break
    return runs


def run_stage(
    tool: Tool, reference: Reference, stage: Stage, settings: Settings, *, plain: bool = False
) -> dict[Stage, Run]:
    """One run. perf2bolt's also gives the statistics. `plain` rewrites the trace first."""
    if reference.case.merged:
        each = [run_stage(tool, part, stage, settings, plain=plain) for part in reference.parts]
        command = stage_command(tool, reference, stage, Path(f"{stage}.out"))
        stages = (s for s in reference.stages if all(s in runs for runs in each))
        return {s: _merged(reference, [runs[s] for runs in each], command) for s in stages}
    settings.step(f"running {tool.name}: {stage}")
    with tempfile.TemporaryDirectory(prefix="profaudit-") as name:
        folder = Path(name)
        traces = []
        for part in reference.parts:
            own = Path(tempfile.mkdtemp(dir=folder))
            traces.append(part.write_plain_input(own) if plain else _input(tool, part, own))
        kind, out = detect(traces[0]), folder / "output"
        execution = tool.run(
            _arguments(tool, reference, stage, traces, out),
            timeout=settings.timeout_for(reference.case),
            environment={"TMPDIR": name},  # So that a tool that we stop leaves no files.
        )
        run = _read_run(reference, stage, execution, out)
        files = reference.other_files(out) if run.output else {}
        others = {each: _read_run(reference, each, execution, file) for each, file in files.items()}
    if run.failure and kind is FileKind.PERF_DATA:
        run = _excuse(run, execution)
    command = stage_command(tool, reference, stage, Path(f"{stage}.out"))
    runs = {stage: run} | others | (reference.runs_in_log(execution.output) if run.output else {})
    return {stage: replace(run, command=command) for stage, run in runs.items()}


def as_run_by(tool: Tool, reference: Reference) -> Reference:
    """A tool that takes one recording is run on each, and its outputs are merged."""
    if not reference.case.others:
        return reference
    merged = reference.arguments_for_more(tool, ()) is None
    if merged == reference.case.merged:
        return reference
    return reference.of_parts(reference.parts, merged=merged)


def _arguments(
    tool: Tool, reference: Reference, stage: Stage, traces: list[Path], out: Path
) -> list[str]:
    more = reference.arguments_for_more(tool, traces[1:]) or ()
    return [*reference.tool_arguments(tool, stage, traces[0], out), *more]


def _merged(reference: Reference, runs: list[Run], command: str) -> Run:
    """The first run that gave no output stands for all."""
    parts, outputs = [], []
    for trace, run in zip(reference.case.traces, runs, strict=True):
        if run.output is None:
            failure = run.failure and replace(run.failure, text=f"{run.failure.text}, on {trace}")
            return replace(run, failure=failure)
        if run.output.value is not None:
            parts.append(Part(str(trace), run.output.value))
            outputs.append(run.output)
    if not outputs:
        return replace(runs[0], command=command)
    try:
        value = total(parts)
    except InputError as error:
        text = f"wrote files that cannot be merged ({error.message})"
        return Run(failure=Failure(FailureKind.WRONG_OUTPUT, text), command=command)
    notices = tuple(notice for each in outputs for notice in each.notices)
    output = Output(value, outputs[0].format, notices, any(e.short_summary for e in outputs))
    obstacles = (run.obstacle for run in runs if run.output in outputs and run.obstacle)
    return Run(output, command=command, obstacle=next(obstacles, None))


def _input(tool: Tool, reference: Reference, folder: Path) -> Path:
    """The trace as it is, in a format that the tool takes."""
    trace, ours = reference.case.trace, folder / "perf.data"
    if needs_perf_data(tool, trace):
        from profref.formats.perfdata.writer import write_perfdata

        with ours.open("wb") as out:
            write_perfdata(reference.open_trace(), out)
        return ours
    if reference.litters_beside_input(tool):
        ours.symlink_to(trace.resolve())
        return ours
    return trace


def needs_perf_data(tool: Tool, trace: Path) -> bool:
    """A tool that takes no perf-script text gets the same events as perf.data."""
    reads_text = tool.is_reference or converter(tool.kind).reads_text
    kind = detect(trace)
    is_too_new = kind is FileKind.PERF_TEXT and not has(tool.major or DEFAULT, Trait.READS_PERFTEXT)
    return not reads_text and (kind is FileKind.PERF_SCRIPT or is_too_new)


def stage_command(
    tool: Tool, reference: Reference, stage: Stage, out: Path, extra: Sequence[str] = ()
) -> str:
    """The run as a shell command that needs none of our temporary files."""
    steps, traces, outs = [], [], []
    for number, part in enumerate(reference.parts, 1):
        trace, suffix = part.case.trace, f".{number}" * bool(reference.case.others)
        if needs_perf_data(tool, trace):
            convert = ["profaudit", "convert", "--trace", str(trace), "--to", "perfdata"]
            trace = Path(f"converted{suffix}.data")
            is_marked = Form.DELETED_FILE in forms_met(part.diagnostics.account)
            steps.append([*convert, *["--keep-deleted"] * is_marked, "-o", str(trace)])
        traces.append(trace)
        if reference.case.merged:
            outs.append(f"{out}{suffix}")
            arguments = part.tool_arguments(tool, stage, trace, Path(outs[-1]))
            steps.append([str(tool.path), *arguments, *extra])
    if not outs:
        steps.append([str(tool.path), *_arguments(tool, reference, stage, traces, out), *extra])
    elif stage is not Stage.COUNTERS:  # No program merges those.
        steps.append([*reference.merge_command(stage), *outs, "-o", str(out)])
    return " && ".join(map(shlex.join, steps))


def drop_in_command(reference: Reference, *, exact: bool) -> str:
    """The shell command with which profref writes the right profile."""
    name = f"profref-{reference.kind}"
    tool = Tool(name, Path(name), reference.kind, None, is_reference=True)
    has_versions = any(flag.name == "llvm-version" for flag in reference.known_flags)
    is_other = has_versions and reference.llvm_version != DEFAULT
    words = [f"--llvm-version={reference.llvm_version}"] * is_other
    words += ["--exact"] * (exact and not reference.has_flag("--exact"))
    reference = as_run_by(tool, reference)
    return stage_command(tool, reference, reference.product, Path("right.prof"), words)


def unknown_flag(failure: Failure | None) -> str | None:
    """The name of the flag that the tool refused, if that is why it failed."""
    match = _UNKNOWN_FLAG.search(failure.log) if failure else None
    return match[1] if match else None


def failure_of(execution: Execution) -> Failure:
    kind = _FAILURES.get(execution.ending, FailureKind.ERROR)
    return Failure(kind, execution.describe(), execution.status, _log(execution))


def _read_run(reference: Reference, stage: Stage, execution: Execution, out: Path) -> Run:
    what = "YAML" if stage is Stage.YAML else "output"
    return read_run(execution, out, lambda path: reference.read_output(stage, path), what)


def read_run(
    execution: Execution, out: Path, read: Callable[[Path], Output], what: str = "output"
) -> Run:
    if not execution.succeeded:
        return Run(failure=failure_of(execution))
    if not out.is_file():
        kind, text = FailureKind.NO_OUTPUT, f"exited with status 0, but wrote no {what}"
        return Run(failure=Failure(kind, text, log=_log(execution)))
    try:
        return Run(read(out), obstacle=loading_obstacle(out))
    except UnsupportedError as error:
        return Run(skipped=error.message.replace(str(out), "its output"))
    except InputError as error:
        text = f"wrote the wrong kind of file ({error.message.replace(str(out), 'output')})"
        return Run(failure=Failure(FailureKind.WRONG_OUTPUT, text, log=_log(execution)))


def _excuse(run: Run, execution: Execution) -> Run:
    """A tool is not at fault if it has no way to read perf.data here."""
    if unknown_flag(run.failure) == "perfdata":
        return Run(
            skipped="this version reads no perf.data; use `profaudit convert --to perfscript`"
        )
    if _NO_PERF.search(execution.output) and not shutil.which("perf"):
        return Run(skipped="the tool needs `perf` to read perf.data, and there is none on PATH")
    return run


def _log(execution: Execution) -> str:
    """The last lines of standard error. After a crash those are a stack dump, so leave it out."""
    text = execution.stderr.strip() or execution.stdout.strip()
    lines = [line for line in text.splitlines() if not re.match(r" *#?\d+ +(0x|\S+ +0x)", line)]
    return "\n".join(line[:LOG_WIDTH] for line in lines[-LOG_LINES:])
