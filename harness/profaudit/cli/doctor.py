"""Say where a recording's samples go, and give every cause of a loss with its remedy. Runs no
other program. The converter's own flags go last, after `--`. Exits 0 if the recording is healthy,
1 if there is a problem, 2 on bad input."""

import argparse
from pathlib import Path

from profaudit import api
from profaudit.cli.options import LIMITS, add_limit_arguments, chosen
from profaudit.cli.progress import progress
from profaudit.cli.reports import add_report_arguments, report
from profaudit.tools import ToolKind


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s --binary B --trace T [--for profgen|perf2bolt] [options] [-- FLAGS]"
    add = parser.add_argument
    add("--binary", type=Path, metavar="B", required=True, help="the ELF file that was profiled")
    add(
        "--trace",
        type=Path,
        metavar="T",
        required=True,
        action="append",
        help="perf.data or perf script text; once for each recording",
    )
    add(
        "--for",
        dest="converter",
        choices=[kind.value for kind in ToolKind],
        default=ToolKind.PROFGEN.value,
        help="the converter that is to read the trace (default: profgen)",
    )
    add("--salvage", action="store_true", help="skip a damaged trace's unsound records")
    add_limit_arguments(parser)
    add_report_arguments(parser, listed="process and file")


def run(args: argparse.Namespace) -> int:
    return report(args, [args.binary, *args.trace], lambda: _diagnose(args))


def _diagnose(args: argparse.Namespace) -> api.DoctorResult:
    with progress() as announce:
        return api.doctor(
            args.binary,
            args.trace,
            converter=args.converter,
            flags=args.rest,
            salvage=args.salvage,
            announce=announce,
            **chosen(args, *LIMITS),
        )
