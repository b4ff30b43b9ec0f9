"""Shrink a case that `profaudit check` fails, while the same finding holds, and write a lit test
and a draft bug report. Exits 0 if it wrote them, 2 on bad input, 3 if there is no finding."""

import argparse
import json
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from profaudit.check.audit import check_tool, require_inputs
from profaudit.check.spool import spooled, with_given_names
from profaudit.cli import reports
from profaudit.cli.check import add_case_arguments, require_one_case, seconds
from profaudit.cli.options import allowances_of
from profaudit.cli.progress import progress
from profaudit.cli.screen import show
from profaudit.converters.case import Case, Settings
from profaudit.reduce import bug_report, lit_test
from profaudit.reduce.reduction import Reduction, Size, reduce_case
from profaudit.reduce.symptom import symptom_of
from profaudit.report import json_report, terminal
from profaudit.report.terminal import Line
from profaudit.results.check import CheckResult
from profaudit.results.status import ExitStatus
from profaudit.suite.lit_runner import Outcome
from profaudit.text import counted
from profaudit.tools import Tool, identify
from profref.diagnostics import InputError, UnsupportedError, UsageError

VERSION = 1


class Written(NamedTuple):
    reduction: Reduction
    result: CheckResult
    """The check of the files that were written."""
    on_tool: Outcome
    on_reference: Outcome


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_case_arguments(parser)
    parser.usage = "%(prog)s --binary B --trace T --tool EXE [-o DIR] [options] [-- FLAGS]"
    add = parser.add_argument_group("reduction").add_argument
    add(
        "-o",
        "--output",
        type=Path,
        metavar="DIR",
        help="a new or empty folder for the test (default: reduced, or reduced-2 and so on)",
    )
    add("--seconds", type=seconds, metavar="N", help="stop shrinking after this long")
    reports.add_report_arguments(parser)


def run(args: argparse.Namespace) -> int:
    with reports.errors_as_json(args.json):
        require_one_case(args)
        if args.profile:
            raise UsageError(
                "a ready profile cannot be made again from fewer samples",
                remedy="name the converter that made it with --tool, in place of --profile",
            )
        if len(args.trace) > 1:
            raise UsageError("--trace is given twice", remedy="reduce one recording at a time")
        inputs = [args.binary, *args.trace, args.allow_file, args.truth, *map(Path, args.tool)]
        reports.require_distinct([path for path in (args.junit, args.html) if path], inputs)
        output = args.output or _unused_name()
        with _new_folder(output) as folder:
            written = _reduce(args, folder)
        result = with_given_names(written.result, {str(folder): str(output)})
        written = written._replace(result=result)
        reports.write_files(args, result)
    if args.json:
        sys.stdout.write(_render_json(written, output))
    elif Path("-") not in (args.junit, args.html):
        show(_lines(written, output, None if args.all else terminal.SHOWN))
    return ExitStatus.VERIFIED


def _reduce(args: argparse.Namespace, folder: Path) -> Written:
    with spooled(args.binary, *args.trace) as (paths, _), progress() as announce:
        case = Case(paths[0], paths[1], tuple(args.rest), args.salvage)
        settings = Settings(
            args.llvm_version,
            allowances_of(args),
            args.max_unverified,
            args.timeout,
            args.final_only,
            args.truth,
            announce,
            conversion_only=True,
        )
        require_inputs(case)
        tool = identify(args.tool[-1])  # Of two, the second decides.
        failing = check_tool(case, tool, settings)
        if failing.passed or symptom_of(failing.deciding) is None:
            raise UnsupportedError(
                f"nothing to reduce: {failing.summary}",
                remedy="give a case on which `profaudit check` exits with status 1",
            )
        reduction = reduce_case(case, tool, settings, failing, args.seconds)
        return _write(reduction, case, tool, replace(settings, truth=None), failing, folder)


def _write(
    reduction: Reduction,
    original: Case,
    tool: Tool,
    settings: Settings,
    failing: CheckResult,
    folder: Path,
) -> Written:
    case = lit_test.save_case(reduction.smallest, original, tool, folder)
    result = check_tool(case, tool, settings)
    if not reduction.symptom.persists_in(result.deciding):
        raise UnsupportedError(
            f"the finding does not come back on copies of the files: {result.summary}",
            remedy="name any separate debug info in FLAGS, with --debug-binary or --dwp",
        )
    lit_test.write_test(case, tool, result.deciding, settings, folder)
    report = bug_report.draft(reduction, case, tool, (failing, result), folder)
    (folder / bug_report.REPORT).write_text(report, errors="surrogateescape")
    settings.step("running the lit test")
    patience = 5 * settings.timeout_for(case) + 120
    on_tool, on_reference = (lit_test.run_test(folder, each, patience) for each in (tool, None))
    return Written(reduction, result, on_tool, on_reference)


def _unused_name() -> Path:
    path, number = Path("reduced"), 1
    while path.exists():
        path = Path(f"reduced-{(number := number + 1)}")
    return path


@contextmanager
def _new_folder(output: Path) -> Iterator[Path]:
    """Yields a folder whose content goes to `output` if all goes well. Nothing is replaced."""
    try:
        if output.exists() and any(output.iterdir()):
            raise UsageError(f"{output} is not empty", remedy="name a new folder with -o")
        near = next(each for each in output.resolve().parents if each.exists())
        scratch = tempfile.TemporaryDirectory(
            prefix=".reduce-", dir=output if output.exists() else near
        )
    except OSError as error:
        raise _unwritable(output, error) from error
    with scratch as name:
        try:
            yield Path(name).resolve()
            output.mkdir(parents=True, exist_ok=True)
            for path in Path(name).iterdir():
                path.rename(output / path.name)
        except OSError as error:
            raise _unwritable(output, error) from error


def _unwritable(output: Path, error: OSError) -> InputError:
    return InputError(output, f"cannot be written: {error.strerror}", remedy="choose another -o")


def _lines(written: Written, output: Path, shown: int | None) -> Iterator[Line]:
    reduction, judgement = written.reduction, written.result.deciding
    yield from terminal.result_lines(written.result, shown)
    yield Line()
    labels = f"{reduction.unit}s", "branches", "frames", "flags"
    for label, old, new in zip(labels, reduction.before, Size.of(reduction.smallest), strict=True):
        if old:
            yield Line(f"{label:9}{old:,} -> {new:,}")
    early = "" if reduction.is_minimal else ", when time ran out"
    yield Line(f"reduced  in {counted(reduction.trials, 'trial')}{early}")
    yield Line(f"report   {output / bug_report.REPORT}")
    yield Line(f"test     lit {output} -D{judgement.kind}={judgement.subject}", "bold")
    yield Line(f"         the tool: {written.on_tool}; the reference: {written.on_reference}")


def _render_json(written: Written, output: Path) -> str:
    reduction = written.reduction
    document = {
        "schema": "profaudit.reduce",
        "version": VERSION,
        "exit_status": int(ExitStatus.VERIFIED),
        "verdict": written.result.verdict,
        "summary": written.result.summary,
        "finding": str(reduction.symptom),
        "unit": reduction.unit,
        "before": reduction.before._asdict(),
        "after": Size.of(reduction.smallest)._asdict(),
        "trials": reduction.trials,
        "minimal": reduction.is_minimal,
        "test": str(output / lit_test.TEST),
        "report": str(output / bug_report.REPORT),
        "lit": {"tool": written.on_tool, "reference": written.on_reference},
        "check": json_report.to_document(written.result),
    }
    return json.dumps(document, indent=1) + "\n"
