"""Give a profile to clang 22 or llvm-bolt 22, and see which of its hot functions get no counts."""

import re
import subprocess
import tempfile
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import yaml

from profaudit.compare.thresholds import hot_functions, own_weights
from profaudit.converters.output import PROFILES, read_output
from profref.diagnostics import Diagnostics
from profref.image.arch import Kind
from profref.image.binary import Image

TIMEOUT = 1800

_INLINED_WITH_A_COUNT = re.compile(
    r"remark: '([^']+)' inlined into .*(?:to match profiling context|\(hotness: [1-9])"
)
_APPLIED = re.compile(
    r"(?m)^(.*):(\d+):\d+: remark: Applied [1-9]\d* samples.*"
    r"(?:\n.*could not determine the original source location for (.*):(\d+):\d+)?"
)
"""Under `#line`, the remark stands at the function, and a note has its place."""


def missed_by_clang(
    command: Sequence[str], binary: Path, profile: Path, folder: Path, hot_in: Path | None = None
) -> list[str]:
    """`command` builds `binary` in `folder`, but has no `-o`. A remark gives a count's line, and
    the binary's debug info gives the function of that line, inlined or not.

    A function with no branch of its own runs as often as its call does. So it has its counts too
    if clang inlines it by its record, or into a block with a count, whatever lines are left of it.
    """
    with tempfile.TemporaryDirectory() as scratch:
        flags = [f"-fprofile-sample-use={profile}", "-Rpass-analysis=sample-profile"]
        flags += ["-Rpass=inline", "-fdiagnostics-show-hotness"]
        log = _log([*command, *flags, "-fno-caret-diagnostics", f"-o{scratch}/out"], folder)
    places = (found[2:] if found[2] else found[:2] for found in _APPLIED.findall(log))
    applied = {(Path(file).name, int(line)) for file, line in places}
    image, counted, branching = Image(binary, Diagnostics()), set[str](), set[str]()
    for symbol in image.symbols.functions:
        for instruction in image.code.between(symbol.address, symbol.address + symbol.size - 1):
            frames = image.frames_at(instruction.address)
            names = [_stem(frame.function) for frame in frames]
            if instruction.kind is Kind.CONDITIONAL:
                branching.update(names[-1:])
            path, last = image.source_at(instruction.address) or ("", 0)
            if not (last and frames):
                continue
            # The line that got the count may have no code left, so the function's earlier ones do.
            file, first = Path(path).name, last - frames[-1].location.line
            if first > 0 and any((file, line) in applied for line in range(first, last + 1)):
                counted.update(names)
    counted |= set(map(_stem, _INLINED_WITH_A_COUNT.findall(log))) - branching
    return [name for name in _hot(hot_in or profile) if _stem(name) not in counted]


def missed_by_bolt(binary: Path, profile: Path) -> list[str]:
    """It is asked to write, as YAML, the counts that it took. Stubs and unknown code have none."""
    with tempfile.TemporaryDirectory() as scratch:
        taken = Path(scratch, "taken.yaml")
        command = ["llvm-bolt-22", str(binary), f"--data={profile}", "-o", f"{scratch}/out"]
        _log([*command, "-w", str(taken)], binary.parent)
        functions = yaml.safe_load(taken.read_text())["functions"] or ()
    counted = {_stem(each["name"]) for each in functions if each["exec"] or each.get("blocks")}
    hot = (name for name in _hot(profile) if name and "@PLT" not in name)
    return [name for name in hot if _stem(name) not in counted]


def absent(profile: Path, hot_in: Path) -> list[str]:
    """No consumer can give counts to these."""
    weights = _weights(profile)
    return [name for name in _hot(hot_in) if not weights[name]]


def _hot(profile: Path) -> list[str]:
    return list(hot_functions(_weights(profile)))


def _weights(profile: Path) -> Counter[str]:
    return own_weights(read_output(profile, PROFILES, "a profile").table())


def _stem(name: str) -> str:
    """Without a suffix, or the file and number that BOLT gives to a local name."""
    return re.split(r"[./(]", name)[0]


def _log(command: Sequence[str], folder: Path) -> str:
    done = subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT, cwd=folder)
    if done.returncode:
        raise subprocess.SubprocessError(f"{command[0]} failed:\n{done.stderr[-2000:]}")
    return done.stdout + done.stderr
