"""Time the reference against LLVM 22. See docs/performance.md.

The two run in turn, as fresh processes, and must write the same profile.
"""

import argparse
import os
import statistics
import subprocess
import sys
import sysconfig
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from benchmark_workloads import MEGABYTE, SQLITE, WORKLOADS, Workload, record
from real_programs import PROFAUDIT, TIMEOUT, StepError

from profaudit.tools import identify

COLUMNS = (
    *("Workload", "Trace", "Wall time", "Processor time", "Peak memory"),
    *("`check --profile`", "A failing one"),
)
SMALL = Path(__file__).parents[1] / "tests/inputs/basic/line"

Command = Sequence[str | Path]


class Cost(NamedTuple):
    seconds: float
    processor_seconds: float
    megabytes: float


def measure(command: Command, expected_status: int = 0) -> Cost:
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
    if process.returncode != expected_status:
        raise StepError(f"{' '.join(map(str, command))} exited with status {process.returncode}")
    peak = max(peak, usage.ru_maxrss * 1024)
    return Cost(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, peak / MEGABYTE)


def resident_bytes(pid: int) -> int:
    """Of a process and its descendants. Pages that they share count for each."""
    try:
        pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    except (FileNotFoundError, ProcessLookupError):
        return 0
    return pages * os.sysconf("SC_PAGE_SIZE") + sum(map(resident_bytes, map(int, children)))


def compare(workload: Workload, work: Path, runs: int) -> str:
    binary, trace = work / workload.program, workload.trace(work)
    scripts = Path(sysconfig.get_path("scripts"))
    if workload.bolt:
        profref, peer = scripts / "profref-perf2bolt", identify("perf2bolt-22").launcher(work)
    else:
        profref, peer = scripts / "profref-profgen", Path("llvm-profgen-22")

    def convert(tool: Path, trace: Path, output: Path) -> Command:
        if workload.bolt:
            return [tool, binary, "-p", trace, "-o", output]
        return [tool, f"--binary={binary}", f"--perfscript={trace}", "-o", output]

    ours, theirs, wrong = (work / f"{workload.name}.{end}" for end in ("ours", "theirs", "wrong"))
    gate: Command = [PROFAUDIT, "check", "--binary", binary, "--trace", trace, "--profile"]
    measure(convert(peer, workload.other_trace(work), wrong))
    measure(["cat", trace])  # All find it in the page cache.
    costs = [
        [
            measure(convert(profref, trace, ours)),
            measure(convert(peer, trace, theirs)),
            measure([*gate, theirs]),
            measure([*gate, wrong], expected_status=1),
        ]
        for _ in range(runs)
    ]
    measure([PROFAUDIT, "diff", ours, theirs])
    we, llvm, passing, failing = (
        Cost(*map(statistics.median, zip(*side, strict=True))) for side in zip(*costs, strict=True)
    )
    cells = [
        f"`{workload.name}`",
        f"{trace.stat().st_size / MEGABYTE:.0f} MB",
        f"{we.seconds / llvm.seconds:.2f}x ({we.seconds:.1f} s)",
        f"{we.processor_seconds / llvm.processor_seconds:.2f}x",
        f"{we.megabytes / llvm.megabytes:.2f}x ({we.megabytes:.0f} MB)",
        f"{passing.seconds / llvm.seconds:.2f}x",
        f"{failing.seconds / passing.seconds:.1f}x",
    ]
    return f"| {' | '.join(cells)} |"


def time_small_check(runs: int) -> str:
    """Such a check is nearly all start-up."""
    case: Command = [
        PROFAUDIT,
        "check",
        "--binary",
        SMALL,
        "--trace",
        SMALL.with_suffix(".perfscript"),
    ]
    subjects: dict[str, str | Path] = {
        "--profile": SMALL.with_suffix(".llvm22.prof"),
        "--tool": "llvm-profgen-22",
    }
    times = []
    for option, subject in subjects.items():
        command = [*case, option, subject]
        seconds = statistics.median(measure(command).seconds for _ in range(5 * runs))
        times.append(f"{seconds:.2f} s with {option}")
    return f"\nA check of a small fixture: {', '.join(times)}."


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", type=Path, required=True, help="keeps builds and traces: 2 GB")
    parser.add_argument("--only", action="append", choices=[*(w.name for w in WORKLOADS), "check"])
    parser.add_argument("--runs", type=int, default=3, help="the median counts; 0 only records")
    parser.add_argument("--sqlite", type=Path, metavar="DIR", help="has sqlite3.c and sqlite3.h")
    args = parser.parse_args()
    work = args.work.resolve()
    work.mkdir(parents=True, exist_ok=True)
    workloads = [w for w in WORKLOADS if not args.only or w.name in args.only]
    if not args.sqlite and any(w.program == SQLITE for w in workloads):
        parser.error("give --sqlite, or choose other workloads with --only")
    try:
        record(workloads, work, args.sqlite)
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
