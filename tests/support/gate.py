"""For tests of `check` and `diff`: fixtures, and stand-ins for tools that go wrong."""

import shlex
import time
from pathlib import Path

from support import INPUTS

BASIC = INPUTS / "basic"
LINE = BASIC / "line", BASIC / "line.perfscript"
LINE_STACKS = BASIC / "line", BASIC / "line.stacks.perfscript"
PROBE_STACKS = BASIC / "probe", BASIC / "probe.stacks.perfscript"
LLVM_PROFILE = BASIC / "line.llvm22.prof"

_FIND_OUTPUT = """
for word; do
  case $previous in -o) out=$word;; esac
  case $word in --output=*) out=${word#*=};; esac
  previous=$word
done
"""


def script(path, body):
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return path


def fake_profgen(folder, body, version="22.1.8", name="converter"):
    """Calls itself llvm-profgen. To convert it runs `body`, in which `$out` is the output."""
    return script(
        folder / name,
        f"""case $1 in
  --version) echo "LLVM version {version}"; exit;;
  --help) echo "OVERVIEW: llvm SPGO profile generator"; exit;;
esac{_FIND_OUTPUT}{body}""",
    )


def copying(profile):
    """A body for `fake_profgen` that gives this profile, and has no earlier stage."""
    return f'case "$*" in *skip-symb*) exit 1;; esac; cp {shlex.quote(str(profile))} "$out"'


def wrapper(folder, tool, after="", name="wrapper"):
    """Runs the real `tool`, and then `after`, in which `$out` is the output."""
    return script(
        folder / name,
        f'{_FIND_OUTPUT}{shlex.quote(str(tool))} "$@" || exit\n[ -n "$out" ] || exit 0\n{after}',
    )


def case_arguments(case):
    return ["check", "--binary", case[0], "--trace", case[1]]


def eventually(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.02)
    return True


def is_gone(pid_file):
    """Whether the process whose id the file holds has ended. A zombie has."""

    def ended():
        try:
            stat = Path(f"/proc/{int(pid_file.read_text())}/stat").read_text()
        except (FileNotFoundError, ProcessLookupError):
            return True
        return stat.rpartition(")")[2].split()[0] == "Z"

    return eventually(ended)
