"""Every profile that `check` passes goes to its consumer: it loads, and hot functions get counts.

The real programs take some minutes. They run if PROFAUDIT_REAL names their work folder.
"""

import os
import re
import shlex
import string
from pathlib import Path

import fixtures
import pytest
import real_programs
from hot_counts import missed_by_bolt, missed_by_clang

from profaudit import api
from support import INPUTS, require, run

VARIABLES = fixtures.environment(INPUTS)
UNNESTED = "--csspgo-preinliner=0", "--gen-cs-nested-profile=0"
REAL = os.environ.get("PROFAUDIT_REAL")


def builds():
    """The fixtures that one command of clang builds, with debug info, from sources that we keep."""
    for manifest in sorted(INPUTS.glob("*/manifest.toml")):
        recipes = manifest.read_text().replace("\\\n", " ")
        for line in re.findall(r"(?m)^\$C(?:C|XX) .* -o [\w-]+$", recipes):
            *command, _, name = shlex.split(string.Template(line).safe_substitute(VARIABLES))
            files = [word for word in command if re.search(r"^\$|\.(c|cpp|o|s)$", word)]
            is_c = all(
                Path(f).suffix in (".c", ".cpp") and (manifest.parent / f).exists() for f in files
            )
            if is_c and not re.search("-g0|=list=", line):
                for trace in sorted(manifest.parent.glob(f"{name}.*perfscript")):
                    yield pytest.param(command, manifest.parent / name, trace, id=_id(trace))


def recordings():
    for trace in sorted([*INPUTS.glob("b*/*.perfscript"), *INPUTS.glob("bolt/*.data")]):
        binary = trace.with_name(trace.name.partition(".")[0])
        if binary.is_file():
            yield pytest.param(binary, trace, id=_id(trace))


def _id(trace):
    return str(trace.relative_to(INPUTS))


def passed(binary, trace, profile, flags=()):
    try:
        return bool(api.check(binary, trace, profile=profile, flags=flags))
    except api.InputError:
        return False


def give_to_clang(command, binary, trace, folder, *flags):
    """The hot functions that get no counts. Raises if clang does not load the profile."""
    profile = folder / "profile"
    arguments = f"--binary={binary}", f"--perfscript={trace}", f"--output={profile}"
    run(require("llvm-profgen-22"), *arguments, *flags, timeout=1800)
    if not passed(binary, trace, profile, flags):
        pytest.skip("check does not pass it")
    require("clang-22")
    return missed_by_clang(command, binary, profile, binary.parent)


def give_to_bolt(binary, trace, folder):
    profile = folder / "profile"
    run("profref-perf2bolt", binary, "-p", trace, "-o", profile, timeout=1800)
    if not passed(binary, trace, profile):
        pytest.skip("check does not pass it")
    require("llvm-bolt-22")
    if profile.read_text().startswith("boltedcollection"):
        if binary.name not in ("bat", "bat-skip", "bat15", "bat15-skip"):
            pytest.skip("the binary that BOLT optimized is not kept")
        binary = binary.with_name("original")
    assert missed_by_bolt(binary, profile) == []


@pytest.mark.parametrize(("command", "binary", "trace"), list(builds()))
def test_clang_applies_a_fixture(command, binary, trace, tmp_path):
    missed = give_to_clang(command, binary, trace, tmp_path)
    if missed and ".stacks." in trace.name:
        # The fixtures' functions are `noinline`, which the pre-inliner cannot see: docs/check.md.
        missed = give_to_clang(command, binary, trace, tmp_path, *UNNESTED)
    assert missed == []


@pytest.mark.parametrize(("binary", "trace"), list(recordings()))
def test_bolt_applies_a_fixture(binary, trace, tmp_path):
    give_to_bolt(binary, trace, tmp_path)


@pytest.mark.skipif(not REAL, reason="PROFAUDIT_REAL is not set")
@pytest.mark.parametrize("use", ["flat", "stacks", "bolt"])
@pytest.mark.parametrize("program", real_programs.PROGRAMS[:4], ids=lambda each: each.name)
def test_a_real_program_is_applied(program, use, tmp_path):
    work = Path(REAL).resolve()
    work.mkdir(parents=True, exist_ok=True)
    real_programs.record(program, work, period=199, scale=0.2)
    case = work / program.name, program.trace(work, use == "stacks")
    if use == "bolt":
        give_to_bolt(*case, tmp_path)
    else:
        assert give_to_clang(program.command, *case, tmp_path) == []
