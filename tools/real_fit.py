"""Measure `fit` and `diff`'s source overlap on Duktape and RapidJSON. See docs/fit.md.

  fit    edit the source; hold the share that `fit` calls lost against clang's and llvm-bolt's
  drift  the source overlap across a PGO iteration, across llvm-bolt, and of another workload

Files in the work folder are reused, so delete it after a change to an edit or a workload.
"""

import argparse
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from consumers import applied_by_bolt, applied_by_clang, stale_for_clang
from real_bolt import OPTIMIZE
from real_programs import CLANGXX, COMMON, DUKTAPE, LINE, PROBE, PROFAUDIT, RAPIDJSON, SOURCES

from profaudit import api
from profaudit.results.fit import Fate

TIMEOUT = 1800
MOST_POINTS_APART = 5
LEAST_SOURCE_OVERLAP = 85
BRANCH = 'if (({}) == 0x7ead) __asm__ volatile("nop; nop");'


@dataclass(frozen=True)
class Edit:
    name: str
    changes: tuple[tuple[str, str], ...] = ()
    """Patterns, each with its replacement."""
    flags: str = ""


def renames(*names: str) -> tuple[tuple[str, str], ...]:
    return tuple((rf"\b{name}\b", f"{name}_2") for name in names)


def after(line: str, text: str) -> tuple[str, str]:
    return re.escape(line), rf"\g<0>{text}"


@dataclass(frozen=True)
class Subject:
    name: str
    compiler: str
    library: Path
    unit: str
    """The file that has the library's code."""
    driver: tuple[Path, ...]
    arguments: tuple[str | Path, ...]
    edits: tuple[Edit, ...]


UNCHANGED = Edit("unchanged")
SUBJECTS = (
    Subject(
        "duktape",
        "clang-22 -Iduktape",
        DUKTAPE,
        "duktape/duktape.c",
        (SOURCES / "duktape_driver.c",),
        (SOURCES / "workload.js", "6"),
        (
            Edit("renames", renames("duk__match_regexp", "duk_hobject_getprop", "duk__bi_mul")),
            Edit(
                "inserted lines",
                (
                    after("\tre_ctx->recursion_depth++;", "\n\n"),
                    after("duk_small_int_t i, j, nx, nz;", "\n"),
                    after("\tduk_uint_fast8_t entry_thread_state;", "\n\n\n"),
                ),
            ),
            Edit(
                "new branches",
                (
                    after("\tre_ctx->recursion_depth++;", "\n" + BRANCH.format("(long) re_ctx")),
                    after("nx = y->n + z->n;", BRANCH.format("nx")),
                    after("DUK_ASSERT(h_idx != NULL);", "\n" + BRANCH.format("(long) key")),
                ),
            ),
            Edit("-O1", flags="-O1"),
        ),
    ),
    Subject(
        "rapidjson",
        f"{CLANGXX} -I. -std=c++17 -DNDEBUG -w",
        RAPIDJSON,
        str(SOURCES / "rapidjson_driver.cpp"),
        (),
        ("40",),
        (
            Edit("renames", renames("ParseNumber", "WriteString")),
            Edit("renamed inlinees", renames("Reserve", "SkipWhitespace", "GetStringLength")),
            Edit("renamed class", renames("GenericReader")),
            Edit(
                "inserted lines",
                (
                    after("is.Take();  // Skip '{'", "\n\n"),
                    after("bool WriteString(const Ch* str, SizeType length)  {", "\n"),
                    after("void ParseNumber(InputStream& is, Handler& handler) {", "\n\n\n"),
                ),
            ),
            Edit("a line in an inlinee", (after("// Expand the stack if needed", "\n"),)),
            Edit(
                "new branches",
                (
                    after("is.Take();  // Skip '{'", "\n" + BRANCH.format("is.Tell()")),
                    after(
                        "WriteString(const Ch* str, SizeType length)  {", BRANCH.format("length")
                    ),
                ),
            ),
            Edit("assertions on", flags="-UNDEBUG"),
            Edit("-O3", flags="-O3"),
            Edit("-Os", flags="-Os"),
        ),
    ),
)
OTHER_WORKLOADS = {
    "duktape": (None, (SOURCES / "other_workload.js", "6")),
    "rapidjson": (SOURCES / "rapidjson_other_driver.cpp", ("40",)),
}
"""Another unit to build, if any, and the arguments."""

BUILDS = {"line": LINE, "probe": PROBE, "context": PROBE, "fdata": LINE, "yaml": LINE}
BOLT_MODES = ("fdata", "yaml")


def run(*command: str | Path, folder: Path | None = None) -> None:
    done = subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT, cwd=folder)
    if done.returncode:
        raise subprocess.SubprocessError(f"{shlex.join(map(str, command))}:\n{done.stderr}")


def made(path: Path, make: Callable[[Path], object]) -> Path:
    """`make` writes the file, unless an earlier run has."""
    stamp = path.with_name(f".{path.name}.made")
    if not stamp.exists():
        make(path)
        stamp.touch()
    return path


