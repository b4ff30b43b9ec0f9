"""Run a Linux program (x86-64 or AArch64) under qemu-user, and write the branch samples that
`perf script -F ip,brstack --show-mmap-events` would print. The samples are emulated."""

import argparse
import shutil
import sys
from contextlib import ExitStack
from pathlib import Path

from profaudit import truth
from profaudit.results.status import ExitStatus
from profaudit.truth.perfscript import needs_pids
from profaudit.truth.truthfile import truths_of, write_truth
from profref.cli.command import say
from profref.diagnostics import ProfrefError, UnsupportedError, UsageError
from profref.formats.output import atomic_output, refuse_overwriting

DEFAULT_PERIOD = 1009  # A prime, so that samples do not fall in step with a loop.


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s -o TRACE [options] -- PROGRAM [ARGUMENT ...]"
    add = parser.add_argument
    add("-o", "--output", type=Path, required=True, metavar="TRACE", help="- is standard output")
    rate = parser.add_mutually_exclusive_group()
    rate.add_argument(
        "--period",
        type=_positive,
        default=DEFAULT_PERIOD,
        metavar="N",
        help="take a sample every N taken branches (default: %(default)s)",
    )
    rate.add_argument(
        "--whole-run", action="store_true", help="make the samples cover the run exactly once"
    )
    add("--depth", type=_positive, default=32, metavar="N", help="branches a sample (default: 32)")
    add("--stacks", action="store_true", help="add the stack that a frame-pointer walk finds")
    add("--exact-stacks", action="store_true", help="add the true stack, with no frame missing")
    add("--truth", type=Path, metavar="FILE", help="also write what really ran, as JSON")
    add(
        "--library",
        type=Path,
        action="append",
        default=[],
        metavar="FILE",
        help="add this library's truth to that of each program; may be repeated",
    )
    add("--pids", action="store_true", help="start each line with its pid/tid")
    add("--max-branches", type=_positive, metavar="N", help="stop after N taken branches")
    add("--timeout", type=_positive, metavar="SECONDS", help="fail if the program runs longer")
    add("--sysroot", type=Path, metavar="DIR", help="where to find the loader and libraries")
    add("--mmap-dir", metavar="DIR", help="name every mapped file as if it were in DIR")


def run(args: argparse.Namespace) -> int:
    if not args.rest:
        raise UsageError("no program to record", remedy="end the command with: -- PROGRAM ARGS")
    if args.truth and args.truth.resolve() == args.output.resolve():
        raise UsageError("--truth and --output name the same file", remedy="choose two files")
    if args.library and not args.truth:
        raise UsageError("--library needs --truth", remedy="a trace has every library anyway")
    sampling = _sampling(args)
    outputs = [path for path in (args.output, args.truth) if path]
    inputs = [
        Path(word) for word in (shutil.which(args.rest[0]), *args.rest, *args.library) if word
    ]
    for path in outputs:
        refuse_overwriting(path, *inputs)
    try:
        # The outputs are opened first, so that a bad path does not cost a long run.
        with ExitStack() as files:
            trace_file, *truth_files = (files.enter_context(atomic_output(p)) for p in outputs)
            execution = truth.record(
                args.rest,
                timeout=args.timeout,
                max_branches=args.max_branches,
                sysroot=args.sysroot,
                stdout=sys.stderr.fileno() if Path("-") in outputs else None,
            )
            _require_a_sample(execution, sampling)
            count = truth.write_perfscript(
                execution, sampling, trace_file, mmap_dir=args.mmap_dir, pids=args.pids
            )
            for truth_file in truth_files:
                first, *others = truths_of(execution, sampling, *args.library)
                write_truth(first, truth_file, others)
    except truth.RecordError as error:
        kind = UnsupportedError if isinstance(error, truth.UnrecordableError) else ProfrefError
        raise kind(error.message, remedy=error.remedy) from error
    if execution.exit_status:
        print(f"warning: the program exited with status {execution.exit_status}", file=sys.stderr)
    if needs_pids(execution) and not args.pids:
        print("warning: its programs share addresses; tell them apart with --pids", file=sys.stderr)
    say(f"{args.output}: {count} emulated samples of {execution.branches} taken branches")
    return ExitStatus.VERIFIED


def _sampling(args: argparse.Namespace) -> truth.Sampling:
    stacks = truth.Stacks.WALKED if args.stacks else truth.Stacks.NONE
    stacks = truth.Stacks.EXACT if args.exact_stacks else stacks
    if not args.whole_run:
        return truth.Sampling(args.period, args.depth, stacks)
    if args.depth < 2:
        raise UsageError("a sample of one branch covers no code", remedy="give --depth 2 or more")
    return truth.Sampling.whole_run(args.depth, stacks)


def _require_a_sample(execution: truth.Execution, sampling: truth.Sampling) -> None:
    flows = list(execution.flows())
    if not any(next(sampling.windows(len(f.history), f.phase), None) for f in flows):
        taken = max(len(flow.history) for flow in flows)
        raise UsageError(
            f"no samples: the program took only {taken} branches",
            remedy="lower --period, or give the program more work",
        )


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"expected a positive integer, found {text!r}")
    return int(text)
