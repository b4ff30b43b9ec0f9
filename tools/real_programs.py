"""Build and record real programs, and check converters on them. See docs/truth.md.

The steps share a work folder, and `build` and `record` skip what is up to date:

  build    Duktape and a RapidJSON program, from Debian's duktape-dev and rapidjson-dev
  record   NAME.perfscript and NAME.stacks.perfscript, and the truth of each
  check    `profaudit check --tool` on each trace, in each mode
  truth    the reference against the ground truth
"""

import argparse
import hashlib
import json
import shlex
import subprocess
import sys
import sysconfig
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from profaudit import oracle, truth
from profaudit.oracle.symbolization import judge_symbolization
from profaudit.truth.truthfile import truth_of, write_truth
from profref.diagnostics import Diagnostics, ProfrefError
from profref.formats.output import atomic_output
from profref.image.binary import Image

SOURCES = Path(__file__).resolve().parent / "real"
DUKTAPE = Path("/usr/share/duktape")
RAPIDJSON = Path("/usr/include/rapidjson")
PROFAUDIT = Path(sysconfig.get_path("scripts"), "profaudit")
TIMEOUT = 1800

# llvm-bolt needs the relocations.
COMMON = "-O2 -g -fno-omit-frame-pointer -mno-omit-leaf-frame-pointer -Wl,-q,--build-id"
LINE = "-fuse-ld=lld -fdebug-info-for-profiling"
PROBE = "-fuse-ld=lld -fpseudo-probe-for-profiling"
AARCH64 = "--target=aarch64-linux-gnu"
# RapidJSON 1.1.0 has an ill-formed template that nothing instantiates.
CLANGXX = "clang++-22 -fdelayed-template-parsing"

RAW_CONTEXTS = (
    "--csspgo-preinliner=0 --gen-cs-nested-profile=0 --csprof-merge-cold-context=0 "
    "--infer-missing-frames=0"
)
MODES = {
    "flat": (False, ""),
    "ignore-stacks": (True, "--ignore-stack-samples"),
    "raw-contexts": (True, RAW_CONTEXTS),
    "default": (True, ""),
}
"""Whether the trace has stacks, and llvm-profgen's flags."""


@dataclass(frozen=True)
class Workload:
    package: str
    sources: tuple[Path, ...]
    flags: str
    inputs: tuple[Path, ...]
    rounds: int
    """Two million taken branches or so: traces of 10 to 20 MB."""


DUKTAPE_WORKLOAD = Workload(
    "duktape-dev",
    (SOURCES / "duktape_driver.c", DUKTAPE / "duktape.c"),
    f"-I{DUKTAPE} -lm",
    (SOURCES / "workload.js",),
    rounds=6,
)
RAPIDJSON_WORKLOAD = Workload(
    "rapidjson-dev", (SOURCES / "rapidjson_driver.cpp",), "-std=c++17 -DNDEBUG -w", (), rounds=40
)


@dataclass(frozen=True)
class Program:
    name: str
    workload: Workload
    compiler: str

    @property
    def command(self) -> list[str]:
        """Builds it, given an `-o`."""
        compiler, flags = f"{self.compiler} {COMMON}", self.workload.flags
        return [*shlex.split(compiler), *map(str, self.workload.sources), *shlex.split(flags)]

    def trace(self, work: Path, stacks: bool) -> Path:
        return work / f"{self.name}{'.stacks' if stacks else ''}.perfscript"

    def truth(self, work: Path, stacks: bool) -> Path:
        return self.trace(work, stacks).with_suffix(".truth.json")


PROGRAMS = (
    Program("duktape-clang-line", DUKTAPE_WORKLOAD, f"clang-22 {LINE}"),
    Program("rapidjson-clang-probe", RAPIDJSON_WORKLOAD, f"{CLANGXX} {PROBE}"),
    Program("duktape-clang-probe", DUKTAPE_WORKLOAD, f"clang-22 {PROBE} -no-pie"),
    Program("rapidjson-clang-line", RAPIDJSON_WORKLOAD, f"{CLANGXX} {LINE} -no-pie"),
    Program("duktape-gcc-line", DUKTAPE_WORKLOAD, "gcc"),
    Program("rapidjson-gcc-line", RAPIDJSON_WORKLOAD, "g++"),
    Program("duktape-aarch64-line", DUKTAPE_WORKLOAD, f"clang-22 {AARCH64} {LINE}"),
    Program("duktape-aarch64-probe", DUKTAPE_WORKLOAD, f"clang-22 {AARCH64} {PROBE}"),
)


class StepError(Exception):
    pass


@contextmanager
def unless_current(
    stamp: Path, recipe: object, inputs: Sequence[Path], outputs: Sequence[Path]
) -> Iterator[bool]:
    """Yield whether the outputs must be made. The stamp is written only once they are."""
    digest = hashlib.sha256(repr(recipe).encode())
    for path in inputs:
        digest.update(path.read_bytes())
    if all(path.exists() for path in (stamp, *outputs)) and stamp.read_bytes() == digest.digest():
        yield False
        return
    stamp.unlink(missing_ok=True)
    yield True
    stamp.write_bytes(digest.digest())


