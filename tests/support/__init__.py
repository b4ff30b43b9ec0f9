"""What tests in every area need: fixtures' paths, external tools, and our own commands."""

import os
import shutil
import subprocess
import sysconfig
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
INPUTS = ROOT / "tests" / "inputs"


def require(tool):
    """The path of an external tool. Without it the test is skipped, or fails in CI."""
    path = shutil.which(tool)
    if path is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{tool} is not installed")
    return path


def run(program, *arguments, timeout=120, **options):
    """Run one of our commands, or any program, and capture its output as text."""
    ours = shutil.which(program, path=sysconfig.get_path("scripts"))
    command = [ours or str(program), *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=timeout, **options)
