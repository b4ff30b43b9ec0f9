"""Boot Debian's kernel under qemu, sample its branches, and check converters on them.

The traces are emulated. See docs/machines.md. It needs qemu-system-x86, apt and 3 GB of disk.
Steps whose files are in the work folder are skipped.
"""

import argparse
import json
import subprocess
import sys
from collections import deque
from collections.abc import Iterable, Iterator
from pathlib import Path

from kernel import guest, log
from real_programs import PROFAUDIT, TIMEOUT, StepError

from profref.addrspace.mappings import KERNEL_NAME
from profref.formats.output import atomic_output
from profref.formats.perfdata import write_perfdata
from profref.model.layout import KERNEL_SPACE
from profref.model.trace import KERNEL_PID, BranchRecord, Event, Mmap, Sample

DEPTH = 32


def samples(branches: Iterable[log.Branch], period: int) -> Iterator[Sample]:
    """As of `perf record -e branches:k -j any,k`: the branches that end in the kernel."""
    recent: deque[BranchRecord] = deque(maxlen=DEPTH)
    in_kernel = (branch for branch in branches if branch[1] >= KERNEL_SPACE)
    for number, (source, target) in enumerate(in_kernel, 1):
        recent.appendleft(BranchRecord(source, target))
        if number % period == 0:
            yield Sample(tuple(recent), ip=target, pid=1)


def record(files: guest.Files, work: Path, args: argparse.Namespace) -> Path:
    trace, log_file = work / "kernel.data", work / "qemu.log"
    if not trace.exists():
        text, module = guest.run(files, work, log_file, args.log_megabytes << 20)
        events: list[Event] = [
            Mmap(KERNEL_PID, *text, text.start, KERNEL_NAME + "_text"),
            Mmap(KERNEL_PID, *module, 0, "/lib/modules/loop.ko"),
        ]
        with log_file.open("rb") as lines, atomic_output(trace) as out:
            write_perfdata([*events, *samples(log.taken_branches(lines), args.period)], out)
        log_file.unlink()
    return trace


def profaudit(*arguments: object) -> subprocess.CompletedProcess[str]:
    command = [str(PROFAUDIT), *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT)


def convert(trace: Path, out: Path, *options: object) -> Path:
    form = "perfdata" if out.suffix == ".data" else "perfscript"
    if not out.exists():
        done = profaudit("convert", "--trace", trace, "--to", form, "-o", out, *options)
        if done.returncode:
            raise StepError(done.stderr)
    return out


def check(binary: Path, trace: Path, tool: str, *flags: str) -> None:
    options = "--binary", binary, "--trace", trace, "--tool", tool, "--final-only", "--json"
    done = profaudit("check", *options, "--", *flags)
    print(f"{binary.name} {trace.name} {tool}: exit {done.returncode}")
    if done.returncode == 2:
        raise StepError(done.stderr)
    trace.with_name(f"{binary.name}.{trace.name}.{Path(tool).name}.json").write_text(done.stdout)
    report = json.loads(done.stdout)
    judgement = report["judgements"][-1]
    print(f"  {report['samples']['used']} of {report['samples']['read']} samples used")
    print(f"  {judgement['unverified_percent']:.1f}% not verified")
    print(f"  {judgement['verdict']}: {judgement['summary']}")
    for each in *judgement["causes"], *judgement["notes"]:
        print(f"  [{each['code']}] {each['text']}", flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--work", type=Path, default=Path("build/kernel"), help="default: %(default)s")
    add("--period", type=int, default=499, help="default: %(default)s")
    add("--log-megabytes", type=int, default=400, help="default: %(default)s")
    add("--profgen", action="append", default=[], metavar="EXE", help="may be repeated")
    add("--perf2bolt", action="append", default=[], metavar="EXE", help="may be repeated")
    args = parser.parse_args()
    work = args.work.resolve()
    try:
        work.mkdir(parents=True, exist_ok=True)
        files = guest.fetch(work)
        trace = record(files, work, args)
        text = convert(trace, work / "kernel.perfscript")
        for tool in args.profgen:
            check(files.vmlinux, text, tool, "--kernel")
            check(files.module, text, tool, "--kernel")
        for tool in args.perf2bolt:
            options = "--binary", files.vmlinux, "--without", "interrupts"
            check(files.vmlinux, trace, tool)
            check(files.vmlinux, convert(trace, work / "unslid.data", *options), tool)
    except (StepError, subprocess.SubprocessError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    return 0


if __name__ == "__main__":
    sys.exit(main())