def build(program: Program, work: Path) -> Path:
    workload, binary = program.workload, work / program.name
    if not RAPIDJSON.is_dir() if workload is RAPIDJSON_WORKLOAD else not DUKTAPE.is_dir():
        raise StepError(f"{program.name} needs the package {workload.package}")
    command = [*program.command, "-o", str(binary)]
    stamp = work / f".{program.name}.built"
    with unless_current(stamp, command, workload.sources, [binary]) as stale:
        if stale:
            print(f"building {program.name}", flush=True)
            subprocess.run(command, check=True, timeout=TIMEOUT)
    return binary


def record(program: Program, work: Path, *, period: int, scale: float) -> None:
    """One run gives both traces."""
    workload, binary = program.workload, build(program, work)
    rounds = max(round(workload.rounds * scale), 1)
    command = [str(word) for word in (binary, *workload.inputs, rounds)]
    outputs = [f(work, stacks) for f in (program.trace, program.truth) for stacks in (False, True)]
    recorder = sorted(Path(truth.__file__).parent.glob("*.py"))
    stamp = work / f".{program.name}.recorded"
    inputs = [binary, *workload.inputs, *recorder]
    with unless_current(stamp, (command, period), inputs, outputs) as stale:
        if not stale:
            return
        print(f"recording {program.name}", flush=True)
        execution = truth.record(command, timeout=TIMEOUT, env={}, stdout=subprocess.DEVNULL)
        if execution.exit_status:
            raise StepError(f"{program.name} exited with status {execution.exit_status}")
        for stacks in (False, True):
            kind = truth.Stacks.WALKED if stacks else truth.Stacks.NONE
            sampling = truth.Sampling(period, stacks=kind)
            with atomic_output(program.trace(work, stacks)) as out:
                truth.write_perfscript(execution, sampling, out)
            with atomic_output(program.truth(work, stacks)) as out:
                write_truth(truth_of(execution, sampling), out)


def is_settled(label: str, log: Path, *arguments: str | Path) -> bool:
    """Whether `profaudit check` finds agreement or only known bugs. `log` gets its report."""
    command = list(map(str, [PROFAUDIT, "check", "--json", *arguments]))
    result = subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT)
    log.write_text(f"$ {shlex.join(command)}\n{result.stdout}{result.stderr}")
    report = json.loads(result.stdout)
    if report.get("verdict") not in ("agree", "known divergence"):
        print(f"{label} exit {result.returncode}, see {log}", flush=True)
        return False
    bugs = [finding["id"] for finding in report["judgements"][-1]["findings"]]
    print(label, report["verdict"], *bugs, flush=True)
    return True


def check(program: Program, work: Path, tool: str, mode: str) -> bool:
    stacks, flags = MODES[mode]
    log = work / f"{program.name}.{Path(tool).name}.{mode}.log"
    case = "--binary", work / program.name, "--trace", program.trace(work, stacks)
    label = f"{program.name:24} {mode:14}"
    return is_settled(label, log, *case, "--tool", tool, "--", *shlex.split(flags))


def prove(program: Program, work: Path, stacks: bool) -> bool:
    binary, trace = work / program.name, program.trace(work, stacks)
    true = oracle.read_truth(program.truth(work, stacks), binary)
    image = Image(binary, Diagnostics())
    relations = oracle.judge_reference_profgen(true, image, trace)
    if not stacks:
        relations += oracle.judge_reference_perf2bolt(true, image, trace)
        # binutils 2.40 misses the inlined calls whose ranges clang's DWARF 5 gives by index.
        addr2line = "llvm-addr2line-22" if "clang" in program.compiler else "addr2line"
        relations.append(judge_symbolization(image, true.instruction_counts(), addr2line))
    for relation in relations:
        print(f"{program.name:24} {'stacks' if stacks else 'flat':14} {relation}", flush=True)
        for violation in relation.violations[:5]:
            print(f"    {violation}")
    return all(relation.holds for relation in relations)


def run_steps(args: argparse.Namespace, program: Program, work: Path) -> bool:
    """A step first does those that it needs."""
    results = []
    build(program, work)
    if set(args.steps) - {"build"}:
        record(program, work, period=args.period, scale=args.scale)
    if "check" in args.steps:
        results += [check(program, work, args.tool, mode) for mode in args.mode or MODES]
    if "truth" in args.steps:
        results += [prove(program, work, stacks) for stacks in (False, True)]
    return all(results)


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("steps", nargs="+", choices=["build", "record", "check", "truth"])
    add("--work", type=Path, default=Path("build/real"), help="default: %(default)s")
    add("--only", action="append", metavar="TEXT", help="programs with this in their name")
    add("--period", type=int, default=199, help="default: %(default)s")
    add("--scale", type=float, default=1.0, help="multiply the work that the programs do")
    add("--tool", default="llvm-profgen-22", help="default: %(default)s")
    add("--mode", action="append", choices=MODES, help="default: all")
    args = parser.parse_args()
    programs = [p for p in PROGRAMS if any(text in p.name for text in args.only or [""])]
    if not programs:
        parser.error(f"--only fits none of {', '.join(p.name for p in PROGRAMS)}")
    if args.period < 1:
        parser.error("--period must be at least 1")
    work = args.work.resolve()
    try:
        work.mkdir(parents=True, exist_ok=True)
        results = [run_steps(args, program, work) for program in programs]
    except (
        StepError,
        ProfrefError,
        truth.RecordError,
        subprocess.SubprocessError,
        OSError,
    ) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
