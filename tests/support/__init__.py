"""What tests in every area need: fixtures' paths, external tools, and our own commands."""

import os
import shutil
import subprocess
import sysconfig
import tempfile
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
INPUTS = ROOT / "tests" / "inputs"

_TOOLCHAIN_FLAGS = "--target=", "-fuse-ld=", "-flto", "-static", "-nostdlib"
_HEADERS = {"c": ["stdio.h", "linux/perf_event.h"], "c++": ["vector"]}


def missing(what):
    """Skip the test, or fail it in CI."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{what} is not installed")


def require(tool):
    """The path of an external tool, if it and the programs that it runs are installed."""
    if tool.startswith("perf2bolt"):
        require("perf")
    return shutil.which(tool) or missing(tool)


def build(compiler, *arguments, **options):
    """Compile and link. A linker or a library may be missing too, so do not call `run` for this."""
    done = run(require(compiler), *arguments, **options)
    if done.returncode:
        flags = [word for word in map(str, arguments) if word.startswith(_TOOLCHAIN_FLAGS)]
        require_toolchain(compiler, *flags)
    assert done.returncode == 0, done.stderr


def require_toolchain(compiler, *flags):
    """What `compiler` needs for any program with these flags: its linker, headers and libraries."""
    language = "c++" if "++" in compiler else "c"
    headers = [] if "-nostdlib" in flags else _HEADERS[language]
    source = "".join(f"#include <{name}>\n" for name in headers) + "int main(void) { return 0; }"
    with tempfile.TemporaryDirectory() as folder:
        if run(
            require(compiler), *flags, f"-x{language}", "-", input=source, cwd=folder
        ).returncode:
            missing(f"a part of the toolchain for `{' '.join([compiler, *flags])}`")


def run(program, *arguments, timeout=120, **options):
    """Run one of our commands, or any program, and capture its output as text."""
    ours = shutil.which(program, path=sysconfig.get_path("scripts"))
    command = [ours or str(program), *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=timeout, **options)
