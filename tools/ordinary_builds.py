"""Look for false alarms: check ordinary builds of programs that are not fixtures.

Each build is recorded under qemu, and checked with llvm-profgen 22 (with and without stacks) and
perf2bolt 22. With --baseline, exits 1 if a check that the baseline passes now fails, unless
hot functions lose their counts in the compiler. Builds,
recordings and the baseline's statuses are kept in the work folder, and so is each check's report.

Needs clang 22, lld 22, gcc, g++, rustc, qemu-user and perf, and Debian's libfmt-dev, libstb-dev,
uthash-dev and zlib1g-dev.
"""

import argparse
import shlex
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from hot_counts import absent, missed_by_clang
from real_programs import PROFAUDIT, TIMEOUT, unless_current

from profaudit import truth

SOURCES = Path(__file__).resolve().parent / "ordinary"
PERIOD = 97
"""A run takes some 100,000 branches, so it gives about a thousand samples."""


class Program(NamedTuple):
    sources: tuple[str, ...]
    arguments: tuple[str, ...] = ()


PROGRAMS = {
    "calc": Program(("calc.c", "calc_machine.c")),
    "enough": Program(("/usr/share/doc/zlib1g-dev/examples/enough.c",), ("26", "5", "9")),
    "png": Program(("png.c",)),
    "words": Program(("words.c",)),
    "routes": Program(("routes.cpp",)),
    "table": Program(("table.cpp",)),
    "index": Program(("index.rs",)),
}

FRAMES = "-fno-omit-frame-pointer -mno-omit-leaf-frame-pointer"
CLANG = f"clang -fuse-ld=lld {FRAMES}"
LINE = f"{CLANG} -g -fdebug-info-for-profiling"
PROBE = f"{CLANG} -g -fpseudo-probe-for-profiling"
GCC = f"gcc -g {FRAMES}"
RUSTC = "rustc --edition=2021 -g -Cforce-frame-pointers=yes"
SHARED = "-shared -fPIC"

# For each way to build: its command, and the programs that are built so.
WAYS = {
    "line": (f"{LINE} -O2", "calc enough png words routes table"),
    "line-O0": (f"{LINE} -O0", "calc routes"),
    "line-Os": (f"{LINE} -Os -no-pie -ffunction-sections -Wl,--gc-sections", "enough routes"),
    "line-O3-relocs": (f"{LINE} -O3 -Wl,-q -funique-internal-linkage-names", "calc png"),
    "line-tables": (f"{CLANG} -O2 -gline-tables-only -fdebug-info-for-profiling", "words routes"),
    "line-plain-g": ("clang -O2 -g", "calc words routes"),
    "line-fs": (f"{LINE} -O2 -mllvm -enable-fs-discriminator", "calc enough"),
    "line-split-dwarf": (f"{LINE} -O2 -gsplit-dwarf", "calc"),
    "line-thin-lto": (f"{LINE} -O2 -flto=thin", "calc routes"),
    "line-full-lto": (f"{LINE} -O2 -flto", "calc"),
    "line-static": (f"{LINE} -O2 -static", "calc words"),
    "line-shared": (f"{LINE} -O2 {SHARED}", "calc routes"),
    "line-aarch64": (f"{LINE} -O2 --target=aarch64-linux-gnu", "calc enough"),
    "probe": (f"{PROBE} -O2", "calc enough png words routes table"),
    "probe-thin-lto": (f"{PROBE} -O2 -flto=thin -funique-internal-linkage-names", "calc routes"),
    "probe-static": (f"{PROBE} -O2 -static", "enough"),
    "probe-shared": (f"{PROBE} -O2 {SHARED}", "calc words"),
    "gcc": (f"{GCC} -O2", "calc enough png words routes"),
    "gcc-O3-no-frames": ("gcc -g -O3 -no-pie -Wl,-q", "calc enough"),
    "gcc-lto": (f"{GCC} -O2 -flto", "calc routes"),
    "gcc-shared": (f"{GCC} -O2 {SHARED}", "words"),
    "rust-O1": (f"{RUSTC} -Copt-level=1 -Cpanic=abort", "index"),
    "rust-O3": (f"{RUSTC} -Copt-level=3", "index"),
    "rust-lto": (f"{RUSTC} -Copt-level=2 -Clto -Ccodegen-units=1", "index"),
}

DRIVERS = {
    ("clang", ".c"): "clang-22",
    ("clang", ".cpp"): "clang++-22",
    ("gcc", ".c"): "gcc",
    ("gcc", ".cpp"): "g++",
    ("rustc", ".rs"): "rustc",
}


class Check(NamedTuple):
    name: str
    tool: str
    trace: str
    stacks: truth.Stacks = truth.Stacks.NONE


CHECKS = (
    Check("flat", "llvm-profgen-22", "flat.perfscript"),
    Check("stacks", "llvm-profgen-22", "stacks.perfscript", truth.Stacks.WALKED),
    Check("bolt", "perf2bolt-22", "flat.perfscript"),
)


