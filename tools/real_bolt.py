"""Check perf2bolt against the reference on the real programs. See docs/perf2bolt.md.

Each program is checked as built, and again after llvm-bolt has reordered and split it. Each time
there are two inputs: a recording, and a sweep, which is a pre-aggregated file that steps over
every instruction of every function, and so shows every fall-through edge of the binary. The
recording is also checked as YAML, and llvm-bolt must make the same code from profref's YAML as
from its own perf2bolt's.
"""

import argparse
import re
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from real_programs import PROFAUDIT, PROGRAMS, TIMEOUT, Program, StepError, is_settled, record

from profaudit import truth
from profref.bolt.program.binary import Program as Binary
from profref.image.arch import Kind
from profref.image.elf import Elf, Machine

OPTIMIZE = "--enable-bat --split-functions --split-all-cold --reorder-blocks=ext-tsp"
YAML = "--profile-format=yaml"


def run(*command: str | Path) -> None:
    result = subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT)
    if result.returncode:
        raise StepError(f"{shlex.join(map(str, command))} failed:\n{result.stderr}")


def sweep(binary: Path) -> Iterator[str]:
    """Only `B`, `F` and `f` records, which every version reads."""
    program = Binary(Elf(binary))
    for function in program.functions:
        yield f"B 0 {function.address:x} 1 0\n"
        start = function.address
        for branch in program.body(function).branches:
            yield f"F {start:x} {branch.address:x} 1\n"
            yield f"F {branch.address:x} {branch.end:x} 1\n"
            yield f"B {branch.address:x} {branch.target or 0:x} 2 1\n"
            if branch.kind is Kind.CALL:
                yield f"f {branch.end:x} {branch.end:x} 4\n"
            start = branch.end


def optimize(program: Program, work: Path, args: argparse.Namespace) -> tuple[Path, Path]:
    """The program after llvm-bolt, and a recording of it."""
    binary, workload = work / program.name, program.workload
    bolted, data, fdata = (work / f"{program.name}.{end}" for end in ("bolt", "data", "fdata"))
    trace = work / f"{bolted.name}.perfscript"
    run(PROFAUDIT, "convert", "--trace", program.trace(work, False), "--to", "perfdata", "-o", data)
    run(PROFAUDIT.with_name("profref-perf2bolt"), binary, "-p", data, "-o", fdata)
    run(args.bolt, binary, "-o", bolted, f"--data={fdata}", *OPTIMIZE.split())
    # llvm-bolt names a patched entry into gcc's `f.cold` after the fragment. perf2bolt then takes
    # it for a fragment of `__ENTRY_f`, and stops because there is none. Likewise for `$x.cold.0`.
    renamed = re.sub(rb"(__ENTRY_[\w.]+)\.cold", rb"\1_cold", bolted.read_bytes())
    bolted.write_bytes(renamed.replace(b"$x.cold.", b"_x_cold."))
    rounds = str(max(round(workload.rounds * args.scale), 1))
    sampling = ("--period", str(args.period), "--depth", "32")
    run(PROFAUDIT, "record", "-o", trace, *sampling, "--", bolted, *workload.inputs, rounds)
    return bolted, trace


def check(binary: Path, trace: Path, tool: str, *flags: str) -> bool:
    name = trace.name + ".yaml" * (YAML in flags)
    log = trace.with_name(f"{name}.{Path(tool).name}.log")
    case = "--binary", binary, "--trace", trace, "--tool", tool
    return is_settled(f"{name:48} {Path(tool).name:14}", log, *case, "--", *flags)


def gives_same_code(binary: Path, bolt: str) -> bool:
    """Whether llvm-bolt does with profref's YAML what it does with that of its own perf2bolt."""
    data, codes = binary.with_name(f"{binary.name}.data"), set()
    # profref has no hashes for AArch64.
    flags = ["--profile-ignore-hash"] * (Elf(binary).machine is not Machine.X86_64)
    with tempfile.TemporaryDirectory() as folder:
        profile, out = Path(folder, "yaml"), Path(folder, "out")
        for tool in (
            bolt.replace("llvm-bolt", "perf2bolt"),
            PROFAUDIT.with_name("profref-perf2bolt"),
        ):
            run(tool, binary, "-p", data, "-o", profile, YAML)
            run(bolt, binary, "-o", out, f"--data={profile}", *OPTIMIZE.split(), *flags)
            codes.add(out.read_bytes())
    print(f"{binary.name:48} {'llvm-bolt':14} {'same' if len(codes) == 1 else 'other'} code")
    return len(codes) == 1


def check_program(program: Program, work: Path, args: argparse.Namespace) -> Iterator[bool]:
    record(program, work, period=args.period, scale=args.scale)
    original = work / program.name, program.trace(work, False)
    for binary, trace in (original, optimize(program, work, args)):
        swept = work / f"{binary.name}.sweep"
        swept.write_text("".join(sweep(binary)))
        for tool in args.tool or ["perf2bolt-22"]:
            yield check(binary, trace, tool)
            yield check(binary, trace, tool, YAML)
            yield check(binary, swept, tool, "--pa")
    yield gives_same_code(original[0], args.bolt)


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--work", type=Path, default=Path("build/real"), help="default: %(default)s")
    add("--only", action="append", metavar="TEXT", help="programs with this in their name")
    add("--period", type=int, default=199, help="default: %(default)s")
    add("--scale", type=float, default=1.0, help="multiply the work that the programs do")
    add("--tool", action="append", help="may be repeated; default: perf2bolt-22")
    add("--bolt", default="llvm-bolt-22", help="default: %(default)s")
    args = parser.parse_args()
    programs = [p for p in PROGRAMS if any(text in p.name for text in args.only or [""])]
    if not programs:
        parser.error(f"--only fits none of {', '.join(p.name for p in PROGRAMS)}")
    work = args.work.resolve()
    try:
        work.mkdir(parents=True, exist_ok=True)
        results = [ok for program in programs for ok in check_program(program, work, args)]
    except (StepError, truth.RecordError, subprocess.SubprocessError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
