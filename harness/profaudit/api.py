"""`profaudit check`, `diff` and `doctor`, for Python programs. See docs/ci.md."""

import os
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from profaudit.compare.thresholds import Thresholds
from profaudit.converters.case import Allowance, Case, Limits, Settings
from profaudit.results import Result
from profaudit.results.check import CheckResult, DiffResult, Judgement, Verdict
from profaudit.results.doctor import DoctorResult
from profaudit.results.fit import FitResult
from profaudit.results.merge import MergeResult
from profaudit.tools import Tool, ToolKind, UnresponsiveToolError, identify
from profaudit.tools.identity import IDENTIFY_SECONDS
from profref.diagnostics import InputError, ProfrefError, UsageError

__all__ = [
    "Allowance",
    "CheckResult",
    "DiffResult",
    "DoctorResult",
    "FitResult",
    "InputError",
    "MergeResult",
    "ProfrefError",
    "UsageError",
    "Verdict",
    "check",
    "check_merge",
    "diff",
    "doctor",
    "fit",
    "report",
]

PathLike = str | os.PathLike[str]


def check(
    binary: PathLike,
    trace: PathLike | Iterable[PathLike],
    *,
    profile: PathLike | None = None,
    tool: PathLike | Tool | None = None,
    old_tool: PathLike | Tool | None = None,
    flags: Sequence[str] = (),
    llvm_version: int | None = None,
    allow: Iterable[str | Allowance] = (),
    allow_file: PathLike | None = None,
    max_unverified: float = 0.5,
    timeout: float | None = None,
    final_only: bool = False,
    salvage: bool = False,
    truth: PathLike | None = None,
    announce: Callable[[str], None] | None = None,
    tolerate: float | None = None,
    strict: bool = False,
    max_loss: float = 50.0,
    min_samples: int | None = None,
    min_density: float | None = None,
    min_overlap: float | None = None,
    max_hot_lost: int | None = None,
    max_total_change: float | None = None,
    min_source_overlap: float | None = None,
) -> CheckResult:
    """Judge a `profile`, a `tool`, or the upgrade from `old_tool` to `tool`.

    `trace` may be several recordings of the binary.
    The result is true if the command would exit 0. Where it would exit 2, this raises.
    """
    from profaudit.check import audit
    from profaudit.check.allow import allowances
    from profaudit.check.spool import spooled, with_given_names

    if (profile is None) == (tool is None) or (old_tool and not tool):
        raise UsageError("nothing, or too much, to check", remedy="give a profile or a tool")
    if isinstance(flags, str) or isinstance(allow, str):
        raise TypeError("`flags` and `allow` are lists of strings, not strings")
    thresholds = Thresholds(min_overlap, max_hot_lost, max_total_change, min_source_overlap)
    if thresholds != Thresholds() and not old_tool:
        raise UsageError(
            "--min-overlap, --min-source-overlap, --max-hot-lost and --max-total-change "
            "bound an upgrade",
            remedy="give two tools, the old one first",
        )
    settings = Settings(
        llvm_version,
        allowances(allow, Path(allow_file) if allow_file else None),
        max_unverified,
        timeout,
        final_only,
        Path(truth) if truth else None,
        announce,
        tolerate=tolerate,
        strict=strict,
        limits=Limits(max_loss, min_samples, min_density),
        thresholds=thresholds,
    )
    traces = _traces(trace)
    if truth and len(traces) > 1:
        raise UsageError("--truth is of one recording", remedy="check each recording by itself")
    inputs = [Path(path) for path in (binary, *traces, profile) if path is not None]
    with spooled(*inputs) as (paths, names):
        case = Case(paths[0], paths[1], tuple(flags), salvage, tuple(paths[2 : 1 + len(traces)]))
        audit.require_inputs(case)
        if tool is None:
            result = audit.check_profile(case, paths[-1], settings)
        else:
            tools = [_identify(each, timeout) for each in (old_tool, tool) if each is not None]
            result = audit.check_tools(case, tools, settings)
    return with_given_names(result, names)


