"""How many of a profile's counts clang and llvm-bolt say that they apply: the oracle for `fit`."""

import re
import subprocess
from collections.abc import Sequence
from pathlib import Path

TIMEOUT = 1800

_CLANG = (
    *("-c", "-emit-llvm", "-o", "/dev/null", "-Rpass-analysis=sample-profile"),
    *("-fno-caret-diagnostics", "-mllvm", "-salvage-stale-profile=false"),
    *("-mllvm", "-salvage-unused-profile=false"),
    # These passes are slow, and run only after the profile is read.
    *("-mllvm", "-opt-disable=inline,instcombine,gvn"),
)


def applied_by_clang(command: Sequence[str | Path], profile: Path, folder: Path) -> int:
    """The sum of its remarks "Applied N samples", with stale matching off. `command` compiles
    one file."""
    log = _output([*command, f"-fprofile-sample-use={profile}", *_CLANG], folder)
    return sum(map(int, re.findall(r"remark: Applied (\d+) samples from profile", log)))


def stale_for_clang(command: Sequence[str | Path], profile: Path, folder: Path) -> float:
    """The share that it reports as discarded for a probe checksum. That is blind to renames. Its
    remarks are blind to the checksum of an inlinee, whose counts it applies all the same."""
    flags = f"-fprofile-sample-use={profile}", "-mllvm", "-report-profile-staleness"
    log = _output([*command, *flags, *_CLANG], folder)
    found = re.search(r"\((\d+)/(\d+)\) of samples are discarded due to function hash", log)
    return int(found[1]) / max(int(found[2]), 1) if found else 0.0


def applied_by_bolt(bolt: str, binary: Path, profile: Path) -> int:
    """The branches of the functions whose profile it takes as valid.

    It prints sums only if some profile is stale. So this has it write what it took, as YAML.
    """
    taken = binary.with_name(f"{binary.name}.{profile.name}.taken")
    flags = "-o", "/dev/null", f"--data={profile}", "--lite", "--stale-threshold=100"
    _output([bolt, binary, *flags, "-w", taken], binary.parent)
    return sum(map(int, re.findall(r"\bcnt: +(\d+)", taken.read_text())))


def _output(command: Sequence[str | Path], folder: Path) -> str:
    done = subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT, cwd=folder)
    if done.returncode:
        raise subprocess.SubprocessError(f"{command[0]} failed:\n{done.stderr[-2000:]}")
    return done.stdout + done.stderr
