"""Time the reference against LLVM 22 on recordings of Duktape. See docs/performance.md.

The two run in turn, as fresh processes, and must write the same profile.
"""

import argparse
import io
import os
import re
import shlex
import statistics
import subprocess
import sys
import sysconfig
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from random import Random
from typing import NamedTuple

from real_programs import (
    COMMON,
    DUKTAPE_WORKLOAD,
    LINE,
    PROFAUDIT,
    PROGRAMS,
    TIMEOUT,
    StepError,
    build,
)

from profaudit import truth
from profaudit.tools import identify
from profref.formats.output import atomic_output

MEGABYTE = 1_000_000
COLUMNS = (
    *("Workload", "Trace", "Wall time (profref, LLVM)", "Peak memory"),
    *("`check --profile`", "Only reading it"),
)
SMALL = Path(__file__).parents[1] / "tests/inputs/basic/line"
PADDED, PADDING_COPIES = "duktape-padded", 80
ROUNDS = {"duktape-clang-line": 44, "duktape-clang-probe": 20, PADDED: 2}
"""Of the workload, each on new random input: enough that no two samples share a branch."""


@dataclass(frozen=True)
class Workload:
    name: str
    program: str
    megabytes: int
    stacks: bool = False
    bolt: bool = False
    cycles: bool = False

    def trace(self, work: Path) -> Path:
        return work / f"{self.name}.{'data' if self.bolt else 'perfscript'}"


WORKLOADS = (
    Workload("contexts", "duktape-clang-probe", 100, stacks=True),
    Workload("flat", "duktape-clang-line", 90),
    Workload("flat-large", "duktape-clang-line", 900),
    Workload("perf2bolt", "duktape-clang-line", 56, bolt=True),
    Workload("flat-cycles", "duktape-clang-line", 90, cycles=True),
    Workload("line-contexts", "duktape-clang-line", 25, stacks=True),
    Workload("large-binary", PADDED, 10),
)


class Cost(NamedTuple):
    seconds: float
    megabytes: float


def build_padded(work: Path) -> Path:
    """Duktape, linked with many copies of itself under other names, which never run."""
    compiler = shlex.split(f"clang-22 {LINE} {COMMON} {DUKTAPE_WORKLOAD.flags} -w")
    driver, library = DUKTAPE_WORKLOAD.sources
    with tempfile.TemporaryDirectory(dir=work) as folder:
        original = Path(folder, "duktape.o")
        subprocess.run([*compiler, "-c", library, "-o", original], check=True, timeout=TIMEOUT)
        copies = [Path(folder, f"{number}.o") for number in range(PADDING_COPIES)]
        for number, copy in enumerate(copies):
            copy.write_bytes(original.read_bytes().replace(b"duk_", b"x%02x_" % number))
        link = [*compiler, str(driver), *map(str, [original, *copies]), "-o", str(work / PADDED)]
        subprocess.run(link, check=True, timeout=TIMEOUT)
    return work / PADDED


def record(workloads: list[Workload], work: Path) -> None:
    """One run of a program serves all its workloads, each with the period that gives its size."""
    programs = {program.name: program for program in PROGRAMS}
    for name, rounds in ROUNDS.items():
        missing = [w for w in workloads if w.program == name and not w.trace(work).exists()]
        if not missing:
            continue
        binary = build_padded(work) if name == PADDED else build(programs[name], work)
        command = [binary, *DUKTAPE_WORKLOAD.inputs, rounds]
        print(f"recording {name}", file=sys.stderr)
        execution = truth.record(
            list(map(str, command)), timeout=TIMEOUT, env={}, stdout=subprocess.DEVNULL
        )
        for workload in missing:
            write_trace(execution, workload, work)


def write_trace(execution: truth.Execution, workload: Workload, work: Path) -> None:
    stacks = truth.Stacks.WALKED if workload.stacks else truth.Stacks.NONE
    trial_period, trial = 10_007, io.BytesIO()
    truth.write_perfscript(execution, truth.Sampling(trial_period, stacks=stacks), trial)
    # perf.data has 24 bytes for a branch, where the text has 36.
    size = trial.tell() * (0.7 if workload.bolt else 1)
    period = round(trial_period * size / (workload.megabytes * MEGABYTE))
    text = work / f"{workload.name}.perfscript"
    with atomic_output(text) as out:
        truth.write_perfscript(execution, truth.Sampling(period, stacks=stacks), out)
    if workload.cycles:
        text.write_bytes(with_cycles(text.read_bytes()))
    if workload.bolt:
        convert = ["convert", "--trace", text, "--to", "perfdata", "-o", workload.trace(work)]
        subprocess.run([PROFAUDIT, *map(str, convert)], check=True, timeout=TIMEOUT)


