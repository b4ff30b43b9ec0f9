"""Compare two profiles by meaning, in any formats. With no threshold they must be equal; with
thresholds, B must be within every one of them from A. Exits 0 if so, 1 if not, 2 on bad input,
3 if both are empty."""

import argparse
from pathlib import Path

from profaudit import api
from profaudit.cli.options import THRESHOLDS, add_threshold_arguments, chosen
from profaudit.cli.reports import add_report_arguments, report
from profref.diagnostics import UsageError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("first", type=Path, metavar="A", help="the baseline")
    parser.add_argument("second", type=Path, metavar="B", help="the profile to judge")
    add_threshold_arguments(parser, "thresholds, for profiles of different runs")
    add_report_arguments(parser)


def run(args: argparse.Namespace) -> int:
    if args.rest:
        raise UsageError("diff takes nothing after `--`", remedy="write ./-x for a file named -x")
    return report(
        args,
        [args.first, args.second],
        lambda: api.diff(args.first, args.second, **chosen(args, *THRESHOLDS)),
    )
