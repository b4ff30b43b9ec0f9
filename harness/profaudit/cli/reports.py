"""The report options that `check`, `diff` and `doctor` share, and their number formats."""

import argparse
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from profaudit.cli.options import status_of
from profaudit.results import Result
from profref.cli.command import naming_shortages
from profref.diagnostics import ProfrefError, UsageError
from profref.formats.output import atomic_output, refuse_overwriting

if TYPE_CHECKING:
    from profaudit.results.corpus import CorpusResult

Reported: TypeAlias = "Result | CorpusResult"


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
        in_flags = (Path(word.split("=", 1)[-1].removeprefix("@")) for word in args.rest)
        require_distinct(files, [*inputs, *in_flags])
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
        with naming_shortages():
            yield
    except BrokenPipeError:
        raise
    except Exception as error:
        if wanted:
            from profaudit.report.json_report import render_error

            sys.stdout.write(render_error(_as_reported(error), status_of(error)))
            sys.stdout.flush()
        raise


def _as_reported(error: Exception) -> ProfrefError:
    if isinstance(error, ProfrefError):
        return error
    cause = str(error) if isinstance(error, OSError) else f"internal error: {error!r}"
    return ProfrefError(cause, remedy="see standard error")


def require_distinct(files: list[Path], inputs: list[Path | None]) -> None:
    if len({path.resolve() for path in files}) < len(files):
        raise UsageError("two outputs name one file", remedy="give each a file of its own")
    for path in files:
        refuse_overwriting(path, *inputs)


def write_files(args: argparse.Namespace, result: Reported) -> None:
    """All or none: no file takes its place until every one has been written."""
    pages = [(args.junit, _junit), (args.html, _html)]
    with ExitStack() as files:
        rendered = [(render(result).encode(), path) for path, render in pages if path]
        opened = [(text, files.enter_context(atomic_output(path))) for text, path in rendered]
        for text, out in opened:
            out.write(text)
            out.flush()


def _html(result: Reported) -> str:
    from profaudit.report import html

    return html.render(result)


def _json(result: Reported) -> str:
    if not isinstance(result, Result):
        from profaudit.report import corpus

        return corpus.render_json(result)
    from profaudit.report import json_report

    return json_report.render(result)


def _junit(result: Reported) -> str:
    from profaudit.report import corpus, junit

    return junit.render(result) if isinstance(result, Result) else corpus.render_junit(result)


def _show(result: Reported, *, everything: bool) -> None:
    from profaudit.cli.screen import show
    from profaudit.report import terminal

    shown = None if everything else terminal.SHOWN
    if not isinstance(result, Result):
        from profaudit.report import corpus

        show(corpus.lines(result, shown))
    else:
        show(terminal.result_lines(result, shown))
