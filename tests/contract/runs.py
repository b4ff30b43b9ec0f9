"""A user's folder, and the commands whose reports are stored."""

import shlex
import shutil
from pathlib import Path

from support import INPUTS, require, run

STORED = Path(__file__).parent / "stored"

CASE = "--binary line --trace line.perfscript"

# Each name has a command, and its exit status.
REPORTS = {
    "check-agree": (f"check {CASE} --profile right.prof", 0),
    "check-new": (f"check {CASE} --profile wrong.prof --allow no-such-bug", 1),
    "check-known": (
        "check --binary calls-pie --trace two-processes.perfscript --profile two-processes.prof",
        1,
    ),
    "check-crash": (f"check {CASE} --tool ./crashing", 1),
    "check-upgrade": (f"check {CASE} --tool ./wrong-19 --tool ./right-22", 0),
    "check-unsupported": (f"check {CASE} --profile right.prof -- --no-such-flag", 3),
    "error": ("check --binary line --trace missing --profile right.prof", 2),
    "diff-equal": ("diff right.prof right.prof", 0),
    "diff-differ": ("diff right.prof wrong.prof", 1),
    "diff-thresholds": (
        "diff right.prof wrong.prof --min-overlap 10% --max-hot-lost 9 --max-total-change 900",
        0,
    ),
    "doctor-healthy": (f"doctor {CASE} --for perf2bolt --salvage --all", 0),
    "doctor-unhealthy": ("doctor --binary calls-pie --trace line.perfscript", 1),
    "corpus": ("check --corpus mixed.toml --jobs 1 --journal mixed.journal --restart", 1),
    "suite": ("suite --tool profref-profgen --filter lines/totals --timeout 120 --jobs 1", 0),
    "reduce": (f"reduce {CASE} --tool ./crashing -o reduced --seconds 600 -- --format=text", 0),
    "fuzz": ("fuzz --tool ./crashing --seed 1 --cases 1 --arch x86_64 --jobs 1 -o found", 1),
}

_NEEDS = {"fuzz": ("clang-22", "ld.lld-22", "qemu-x86_64")}

_MIXED = """version = 1
case = [
  { name = "right", binary = "line", trace = "line.perfscript", profile = "right.prof" },
  { name = "wrong", binary = "line", trace = "line.perfscript", profile = "wrong.prof" },
  { name = "unreadable", binary = "line", trace = "missing", profile = "right.prof" },
]
"""


def furnish(folder):
    for name in ("basic/line", "basic/line.perfscript", "profgen/calls-pie"):
        shutil.copy(INPUTS / name, folder)
    shutil.copy(INPUTS / "causes/two-processes.perfscript", folder)
    shutil.copy(STORED / "bugs/two-processes", folder / "two-processes.prof")
    right = (INPUTS / "basic/line.llvm22.prof").read_text()
    header, first_count, rest = right.split("\n", 2)
    (folder / "right.prof").write_text(right)
    (folder / "wrong.prof").write_text(f"{header}\n{first_count}7\n{rest}")
    (folder / "empty.prof").touch()
    (folder / "mixed.toml").write_text(_MIXED)
    converter(folder / "right-22", 22, f'cp {shlex.quote(str(folder))}/right.prof "$out"')
    converter(folder / "wrong-19", 19, f'cp {shlex.quote(str(folder))}/wrong.prof "$out"')
    converter(folder / "crashing", 22, "kill -SEGV $$")
    return folder


def converter(path, version, body):
    """A stand-in for llvm-profgen that runs `body` to write `$out`, and has no earlier stage."""
    path.write_text(
        f"""#!/bin/sh
for word; do
  case $word in
    --version) echo "LLVM version {version}.1.0"; exit;;
    --help) echo "OVERVIEW: llvm SPGO profile generator"; exit;;
    --skip-symbolization) exit 1;;
    --output=*) out=${{word#*=}};;
  esac
done
{body}
"""
    )
    path.chmod(0o755)


def profaudit(folder, command):
    return run("profaudit", *shlex.split(command), cwd=folder, timeout=600)


def json_report(folder, name):
    for tool in _NEEDS.get(name, ()):
        require(tool)
    subcommand, _, arguments = REPORTS[name][0].partition(" ")
    return profaudit(folder, f"{subcommand} --json {arguments}")
