"""Measure `profaudit diff` across rebuilds of the real programs. See docs/merging.md.

Each program's profile is held against that of the same workload sampled with another period, after
a PGO build and after BOLT, and against that of another workload. What is up to date is not redone.
"""

import argparse
import shlex
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from real_bolt import OPTIMIZE, run
from real_programs import (
    DUKTAPE_WORKLOAD,
    PROFAUDIT,
    PROGRAMS,
    RAPIDJSON_WORKLOAD,
    SOURCES,
    Program,
    StepError,
    build,
    record,
    unless_current,
)

from profaudit import api

PERIOD, OTHER_PERIOD = 199, 211
MEASURED = [p for p in PROGRAMS if "clang" in p.name]
OTHER_WORKLOADS = {
    DUKTAPE_WORKLOAD: replace(DUKTAPE_WORKLOAD, inputs=(SOURCES / "other_workload.js",)),
    RAPIDJSON_WORKLOAD: replace(
        RAPIDJSON_WORKLOAD, sources=(SOURCES / "rapidjson_other_driver.cpp",)
    ),
}
COLUMNS = ("Another period", "After PGO", "After BOLT", "Another workload")

Recording = tuple[Path, Path]
"""A binary and its trace, which has call stacks."""


def make(output: Path, *command: str | Path) -> Path:
    """Run the command, unless it has made `output` from the same files before."""
    inputs = [word for word in command[1:] if isinstance(word, Path) and word != output]
    with unless_current(output.with_name(f".{output.name}.made"), command, inputs, [output]) as due:
        if due:
            run(*command)
    return output


def recorded(binary: Path, program: Program, trace: Path, period: int = PERIOD) -> Recording:
    command = (binary, *program.workload.inputs, str(program.workload.rounds))
    sampling = ("--period", str(period), "--stacks")
    return binary, make(trace, PROFAUDIT, "record", "-o", trace, *sampling, "--", *command)


def converted(recording: Recording, mode: str, work: Path) -> Path:
    binary, trace = recording
    profile = work / f"{trace.stem}.{mode}"
    if mode == "fdata":
        perf2bolt = PROFAUDIT.with_name("profref-perf2bolt")
        return make(profile, perf2bolt, binary, "-p", trace, "-o", profile)
    flags = [] if mode == "context" else ["--ignore-stack-samples"]
    files = ("--binary", binary, "--perfscript", trace, "--output", profile)
    return make(profile, "llvm-profgen-22", *files, *flags)


def after_pgo(program: Program, first: Recording, mode: str, work: Path) -> Recording:
    profile = shlex.quote(str(converted(first, mode, work)))
    compiler = f"{program.compiler} -fprofile-sample-use={profile}"
    rebuilt = Program(f"{program.name}.pgo", program.workload, compiler)
    return recorded(build(rebuilt, work), program, work / f"{rebuilt.name}.perfscript")


def after_bolt(program: Program, first: Recording, work: Path) -> Recording:
    bolted, fdata = work / f"{program.name}.bolted", converted(first, "fdata", work)
    flags = (*OPTIMIZE.split(), "--update-debug-sections")
    make(bolted, "llvm-bolt-22", first[0], "-o", bolted, "--data", fdata, *flags)
    return recorded(bolted, program, work / f"{bolted.name}.perfscript")


def other_workload(program: Program, binary: Path, work: Path) -> Recording:
    other = Program(f"{program.name}.other", OTHER_WORKLOADS[program.workload], program.compiler)
    if other.workload.sources != program.workload.sources:
        binary = build(other, work)
    return recorded(binary, other, work / f"{other.name}.perfscript")


def rows(program: Program, real: Path, work: Path) -> Iterator[str]:
    record(program, real, period=PERIOD, scale=1.0)
    binary = real / program.name
    first = binary, program.trace(real, stacks=True)
    has_probes = "probe" in program.name
    later = (
        recorded(binary, program, work / f"{program.name}.again.perfscript", OTHER_PERIOD),
        after_pgo(program, first, "context" if has_probes else "line", work),
        None if has_probes else after_bolt(program, first, work),
        other_workload(program, binary, work),
    )
    for mode in ("probe", "context") if has_probes else ("line", "fdata"):
        baseline = converted(first, mode, work)
        cells = [overlaps(baseline, converted(each, mode, work)) if each else "" for each in later]
        yield f"| {program.name.partition('-')[0]}, {mode} | {' | '.join(cells)} |"


def overlaps(first: Path, second: Path) -> str:
    result = api.diff(first, second)
    return f"{result.function_overlap:.0%} ({result.comparison.overlap:.0%})"


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--real", type=Path, default=Path("build/real"), help="real_programs.py's work folder")
    add("--work", type=Path, default=Path("build/drift"), help="default: %(default)s")
    add("--only", action="append", metavar="TEXT", help="programs with this in their name")
    args = parser.parse_args()
    programs = [p for p in MEASURED if any(text in p.name for text in args.only or [""])]
    real, work = args.real.resolve(), args.work.resolve()
    try:
        real.mkdir(parents=True, exist_ok=True)
        work.mkdir(parents=True, exist_ok=True)
        table = [row for program in programs for row in rows(program, real, work)]
    except (StepError, subprocess.SubprocessError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    print(f"| Profile | {' | '.join(COLUMNS)} |", "|---" * 5 + "|", *table, sep="\n")
    return 0


if __name__ == "__main__":
    sys.exit(main())
