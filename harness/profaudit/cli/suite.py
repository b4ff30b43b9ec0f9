"""Run the shipped lit suite on llvm-profgen or perf2bolt, or on a script that wraps one.

A known bug is an expected failure on the versions that have it. Several tools give a matrix.
"""

import argparse
import math
import re
import sys
from pathlib import Path

from profaudit.cli.progress import progress
from profaudit.cli.reports import errors_as_json
from profaudit.cli.screen import show
from profaudit.suite import report
from profaudit.suite.run import ToolResult, find_tool, run_suite
from profref.diagnostics import UsageError
from profref.formats.output import atomic_output, refuse_overwriting


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--tool", action="append", required=True, metavar="EXE", help="may be given many times")
    add("--filter", type=_pattern, metavar="REGEX", help="run only the tests that match")
    add(
        "--timeout",
        type=_seconds,
        default=20.0,
        metavar="SECONDS",
        help="stop a run of the tool after this long (default: %(default)g)",
    )
    add("-j", "--jobs", type=_jobs, metavar="N", help="tests at once (default: one for each core)")
    add("-v", "--verbose", action="store_true", help="list every test, and whole logs of failures")
    add("--json", action="store_true", help="print JSON instead of text")
    add("--junit", type=Path, metavar="FILE", help="also write JUnit XML")


def run(args: argparse.Namespace) -> int:
    with errors_as_json(args.json):
        results = _run_tools(args)
        if args.junit:
            with atomic_output(args.junit) as out:
                out.write(report.render_junit(results).encode())
    if args.json:
        sys.stdout.write(report.render_json(results))
    elif args.junit != Path("-"):
        show(report.terminal_lines(results, verbose=args.verbose))
    return report.exit_status(results)


def _run_tools(args: argparse.Namespace) -> list[ToolResult]:
    if args.rest:
        raise UsageError(
            "the suite's tests choose the tool's flags",
            remedy="put other flags in a wrapper script",
        )
    results = [find_tool(name) for name in args.tool]
    if args.junit:
        refuse_overwriting(args.junit, *(found.tool.path for found in results if found.tool))
    with progress() as announce:
        for index, found in enumerate(results):
            if found.tool:
                announce(f"testing {found.name}")
                results[index] = run_suite(
                    found.tool, pattern=args.filter, jobs=args.jobs, timeout=args.timeout
                )
    return results


def _pattern(text: str) -> re.Pattern[str]:
    try:
        return re.compile(text)
    except re.error as error:
        raise argparse.ArgumentTypeError(f"not a regular expression: {error}") from None


def _seconds(text: str) -> float:
    if not re.fullmatch(r"\d+(\.\d+)?", text) or not 0.001 <= float(text) < math.inf:
        raise argparse.ArgumentTypeError(f"expected a positive number, found {text!r}")
    return float(text)


def _jobs(text: str) -> int:
    if not re.fullmatch(r"[1-9][0-9]*", text):
        raise argparse.ArgumentTypeError(f"expected a positive whole number, found {text!r}")
    return int(text)
