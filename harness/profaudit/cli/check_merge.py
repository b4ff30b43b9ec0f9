"""Judge a merge of profiles: a ready one, or what llvm-profdata or merge-fdata makes of the parts.
The tool's own flags go last, after `--`. Exits 0 if the merge is right, 1 if it is not or the parts
must not be mixed, 2 on bad input, 3 if it could not verify."""

import argparse
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from profaudit import api
from profaudit.cli.check import seconds
from profaudit.cli.options import allowances_of, chosen, percentage
from profaudit.cli.progress import progress
from profaudit.cli.reports import add_report_arguments, report
from profaudit.merge.inputs import Input, parse_weighted, read_list, with_folders_opened


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s (--profile M | --tool EXE) [options] PART... [-- FLAGS]"
    add = parser.add_argument_group("what to check").add_argument
    add("parts", nargs="*", type=Path, metavar="PART", help="a profile, or a folder of them")
    add("--weighted-input", action="append", default=[], metavar="W,FILE", help="counts W times")
    add("--input-files", "-f", type=Path, metavar="LIST", help="a FILE or W,FILE on each line")
    add("--profile", type=Path, metavar="M", help="their merge")
    add("--tool", metavar="EXE", help="llvm-profdata, merge-fdata or a wrapper, to make the merge")
    add = parser.add_argument_group("how to judge").add_argument
    add("--allow", action="append", default=[], metavar="ID", help="let this known bug pass")
    add("--allow-file", type=Path, metavar="FILE", help="let the known bugs in this list pass")
    add(
        "--tolerate",
        type=percentage,
        metavar="PERCENT",
        help="pass known bugs that move no more of the weight than this, and cost no hot function",
    )
    add("--strict", action="store_true", help="fail the known bugs that are notes by default")
    add("--timeout", type=seconds, metavar="SECONDS", help="for the tool (default: as for check)")
    add_report_arguments(parser)


def run(args: argparse.Namespace) -> int:
    @cache
    def parts() -> list[Input]:
        """In the order in which llvm-profdata takes them."""
        plain = (Input(1, path) for path in args.parts)
        listed = read_list(args.input_files) if args.input_files else ()
        return with_folders_opened([*plain, *map(parse_weighted, args.weighted_input), *listed])

    def inputs() -> Iterator[Path | None]:
        yield from (args.profile, args.tool and Path(args.tool), args.input_files, args.allow_file)
        yield from (each.path for each in parts())

    return report(args, inputs(), lambda: _check(args, parts()))


def _check(args: argparse.Namespace, parts: list[Input]) -> api.MergeResult:
    with progress() as announce:
        return api.check_merge(
            parts,
            flags=args.rest,
            allow=allowances_of(args),
            announce=announce,
            **chosen(args, "profile", "tool", "tolerate", "strict", "timeout"),
        )
