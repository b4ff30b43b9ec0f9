"""Compare two profiles by meaning, in any formats. With no threshold they must be equal; with
thresholds, B must be within every one of them from A. Exits 0 if so, 1 if not, 2 on bad input,
3 if both are empty."""

import argparse
from pathlib import Path

from profaudit import api
from profaudit.cli.reports import add_report_arguments, percentage, report
from profref.diagnostics import UsageError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("first", type=Path, metavar="A", help="the baseline")
    parser.add_argument("second", type=Path, metavar="B", help="the profile to judge")
    group = parser.add_argument_group("thresholds, for profiles of different runs")
    group.add_argument(
        "--min-overlap",
        type=_overlap,
        metavar="PERCENT",
        help="the least share of their counts that both must have in the same places",
    )
    group.add_argument(
        "--max-hot-lost",
        type=_count,
        metavar="N",
        help="how many of A's hot functions may have under a tenth of their share in B",
    )
    group.add_argument(
        "--max-total-change",
        type=percentage,
        metavar="PERCENT",
        help="how much the sum of all counts may rise or fall",
    )
    add_report_arguments(parser)


def run(args: argparse.Namespace) -> int:
    if args.rest:
        raise UsageError("diff takes nothing after `--`", remedy="write ./-x for a file named -x")
    return report(
        args,
        [args.first, args.second],
        lambda: api.diff(
            args.first,
            args.second,
            min_overlap=args.min_overlap,
            max_hot_lost=args.max_hot_lost,
            max_total_change=args.max_total_change,
        ),
    )


def _overlap(text: str) -> float:
    """Someone who writes 0.95 means 95%. Taken as 0.95%, it would let nearly anything pass."""
    value = percentage(text)
    if 0 < value <= 1 and not text.endswith("%"):
        raise argparse.ArgumentTypeError(f"{text} is ambiguous: write {100 * value:g}% or {text}%")
    if value > 100:
        raise argparse.ArgumentTypeError("an overlap is at most 100%")
    return value


def _count(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"expected a number of functions, found {text!r}")
    return int(text)
