"""The report options that `check`, `diff` and `doctor` share, and their number formats."""

import argparse
import math
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from profaudit.cli.status import ExitStatus
from profaudit.corpus.result import CorpusResult
from profaudit.doctor.result import Result
from profref.diagnostics import ProfrefError, UnsupportedError, UsageError
from profref.formats.output import atomic_output, refuse_overwriting

Reported = Result | CorpusResult


def add_report_arguments(parser: argparse.ArgumentParser, listed: str = "difference") -> None:
    group = parser.add_argument_group("reports")
    group.add_argument("--json", action="store_true", help="print JSON instead of text")
    group.add_argument("--junit", type=Path, metavar="FILE", help="also write JUnit XML")
    group.add_argument("--html", type=Path, metavar="FILE", help="also write one HTML page")
    group.add_argument("--all", action="store_true", help=f"list every {listed}, not the largest")


def report(
    args: argparse.Namespace,
    inputs: Iterable[Path | None],
    work: Callable[[], Reported],
) -> int:
    """Do the work, write each report that was asked for, and give the exit status."""
    files = [path for path in (args.junit, args.html) if path]
    with errors_as_json(args.json):
        require_distinct(files, list(inputs))
        result = work()
        write_files(args, result)
    if args.json:
        sys.stdout.write(_json(result))
    elif Path("-") not in files:
        _show(result, everything=args.all)
    return result.exit_status


@contextmanager
def errors_as_json(wanted: bool) -> Iterator[None]:
    """With `--json`, standard output holds a document even if the command fails."""
    try:
        yield
    except ProfrefError as error:
        if wanted:
            from profaudit.report.json_report import render_error

            unsupported = isinstance(error, UnsupportedError)
            status = ExitStatus.INCONCLUSIVE if unsupported else ExitStatus.BAD_INPUT
            sys.stdout.write(render_error(error, status))
        raise


def percentage(text: str) -> float:
    """`5` and `5%` are the same."""
    try:
        value = float(text.removesuffix("%"))
    except ValueError:
        value = math.nan
    if not 0 <= value < math.inf:
        raise argparse.ArgumentTypeError(f"expected a percentage such as 5%, found {text!r}")
    return value


def require_distinct(files: list[Path], inputs: list[Path | None]) -> None:
    if len({path.resolve() for path in files}) < len(files):
        raise UsageError("two outputs name one file", remedy="give each a file of its own")
    for path in files:
        refuse_overwriting(path, *inputs)


def write_files(args: argparse.Namespace, result: Reported) -> None:
    if args.junit:
        with atomic_output(args.junit) as out:
            out.write(_junit(result).encode())
    if args.html:
        from profaudit.report import html

        with atomic_output(args.html) as out:
            out.write(html.render(result).encode())


def _json(result: Reported) -> str:
    if isinstance(result, CorpusResult):
        from profaudit.report import corpus

        return corpus.render_json(result)
    from profaudit.report import json_report

    return json_report.render(result)


def _junit(result: Reported) -> str:
    from profaudit.report import corpus, junit

    return corpus.render_junit(result) if isinstance(result, CorpusResult) else junit.render(result)


def _show(result: Reported, *, everything: bool) -> None:
    from profaudit.report import terminal

    shown = None if everything else terminal.SHOWN
    if isinstance(result, CorpusResult):
        from profaudit.report import corpus

        terminal.show(corpus.lines(result, shown))
    else:
        terminal.show(terminal.result_lines(result, shown))