def check_merge(
    parts: Iterable[PathLike | tuple[int, PathLike]],
    *,
    profile: PathLike | None = None,
    tool: PathLike | None = None,
    flags: Sequence[str] = (),
    allow: Iterable[str | Allowance] = (),
    allow_file: PathLike | None = None,
    tolerate: float | None = None,
    strict: bool = False,
    timeout: float | None = None,
    announce: Callable[[str], None] | None = None,
) -> MergeResult:
    """Is `profile`, or what `tool` writes, the merge of `parts`? Each is a file, a folder, or a
    pair of a weight and one of those. The result is true if the command would exit 0."""
    from profaudit.check.allow import allowances
    from profaudit.merge import audit
    from profaudit.merge.inputs import weighted

    if (profile is None) == (tool is None):
        raise UsageError("nothing, or too much, to check", remedy="give a profile or a tool")
    if any(isinstance(each, str) for each in (parts, flags, allow)):
        raise TypeError("`parts`, `flags` and `allow` are lists, not strings")
    pairs = (each if isinstance(each, tuple) else (1, each) for each in parts)
    inputs = [weighted(weight, Path(path)) for weight, path in pairs]
    allowed = allowances(allow, Path(allow_file) if allow_file else None)
    settings = Settings(
        allow=allowed, timeout=timeout, announce=announce, tolerate=tolerate, strict=strict
    )
    merged = None if profile is None else Path(profile)
    return audit.check_merge(inputs, merged, tool, tuple(flags), settings)


def diff(
    first: PathLike,
    second: PathLike,
    *,
    min_overlap: float | None = None,
    max_hot_lost: int | None = None,
    max_total_change: float | None = None,
    min_source_overlap: float | None = None,
) -> DiffResult:
    """Compare two profiles: exactly, or within the thresholds given. Shares are percentages."""
    from profaudit.check.diff import diff_files

    limits = Thresholds(min_overlap, max_hot_lost, max_total_change, min_source_overlap)
    return diff_files(Path(first), Path(second), limits)


def doctor(
    binary: PathLike,
    trace: PathLike | Iterable[PathLike],
    *,
    converter: str = "profgen",
    flags: Sequence[str] = (),
    salvage: bool = False,
    announce: Callable[[str], None] = lambda _: None,
    max_loss: float = 50.0,
    min_samples: int | None = None,
    min_density: float | None = None,
) -> DoctorResult:
    """Account for every sample, for `profgen` or `perf2bolt`. The result is true if healthy."""
    from profaudit.check.audit import require_inputs
    from profaudit.check.spool import spooled, with_given_names
    from profaudit.doctor.diagnosis import diagnose

    if isinstance(flags, str):
        raise TypeError("`flags` is a list of strings, not a string")
    with spooled(Path(binary), *_traces(trace)) as (paths, names):
        case = Case(paths[0], paths[1], tuple(flags), salvage, tuple(paths[2:]))
        require_inputs(case)
        limits = Limits(max_loss, min_samples, min_density)
        result = diagnose(case, ToolKind(converter), limits=limits, announce=announce)
    return with_given_names(result, names)


def fit(
    binary: PathLike,
    profile: PathLike,
    *,
    min_applied: float = 90.0,
    debug_binary: PathLike | None = None,
) -> FitResult:
    """How much of `profile` will clang or llvm-bolt apply to this build? The result is true if it
    is at least the percentage `min_applied`."""
    from profaudit.check.spool import spooled, with_given_names
    from profaudit.fit.assess import assess

    if not 0 <= min_applied <= 100:
        raise UsageError(f"min_applied is {min_applied}", remedy="give a percentage from 0 to 100")
    with spooled(Path(binary), Path(profile)) as (paths, names):
        debug = Path(debug_binary) if debug_binary else None
        result = assess(paths[0], paths[1], min_applied, debug)
    return with_given_names(result, names)


def report(result: Result) -> str:
    """What the command would print."""
    from profaudit.report import terminal

    return terminal.plain(terminal.result_lines(result))


def _traces(trace: PathLike | Iterable[PathLike]) -> list[Path]:
    traces = [Path(trace)] if isinstance(trace, str | os.PathLike) else list(map(Path, trace))
    if not traces:
        raise UsageError("the list of recordings is empty", remedy="give at least one trace")
    return traces


def _identify(tool: PathLike | Tool, timeout: float | None) -> Tool | Judgement:
    from profaudit.check.audit import unresponsive

    if isinstance(tool, Tool):
        return tool
    try:
        return identify(tool, timeout=timeout or IDENTIFY_SECONDS)
    except UnresponsiveToolError as error:
        return unresponsive(os.fspath(tool), error)