def with_cycles(trace: bytes) -> bytes:
    """Made-up mispredictions and cycle counts, with a long tail, in place of the emulator's."""
    random = Random(1)

    def flags(_: re.Match[bytes]) -> bytes:
        outcome = b"M" if random.random() < 0.03 else b"P"
        return b"/%s/-/-/%d/" % (outcome, min(random.paretovariate(1.3), 0xFFFF))

    return re.sub(rb"/P/-/-/0", flags, trace)


def measure(command: list[str]) -> Cost:
    start = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    peak = 0
    while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
        if time.perf_counter() - start > TIMEOUT:
            process.kill()
        peak = max(peak, resident_bytes(process.pid))
        time.sleep(0.01)
    _, status, usage = ended
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise StepError(f"{' '.join(command)} exited with status {process.returncode}")
    return Cost(time.perf_counter() - start, max(peak, usage.ru_maxrss * 1024) / MEGABYTE)


def resident_bytes(pid: int) -> int:
    """Of a process and its descendants. Pages that they share count for each."""
    try:
        pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    except (FileNotFoundError, ProcessLookupError):
        return 0
    return pages * os.sysconf("SC_PAGE_SIZE") + sum(map(resident_bytes, map(int, children)))


def time_to_read(path: Path) -> float:
    start = time.perf_counter()
    with path.open("rb") as file:
        while file.read(1 << 20):
            pass
    return time.perf_counter() - start


def compare(workload: Workload, work: Path, runs: int) -> str:
    binary, trace = work / workload.program, workload.trace(work)
    if workload.bolt:
        ours, theirs = "profref-perf2bolt", identify("perf2bolt-22").launcher(work)
        arguments = [str(binary), "-p", str(trace)]
    else:
        ours, theirs = "profref-profgen", Path("llvm-profgen-22")
        arguments = [f"--binary={binary}", f"--perfscript={trace}"]
    outputs = [work / f"{workload.name}.{side}" for side in ("ours", "theirs")]
    tools = Path(sysconfig.get_path("scripts"), ours), theirs
    commands = [[str(t), *arguments, "-o", str(o)] for t, o in zip(tools, outputs, strict=True)]

    gate = [PROFAUDIT, "check", "--binary", binary, "--trace", trace, "--profile", outputs[1]]
    commands.append(list(map(str, gate)))

    time_to_read(trace)  # All find it in the page cache.
    costs = [[measure(command) for command in commands] for _ in range(runs)]
    same = subprocess.run([PROFAUDIT, "diff", *outputs], capture_output=True, timeout=TIMEOUT)
    if same.returncode:
        raise StepError(f"the profiles differ: see profaudit diff {outputs[0]} {outputs[1]}")
    we, llvm, check = (
        Cost(statistics.median(c.seconds for c in side), max(c.megabytes for c in side))
        for side in zip(*costs, strict=True)
    )
    return (
        f"| {workload.name} | {trace.stat().st_size / MEGABYTE:.0f} MB "
        f"| {we.seconds / llvm.seconds:.2f}x ({we.seconds:.1f} s, {llvm.seconds:.1f} s) "
        f"| {we.megabytes / llvm.megabytes:.2f}x ({we.megabytes:.0f} MB, {llvm.megabytes:.0f} MB) "
        f"| {check.seconds / llvm.seconds:.2f}x | {time_to_read(trace):.2f} s |"
    )


def time_small_check(runs: int) -> str:
    """Such a check is nearly all start-up."""
    case = [PROFAUDIT, "check", "--binary", SMALL, "--trace", SMALL.with_suffix(".perfscript")]
    subjects = {"--profile": SMALL.with_suffix(".llvm22.prof"), "--tool": "llvm-profgen-22"}
    times = []
    for option, subject in subjects.items():
        command = list(map(str, [*case, option, subject]))
        seconds = statistics.median(measure(command).seconds for _ in range(5 * runs))
        times.append(f"{seconds:.2f} s with {option}")
    return f"\nA check of a small fixture: {', '.join(times)}."


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", type=Path, required=True, help="keeps builds and traces: 1.5 GB")
    parser.add_argument("--only", action="append", choices=[*(w.name for w in WORKLOADS), "check"])
    parser.add_argument("--runs", type=int, default=3, help="the median counts; 0 only records")
    args = parser.parse_args()
    work = args.work.resolve()
    work.mkdir(parents=True, exist_ok=True)
    workloads = [w for w in WORKLOADS if not args.only or w.name in args.only]
    try:
        record(workloads, work)
        print(f"| {' | '.join(COLUMNS)} |\n{'|---' * len(COLUMNS)}|")
        for workload in workloads if args.runs else ():
            print(compare(workload, work, args.runs), flush=True)
        if args.runs and (not args.only or "check" in args.only):
            print(time_small_check(args.runs))
    except StepError as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