@dataclass(frozen=True)
class Build:
    folder: Path
    program: Program
    command: str

    @property
    def binary(self) -> str:
        """The file whose samples are converted."""
        return "libapp.so" if SHARED in self.command else "app"

    @property
    def checks(self) -> list[Check]:
        """Nobody records stacks without frame pointers."""
        has_frames = "frame-pointer" in self.command
        return [check for check in CHECKS if has_frames or check.stacks is truth.Stacks.NONE]

    def steps(self) -> Iterator[list[str]]:
        family, *flags = shlex.split(self.command)
        sources = [SOURCES / name for name in self.program.sources]
        driver = DRIVERS[family, sources[0].suffix]
        yield [driver, *flags, *map(str, sources), "-o", self.binary]
        if self.binary != "app":  # The library has all of the program, `main` included.
            yield [driver, "-L.", "-lapp", "-Wl,-rpath,$ORIGIN", "-o", "app"]


def builds(work: Path) -> Iterator[Build]:
    for way, (command, programs) in WAYS.items():
        for name in programs.split():
            yield Build(work / f"{name}-{way}", PROGRAMS[name], command)


def prepare(build: Build) -> None:
    """Compile and record, unless that was done with the same commands and sources."""
    folder, steps = build.folder, list(build.steps())
    folder.mkdir(parents=True, exist_ok=True)
    recipe = [[Path(word).name for word in step] for step in steps], build.program, PERIOD
    sources = [SOURCES / name for name in build.program.sources]
    traces = {folder / check.trace: check.stacks for check in build.checks}
    with unless_current(folder / ".recorded", recipe, sources, list(traces)) as stale:
        if not stale:
            return
        for step in steps:
            subprocess.run(step, cwd=folder, check=True, timeout=TIMEOUT)
        command = [str(folder / "app"), *build.program.arguments]
        execution = truth.record(command, timeout=TIMEOUT, env={}, stdout=subprocess.DEVNULL)
        if execution.exit_status:
            raise subprocess.CalledProcessError(execution.exit_status, command)
        for path, stacks in traces.items():
            with path.open("wb") as out:
                truth.write_perfscript(execution, truth.Sampling(PERIOD, stacks=stacks), out)


def exit_status(profaudit: Path, build: Build, check: Check, log: Path) -> int:
    case = ["--binary", build.binary, "--trace", check.trace, "--tool", check.tool]
    with log.open("wb") as out:
        command = [str(profaudit), "check", *case, "--timeout", str(TIMEOUT)]
        return subprocess.run(command, cwd=build.folder, stdout=out, stderr=out).returncode


def baseline_status(profaudit: Path, build: Build, check: Check) -> int:
    """A baseline is a release, so its answer lasts as long as the recording does."""
    stamp, log, status = (
        build.folder / f"{check.name}.baseline.{suffix}" for suffix in ("stamp", "log", "status")
    )
    inputs = [profaudit, build.folder / build.binary, build.folder / check.trace]
    with unless_current(stamp, check.tool, inputs, [status]) as stale:
        if stale:
            status.write_text(str(exit_status(profaudit, build, check, log)))
    return int(status.read_text())


def harmed(build: Build, check: Check) -> list[str]:
    """The hot functions that get counts from the trace without its stacks, and none with them."""
    if check.stacks is truth.Stacks.NONE:
        return []
    binary, judged, flat = (build.folder / name for name in (build.binary, "judged", "flat"))
    for profile, flags in (judged, []), (flat, ["--ignore-stack-samples"]):
        files = f"--binary={binary}", f"--perfscript={check.trace}", f"--output={profile}"
        command = [check.tool, *files, *flags]
        subprocess.run(command, cwd=build.folder, check=True, capture_output=True, timeout=TIMEOUT)
    driver, *words = next(build.steps())[:-2]
    if driver == "rustc":
        return absent(judged, flat)
    clang = ["clang++-22" if "++" in driver else "clang-22", *words]
    anyway = missed_by_clang(clang, binary, flat, build.folder)
    missed = missed_by_clang(clang, binary, judged, build.folder, flat)
    return [name for name in missed if name not in anyway]


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--work", type=Path, default=Path("build/ordinary"), help="default: %(default)s")
    add("--only", action="append", metavar="TEXT", help="builds with this in their name")
    add("--baseline", type=Path, metavar="EXE", help="the `profaudit` of a release")
    add("--prepare", action="store_true", help="only build, record and run the baseline")
    args = parser.parse_args()
    every = builds(args.work.resolve())
    chosen = [each for each in every if any(text in each.folder.name for text in args.only or [""])]
    if not chosen:
        parser.error("--only fits no build")

    outcomes: Counter[tuple[int | None, int]] = Counter()
    false_alarms = 0
    for build in chosen:
        prepare(build)
        for check in build.checks:
            before = args.baseline and baseline_status(args.baseline.absolute(), build, check)
            if not args.prepare:
                now = exit_status(PROFAUDIT, build, check, build.folder / f"{check.name}.log")
                outcomes[before, now] += 1
                print(f"{build.folder.name:28} {check.name:7} {_change(before, now)}", flush=True)
                if before == 0 and now != 0:
                    lost = harmed(build, check)
                    false_alarms += not lost
                    print(f"    hot functions without counts: {len(lost)}, as {lost[:1]}")
    print(f"{len(chosen)} builds, {outcomes.total()} checks")
    for (before, now), count in sorted(outcomes.items()):
        print(f"{count:5} {_change(before, now)}")
    print(f"{false_alarms} false alarms")
    return int(bool(false_alarms))


def _change(before: int | None, now: int) -> str:
    return f"exit {now}" if before in (None, now) else f"exit {now}, was {before}"


if __name__ == "__main__":
    sys.exit(main())
