"""The benchmark's programs, and their emulated recordings."""

import io
import re
import shlex
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from random import Random

import wide_program
from real_programs import (
    COMMON,
    DUKTAPE_WORKLOAD,
    LINE,
    PROBE,
    PROFAUDIT,
    PROGRAMS,
    SOURCES,
    TIMEOUT,
    build,
)

from profaudit import truth
from profref.formats.output import atomic_output

MEGABYTE = 1_000_000
PADDED, PADDING_COPIES = "duktape-padded", 80
SQLITE = "sqlite"
WIDE = {"wide-line": (10_000, LINE), "wide-probe": (2_000, PROBE)}
"""The number of functions, and the flags."""
ARGUMENTS: dict[str, tuple[Path | int, ...]] = {
    "duktape-clang-line": (*DUKTAPE_WORKLOAD.inputs, 44),
    "duktape-clang-probe": (*DUKTAPE_WORKLOAD.inputs, 20),
    PADDED: (*DUKTAPE_WORKLOAD.inputs, 2),
    SQLITE: (SOURCES / "workload.sql", 4),
    "wide-line": (12_000,),
    "wide-probe": (4_000,),
}
"""The last is the rounds, each on new input: enough that no two samples share a branch."""
LIBRARY = 0x7F00_0000_0000


@dataclass(frozen=True)
class Workload:
    name: str
    program: str
    megabytes: int
    stacks: bool = False
    bolt: bool = False
    cycles: bool = False
    elsewhere: float = 0
    """The share of the samples that are in other code."""

    def trace(self, work: Path) -> Path:
        return work / f"{self.name}.{'data' if self.bolt else 'perfscript'}"

    def other_trace(self, work: Path) -> Path:
        """A shorter recording, whose profile makes the check of the first one fail."""
        return self.trace(work).with_stem(f"{self.name}.other")


WORKLOADS = (
    Workload("contexts", "duktape-clang-probe", 100, stacks=True),
    Workload("flat", "duktape-clang-line", 90),
    Workload("flat-large", "duktape-clang-line", 900),
    Workload("perf2bolt", "duktape-clang-line", 56, bolt=True),
    Workload("flat-cycles", "duktape-clang-line", 90, cycles=True),
    Workload("line-contexts", "duktape-clang-line", 25, stacks=True),
    Workload("large-binary", PADDED, 10),
    Workload("system-wide", "duktape-clang-line", 100, elsewhere=0.95),
    Workload("sqlite", SQLITE, 60),
    Workload("sqlite-perf2bolt", SQLITE, 40, bolt=True),
    Workload("wide", "wide-line", 60),
    Workload("wide-perf2bolt", "wide-line", 40, bolt=True),
    Workload("wide-contexts", "wide-probe", 14, stacks=True),
)


def compile_c(flags: str, *words: str | Path) -> None:
    command = [*shlex.split(f"clang-22 {COMMON} -w {flags}"), *map(str, words)]
    subprocess.run(command, check=True, timeout=TIMEOUT)


def build_padded(binary: Path) -> None:
    """Duktape, linked with many copies of itself under other names, which never run."""
    flags = f"{LINE} {DUKTAPE_WORKLOAD.flags}"
    driver, library = DUKTAPE_WORKLOAD.sources
    with tempfile.TemporaryDirectory(dir=binary.parent) as folder:
        original = Path(folder, "duktape.o")
        compile_c(flags, "-c", library, "-o", original)
        copies = [Path(folder, f"{number}.o") for number in range(PADDING_COPIES)]
        for number, copy in enumerate(copies):
            copy.write_bytes(original.read_bytes().replace(b"duk_", b"x%02x_" % number))
        compile_c(flags, driver, original, *copies, "-o", binary)


def build_program(name: str, work: Path, sqlite: Path) -> Path:
    binary = work / name
    if name == PADDED:
        build_padded(binary)
    elif name == SQLITE:
        flags = f"{LINE} -DSQLITE_ENABLE_FTS5 -DSQLITE_ENABLE_RTREE -lm"
        sources = SOURCES / "sqlite_driver.c", sqlite / "sqlite3.c"
        compile_c(flags, "-I", sqlite, *sources, "-o", binary)
    elif name in WIDE:
        functions, flags = WIDE[name]
        binary.with_suffix(".c").write_text(wide_program.source(functions))
        compile_c(f"{flags} -O1", binary.with_suffix(".c"), "-o", binary)
    else:
        build(next(program for program in PROGRAMS if program.name == name), work)
    return binary


def record(workloads: list[Workload], work: Path, sqlite: Path) -> None:
    """One run of a program serves all its workloads, each with the period that gives its size."""
    for name, arguments in ARGUMENTS.items():
        missing = [w for w in workloads if w.program == name and not w.trace(work).exists()]
        if not missing:
            continue
        print(f"recording {name}", file=sys.stderr)
        command = [build_program(name, work, sqlite), *arguments]
        execution = truth.record(
            list(map(str, command)), timeout=TIMEOUT, env={}, stdout=subprocess.DEVNULL
        )
        for workload in missing:
            write_trace(execution, workload, workload.other_trace(work), 5)
            write_trace(execution, workload, workload.trace(work), workload.megabytes)


def write_trace(execution: truth.Execution, workload: Workload, path: Path, megabytes: int) -> None:
    stacks = truth.Stacks.WALKED if workload.stacks else truth.Stacks.NONE
    trial_period, trial = 10_007, io.BytesIO()
    truth.write_perfscript(execution, truth.Sampling(trial_period, stacks=stacks), trial)
    # perf.data has 24 bytes for a branch, where the text has 36.
    size = trial.tell() * (0.7 if workload.bolt else 1)
    period = round(trial_period * size / (megabytes * MEGABYTE))
    text = path.with_suffix(".perfscript")
    with atomic_output(text) as out:
        truth.write_perfscript(execution, truth.Sampling(period, stacks=stacks), out)
    if workload.cycles:
        text.write_bytes(with_cycles(text.read_bytes()))
    if workload.elsewhere:
        text.write_bytes(moved_elsewhere(text.read_bytes(), workload.elsewhere))
    if workload.bolt:
        convert = ["convert", "--trace", text, "--to", "perfdata", "-o", path]
        subprocess.run([PROFAUDIT, *map(str, convert)], check=True, timeout=TIMEOUT)


def with_cycles(trace: bytes) -> bytes:
    """Made-up mispredictions and cycle counts, with a long tail, in place of the emulator's."""
    random = Random(1)

    def flags(_: re.Match[bytes]) -> bytes:
        outcome = b"M" if random.random() < 0.03 else b"P"
        return b"/%s/-/-/%d/" % (outcome, min(random.paretovariate(1.3), 0xFFFF))

    return re.sub(rb"/P/-/-/0", flags, trace)


def moved_elsewhere(trace: bytes, share: float) -> bytes:
    """Slide that share of the samples into a library, each by its own amount, so few repeat."""
    random = Random(1)

    def sample(line: re.Match[bytes]) -> bytes:
        if random.random() >= share:
            return line[0]
        slide = LIBRARY + random.randrange(1 << 20)
        return re.sub(rb"[0-9a-f]{6,}", lambda a: b"%x" % (int(a[0], 16) + slide), line[0])

    return re.sub(rb"(?m)^ +[0-9a-f]+ +0x.*", sample, trace)