@dataclass(frozen=True)
class Tree:
    """A program's source after an edit, and what is made of it."""

    subject: Subject
    edit: Edit
    work: Path

    @property
    def folder(self) -> Path:
        folder = self.work / f"{self.subject.name}-{self.edit.name.strip('-').replace(' ', '-')}"
        return made(folder / self.subject.library.name, self._copy).parent

    def _copy(self, target: Path) -> None:
        shutil.copytree(self.subject.library, target, dirs_exist_ok=True)
        for pattern, replacement in self.edit.changes:
            found = 0
            for path in target.rglob("*.[ch]"):
                text, count = re.subn(pattern, replacement, path.read_text("latin-1"))
                path.write_text(text, "latin-1")
                found += count
            if not found:
                raise ValueError(f"{self.subject.library} has no {pattern}")

    def compiler(self, mode: str) -> list[str]:
        return shlex.split(f"{self.subject.compiler} {COMMON} {BUILDS[mode]} {self.edit.flags}")

    def binary(self, mode: str, *flags: str, tag: str = "", unit: Path | None = None) -> Path:
        sources = unit or self.subject.unit, *self.subject.driver
        command = *self.compiler(mode), *flags, *sources, "-lm", "-o"
        path = self.folder / (("probe" if BUILDS[mode] == PROBE else "line") + tag)
        return made(path, lambda out: run(*command, out, folder=self.folder))

    def applied(self, mode: str, profile: Path) -> int:
        def ask() -> int:
            if mode in BOLT_MODES:
                return applied_by_bolt("llvm-bolt-22", self.binary(mode), profile)
            command = *self.compiler(mode), "-w", self.subject.unit
            return applied_by_clang(command, profile, self.folder)

        answer = made(self.folder / f"{mode}.applied", lambda out: out.write_text(str(ask())))
        return int(answer.read_text())

    def stale(self, mode: str, profile: Path) -> float:
        if BUILDS[mode] != PROBE:
            return 0.0
        command = *self.compiler(mode), "-w", self.subject.unit
        answer = made(
            self.folder / f"{mode}.stale",
            lambda out: out.write_text(str(stale_for_clang(command, profile, self.folder))),
        )
        return float(answer.read_text())


def profile_of(binary: Path, mode: str, arguments: tuple[str | Path, ...], tag: str = "") -> Path:
    stacks = ["--stacks"] * (mode == "context")
    record = "record", "--period", "199", *stacks, "-o"
    trace = binary.with_name(f"{binary.name}{tag}{'.stacks' * len(stacks)}.perfscript")
    made(trace, lambda out: run(PROFAUDIT, *record, out, "--", binary, *arguments))

    def convert(out: Path) -> None:
        if mode not in BOLT_MODES:
            run("llvm-profgen-22", "--binary", binary, "--perfscript", trace, "-o", out)
            return
        data = trace.with_suffix(".data")
        run(PROFAUDIT, "convert", "--trace", trace, "--to", "perfdata", "-o", data)
        flags = "--ignore-build-id", f"--profile-format={mode}"
        run("perf2bolt-22", binary, "-p", data, "-o", out, *flags)

    return made(binary.with_name(f"{binary.name}{tag}.{mode}"), convert)


def measure_fit(subject: Subject, mode: str, work: Path) -> Iterator[bool]:
    base = Tree(subject, UNCHANGED, work)
    profile = profile_of(base.binary(mode), mode, subject.arguments)
    for edit in UNCHANGED, *subject.edits:
        tree = Tree(subject, edit, work)
        dropped = 1 - tree.applied(mode, profile) / base.applied(mode, profile)
        theirs = 100 * max(dropped, tree.stale(mode, profile))
        weights = api.fit(tree.binary(mode), profile).weights
        ours = 100 * (weights.share(Fate.LOST) + weights.share(Fate.GUESSED))
        rest = (
            f"{fate} {100 * weights.share(fate):.1f}" for fate in (Fate.MISPLACED, Fate.UNKNOWN)
        )
        row = f"{subject.name:10} {mode:8} {edit.name:21} fit {ours:5.1f}  consumer {theirs:5.1f}"
        print(f"{row}  ({', '.join(rest)})", flush=True)
        yield abs(ours - theirs) <= (0 if edit is UNCHANGED else MOST_POINTS_APART)


def measure_drift(subject: Subject, mode: str, work: Path) -> Iterator[bool]:
    base, arguments = Tree(subject, UNCHANGED, work), subject.arguments
    binary = base.binary(mode)
    first = profile_of(binary, mode, arguments)
    if mode in BOLT_MODES:
        bolt = "llvm-bolt-22", binary, f"--data={profile_of(binary, 'fdata', arguments)}"
        rebuilt = made(binary.with_name("bolted"), lambda o: run(*bolt, *OPTIMIZE.split(), "-o", o))
    else:
        rebuilt = base.binary(mode, f"-fprofile-sample-use={first}", tag=f"-with-{mode}")
    unit, other_arguments = OTHER_WORKLOADS[subject.name]
    other = base.binary(mode, tag="-other", unit=unit) if unit else binary
    for name, second in {
        "rebuilt": profile_of(rebuilt, mode, arguments),
        "other workload": profile_of(other, mode, other_arguments, "-job"),
    }.items():
        result = api.diff(first, second, min_overlap=0, min_source_overlap=LEAST_SOURCE_OVERLAP)
        values = "  ".join(f"{each.measure[4:]} {each.value:5.1f}" for each in result.measurements)
        print(f"{subject.name:10} {mode:8} {name:21} {values}", flush=True)
        yield result.passed == (name == "rebuilt")


STEPS = {"fit": measure_fit, "drift": measure_drift}


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("steps", nargs="+", choices=STEPS)
    add("--work", type=Path, default=Path("build/fit"), help="default: %(default)s")
    add("--only", choices=[subject.name for subject in SUBJECTS])
    add("--mode", action="append", choices=BUILDS, help="default: all")
    args = parser.parse_args()
    try:
        results = [
            holds
            for step in args.steps
            for subject in SUBJECTS
            if args.only in (None, subject.name)
            for mode in args.mode or BUILDS
            for holds in STEPS[step](subject, mode, args.work.resolve())
        ]
    except (subprocess.SubprocessError, api.ProfrefError, OSError, ValueError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
