"""Generate programs, build and record them in many ways, and compare a tool's profiles with the
reference's, and the reference's with what really ran. Exits 0 if nothing is found, 1 on a finding,
2 on bad usage, 3 if nothing could be compared."""

import argparse
import itertools
import os
import platform
import random
import shutil
import sys
from collections.abc import Iterable
from concurrent.futures import BrokenExecutor
from pathlib import Path

from profaudit import executor
from profaudit.cli.check import major_version, seconds
from profaudit.cli.options import allowances_of
from profaudit.cli.progress import progress
from profaudit.cli.reports import errors_as_json
from profaudit.cli.screen import show
from profaudit.cli.workers import add_worker_arguments
from profaudit.converters import converter
from profaudit.fuzz import report
from profaudit.fuzz.campaign import Campaign, require_writable, results
from profaudit.fuzz.case import Plan
from profaudit.fuzz.toolchain import ARCHITECTURES, find_toolchain
from profaudit.report.json_report import render_error
from profaudit.results.status import ExitStatus
from profaudit.tools import UnresponsiveToolError, identify
from profref.cli.command import say
from profref.diagnostics import ProfrefError, UnsupportedError, UsageError
from profref.versions import NEWEST

DEFAULT_SECONDS = 60.0

_CLUSTER_WIDTH = 64


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--tool", required=True, metavar="EXE", help="llvm-profgen, perf2bolt or a wrapper")
    add("--seconds", type=seconds, metavar="N", help="start no conversion after this (default: 60)")
    add(
        "--seed", type=int, metavar="N", help="the same seed gives the same cases (default: random)"
    )
    which = parser.add_mutually_exclusive_group().add_argument
    which("--cases", type=_count, metavar="N", help="stop after N programs")
    which("--case", type=_count, action="append", metavar="INDEX", help="run only this one")
    add("--arch", type=_architecture, help="x86_64 or aarch64 (default: this machine's)")
    add(
        "-o",
        "--output",
        type=Path,
        default=Path("fuzz-findings"),
        metavar="DIR",
        help="where new findings are saved (default: %(default)s)",
    )
    add("--keep", type=_count, default=1, metavar="N", help="cases to save of a cause (default: 1)")
    add("--allow", action="append", default=[], metavar="ID", help="let this known bug pass")
    add("--allow-file", type=Path, metavar="FILE", help="let the known bugs in this list pass")
    add("--allow-known", action="store_true", help="let every known bug pass")
    add("--llvm-version", type=major_version, metavar="N", help="judge the tool as this version")
    add(
        "--timeout",
        type=seconds,
        default=20.0,
        metavar="SECONDS",
        help="a run of the tool that takes longer is a hang (default: %(default)g)",
    )
    add("--json", action="store_true", help="print JSON instead of text")
    add_worker_arguments(parser)


def run(args: argparse.Namespace) -> int:
    with errors_as_json(args.json):
        try:
            campaign = Campaign(_plan(args), args.output, args.keep, _allowed(args))
        except UnresponsiveToolError as error:  # As in `check`, that is the tool's failure.
            sys.stdout.write(render_error(error, ExitStatus.FAILED) if args.json else f"{error}\n")
            return ExitStatus.FAILED
        try:
            _search(campaign, args)
        except KeyboardInterrupt:
            _report(campaign, args)
            raise
        except BrokenExecutor as error:
            raise ProfrefError(
                f"a worker died after {report.progress(campaign)} with seed {campaign.plan.seed}",
                remedy=f"if memory ran out, lower --jobs. Findings are in {args.output}",
            ) from error
    _report(campaign, args)
    return campaign.exit_status


def _plan(args: argparse.Namespace) -> Plan:
    if args.rest:
        raise UsageError("fuzz chooses the tool's flags", remedy="put others in a wrapper script")
    require_writable(args.output)
    tool = identify(args.tool)
    architecture = args.arch or (platform.machine() if _is_native() else ARCHITECTURES[0])
    has_perf = tool.is_reference or shutil.which("perf") is not None
    kind = converter(tool.kind)
    if not kind.reads_text and not has_perf:
        raise UnsupportedError(f"{tool.kind} needs `perf` to read samples", remedy="install perf")
    if not kind.reads_architecture(architecture, args.llvm_version or tool.major or NEWEST):
        raise UnsupportedError(f"{tool.name} reads no AArch64 code", remedy="use LLVM 19 or later")
    seed = random.randrange(10**9) if args.seed is None else args.seed
    return Plan(tool, find_toolchain(architecture), seed, args.timeout, args.llvm_version, has_perf)


def _is_native() -> bool:
    return platform.machine() in ARCHITECTURES


def _allowed(args: argparse.Namespace) -> frozenset[str] | None:
    return None if args.allow_known else frozenset(each.id for each in allowances_of(args))


def _search(campaign: Campaign, args: argparse.Namespace) -> None:
    indices: Iterable[int] = itertools.count()
    limit = args.seconds or DEFAULT_SECONDS
    if args.case or args.cases is not None:
        indices, limit = args.case or range(args.cases), args.seconds
    width = _CLUSTER_WIDTH if args.scheduler else args.jobs or os.cpu_count() or 1
    with executor.open_executor(args.jobs, args.scheduler) as pool, progress() as announce:
        announce(f"seed {campaign.plan.seed}")
        for result in results(campaign.plan, indices, pool, width, limit):
            for group in campaign.add(result):
                if not sys.stderr.isatty():  # A log shows what a run had found when it was killed.
                    text = f"seed {campaign.plan.seed}, case {result.index}: {group.kind}"
                    say(f"{text}: {group.cause}")
            announce(report.summary(campaign))


def _report(campaign: Campaign, args: argparse.Namespace) -> None:
    if args.json:
        sys.stdout.write(report.render_json(campaign))
    else:
        show(report.terminal_lines(campaign))


def _count(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"expected a whole number, found {text!r}")
    return int(text)


def _architecture(text: str) -> str:
    name = text.lower().replace("-", "_")
    name = {"amd64": "x86_64", "arm64": "aarch64"}.get(name, name)
    if name not in ARCHITECTURES:
        raise argparse.ArgumentTypeError(f"expected x86_64 or aarch64, found {text!r}")
    return name
