"""Say how much of a profile clang or llvm-bolt will apply to a build, and why not the rest. Needs
no trace, and runs no other program. Exits 0 if enough applies, 1 if not, 2 on bad input, 3 if the
binary cannot tell."""

import argparse
from pathlib import Path

from profaudit import api
from profaudit.cli.options import chosen, least_share
from profaudit.cli.progress import progress
from profaudit.cli.reports import add_report_arguments, report
from profref.diagnostics import UsageError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--binary",
        type=Path,
        metavar="B",
        required=True,
        help="a build of the source that clang is to compile, or llvm-bolt's input",
    )
    add("--profile", type=Path, metavar="P", required=True, help="a sample profile, fdata or YAML")
    add("--debug-binary", type=Path, metavar="FILE", help="the binary's separate debug info")
    add(
        "--min-applied",
        type=least_share,
        default=90.0,
        metavar="PERCENT",
        help="the least share of the profile's weight that must apply exactly (default: 90)",
    )
    add_report_arguments(parser, listed="function that does not fit")


def run(args: argparse.Namespace) -> int:
    if args.rest:
        raise UsageError("fit takes nothing after `--`", remedy="it runs no converter")
    return report(args, [args.binary, args.profile, args.debug_binary], lambda: _fit(args))


def _fit(args: argparse.Namespace) -> api.FitResult:
    with progress() as announce:
        announce("matching the profile to the build")
        return api.fit(args.binary, args.profile, **chosen(args, "min_applied", "debug_binary"))
