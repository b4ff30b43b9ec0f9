"""Judge a profile, a tool, or an upgrade against the reference converter. The converter's own
flags go last, after `--`. Exits 0 if verified, 1 on a mismatch or a tool failure, 2 on bad input,
3 if it could not verify."""

import argparse
import math
from pathlib import Path

from profaudit import api
from profaudit.cli.options import (
    JUDGING,
    add_limit_arguments,
    add_threshold_arguments,
    allowances_of,
    chosen,
    percentage,
)
from profaudit.cli.progress import progress
from profaudit.cli.reports import add_report_arguments, report
from profaudit.cli.workers import add_worker_arguments
from profref.diagnostics import UsageError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_case_arguments(parser)
    add = parser.add_argument_group("how large a known bug may be").add_argument
    add(
        "--tolerate",
        type=percentage,
        metavar="PERCENT",
        help="pass known bugs that move no more of the weight than this, and cost no hot function",
    )
    add("--strict", action="store_true", help="fail the miscounts that the reference follows")
    add_limit_arguments(parser)
    add_threshold_arguments(parser, "how much an upgrade may change")
    parser.usage = f"{parser.usage}\n       %(prog)s --corpus FILE [options] [-- FLAGS]"
    group = parser.add_argument_group("many cases (the options above become their defaults)")
    group.add_argument("--corpus", type=Path, metavar="FILE", help="a TOML list of cases")
    add_worker_arguments(group)
    group.add_argument(
        "--journal",
        type=Path,
        metavar="FILE",
        help="keep results here until the run ends, to resume it (default: CORPUS.journal)",
    )
    group.add_argument("--restart", action="store_true", help="take no result from the journal")
    add_report_arguments(parser)


def add_case_arguments(parser: argparse.ArgumentParser) -> None:
    """What to check and how to judge it. `reduce` takes these too."""
    parser.usage = (
        "%(prog)s --binary B --trace T (--profile P | --tool EXE [--tool EXE2]) "
        "[options] [-- FLAGS]"
    )
    add = parser.add_argument_group("what to check").add_argument
    add("--binary", type=Path, metavar="B", help="the ELF file that was profiled")
    add(
        "--trace",
        type=Path,
        metavar="T",
        action="append",
        help="perf.data, perf script or pre-aggregated text; once for each recording",
    )
    add("--profile", type=Path, metavar="P", action="append", help="a profile made from them")
    add(
        "--tool",
        action="append",
        default=[],
        metavar="EXE",
        help="llvm-profgen, perf2bolt or a wrapper; twice for an upgrade, the old one first",
    )
    add = parser.add_argument_group("how to judge").add_argument
    add(
        "--llvm-version",
        type=major_version,
        metavar="N",
        help="judge as this version (default: the tool's own; 22 for a profile)",
    )
    add("--allow", action="append", default=[], metavar="ID", help="let this known bug pass")
    add("--allow-file", type=Path, metavar="FILE", help="let the known bugs in this list pass")
    add(
        "--max-unverified",
        type=percentage,
        default=0.5,
        metavar="PERCENT",
        help="the share of the counts that may be in unverified functions (default: 0.5)",
    )
    add(
        "--timeout",
        type=seconds,
        metavar="SECONDS",
        help="for each run of a tool (default: 60, and 2 more for each MB of input)",
    )
    add("--final-only", action="store_true", help="run earlier stages only if the last differs")
    add("--truth", type=Path, metavar="FILE", help="also judge by what `record --truth` saw run")
    add("--salvage", action="store_true", help="skip a damaged trace's unsound records")


def run(args: argparse.Namespace) -> int:
    inputs = [
        args.binary,
        *(args.trace or ()),
        args.allow_file,
        args.truth,
        *(args.profile or ()),
        *map(Path, args.tool),
    ]
    if args.corpus:
        from profaudit.cli import corpus

        return corpus.run(args, inputs)
    return report(args, inputs, lambda: check(_without_corpus_options(args)))


def _without_corpus_options(args: argparse.Namespace) -> argparse.Namespace:
    for name in ("jobs", "scheduler", "journal", "restart"):
        if getattr(args, name) is not None and getattr(args, name) is not False:
            raise UsageError(f"--{name} is for many cases", remedy="add --corpus, or leave it out")
    return args


def check(args: argparse.Namespace) -> api.CheckResult:
    require_one_case(args)
    with progress() as announce:
        return api.check(
            args.binary,
            args.trace,
            profile=args.profile and args.profile[0],
            tool=args.tool[-1] if args.tool else None,
            old_tool=args.tool[0] if len(args.tool) == 2 else None,
            flags=args.rest,
            allow=allowances_of(args),
            truth=args.truth,
            announce=announce,
            **chosen(args, *JUDGING),
        )


def require_one_case(args: argparse.Namespace) -> None:
    if not args.binary or not args.trace:
        raise UsageError("--binary and --trace are required", remedy="see --help")
    if (len(args.profile or ()), len(args.tool)) not in ((1, 0), (0, 1), (0, 2)):
        raise UsageError(
            "expected one --profile, or one or two --tool options",
            remedy="--profile judges a file, --tool runs a converter, two judge an upgrade",
        )


def major_version(text: str) -> int:
    major = text.partition(".")[0]
    if not major.isdecimal() or not int(major):
        raise argparse.ArgumentTypeError(f"expected a version such as 19, found {text!r}")
    return int(major)


def seconds(text: str) -> float:
    try:
        if 0 < float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"expected a positive number of seconds, found {text!r}")
