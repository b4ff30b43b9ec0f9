"""Apply mutants to a copy of the reference, and report those that no test notices.

The copy is of a commit, so commit first. Run the same command again to resume it.
Exits 0 if the tests meet the bar in docs/mutation.md, 1 if not, and 2 if it could not tell.
"""

import argparse
import os
import signal
import sys
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from environment import ROOT
from mutation.mutants import PACKAGES, Change, Mutant, MutationError, equivalents, named_mutants

TARGET_PERCENT = 90


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--sample", type=int, default=300, metavar="N", help="general mutants (%(default)s)")
    add("--seed", type=int, default=1, help="chooses them (%(default)s)")
    add("--only", nargs="+", metavar="TEXT", help="those with a TEXT in their name or path")
    add("--quick", action="store_true", help="only the likeliest tests: a lower bound")
    add("--revision", default="HEAD", help="the commit to copy (%(default)s)")
    add("--work", type=Path, default=ROOT / "build" / "mutation", help="for copies and results")
    args = parser.parse_args()
    if args.sample < 0:
        parser.error("--sample cannot be negative")
    return args


def run(args: argparse.Namespace) -> bool:
    from mutation import host, reach, trials

    listed = equivalents()
    with trials.copy_of(ROOT, args.revision, args.work) as copy:
        host.preload(copy)
        general, sites = trials.sample_of(copy, args.seed, args.sample)
        mutants = [*named_mutants(copy), *sorted(general, key=lambda m: (m.path, m.lines[0]))]
        if args.only:
            mutants = [m for m in mutants if any(t in m.name or t in m.path for t in args.only)]
        if not mutants:
            raise MutationError("--only matches no mutant of the sample")
        print(f"Commit {copy.parent.name}, seed {args.seed}: {len(general)} of {sites} mutants")
        bench = trials.Trials(copy, reach.measure(copy))
        killers = {}
        for number, mutant in enumerate(mutants, 1):
            killer = killers[mutant.name] = bench.killer_of(mutant, quick=args.quick)
            place = f"{mutant.path}:{mutant.lines[0]}" if mutant.lines else mutant.path
            verdict = f"killed by {killer}" if killer else "survived"
            print(f"[{number}/{len(mutants)}] {mutant.name} {place} {verdict}", file=sys.stderr)
    return report(mutants, killers, listed)


def report(
    mutants: Sequence[Mutant], killers: Mapping[str, str | None], listed: Mapping[Change, str]
) -> bool:
    """Print what needs attention, and the counts. True if the tests meet the bar."""
    rows: defaultdict[str, Counter[str]] = defaultdict(Counter)
    settled = True
    for mutant in mutants:
        killer, change = killers[mutant.name], mutant.change
        outcome = "killed" if killer else "equivalent" if change in listed else "survived"
        for row in (change.file.partition("/")[0], "general") if change else ("named",):
            rows[row][outcome] += 1
        if outcome == "survived":
            print(f"\nSurvived: {describe(mutant)}")
            settled = False
        elif killer and change in listed:
            print(f"\nListed as equivalent, but killed by {killer}: {describe(mutant)}")
            settled = False
    print(f"\n{'':10} mutants  killed  equivalent  survived  share killed")
    for row in filter(rows.__contains__, ("named", *PACKAGES, "general")):
        counts = rows[row]
        print(
            f"{row:10} {counts.total():7} {counts['killed']:7} {counts['equivalent']:11} "
            f"{counts['survived']:9} {counts['killed'] / counts.total():13.1%}"
        )
    return settled and 100 * rows["general"]["killed"] >= TARGET_PERCENT * rows["general"].total()


def describe(mutant: Mutant) -> str:
    if mutant.change is None:
        return mutant.name
    file, scope, old, new = mutant.change
    return f"{mutant.name} {file}:{mutant.lines[0]} {scope}\n  - {old}\n  + {new}"


def main() -> int:
    args = parse_arguments()
    if os.environ.get("PYTHONHASHSEED") != "0":
        # A mutant that depends on the order of a set must fare the same on every run.
        os.execve(sys.executable, sys.orig_argv, {**os.environ, "PYTHONHASHSEED": "0"})
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        return 0 if run(args) else 1
    except ModuleNotFoundError as error:
        print(f"error: {error}; run `pip install -e '.[mutation]'`", file=sys.stderr)
    except (MutationError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
    except KeyboardInterrupt:
        print("interrupted; the same command resumes", file=sys.stderr)
        return 128 + signal.SIGINT
    return 2


if __name__ == "__main__":
    sys.exit(main())
