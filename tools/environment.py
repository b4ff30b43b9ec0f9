"""The checkout's virtual environment, made on first use. Needs only the standard library."""

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
HOME = ROOT / ".venv"

_INSTALL_SECONDS = 900
_RUN_SECONDS = 3600


def prepare(*extras: str) -> None:
    """Install the project with `extras`, unless that was done since pyproject.toml changed."""
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("profaudit needs Python 3.11 or later")
    stamp = HOME / "-".join(["installed", *extras])
    wanted = f"{ROOT}\n{(ROOT / 'pyproject.toml').read_text()}"
    if stamp.is_file() and stamp.read_text() == wanted:
        return
    print(f"Installing profaudit in {HOME} ...", file=sys.stderr)
    if not (HOME / "bin" / "pip").exists():
        venv.create(HOME, with_pip=True, symlinks=True)
    project = f".[{','.join(extras)}]" if extras else "."
    install = [str(HOME / "bin" / "python"), "-m", "pip", "install", "--quiet", "-e", project]
    result = subprocess.run(
        install, cwd=ROOT, capture_output=True, text=True, timeout=_INSTALL_SECONDS
    )
    if result.returncode:
        sys.exit(f"{result.stdout}{result.stderr}pip could not install profaudit")
    stamp.write_text(wanted)


def run(program: str, *arguments: str) -> int:
    """Run one of the environment's programs in the checkout, and return its exit status."""
    print("$", program, *arguments, flush=True)
    path = os.pathsep.join([str(HOME / "bin"), os.environ.get("PATH", os.defpath)])
    command = [str(HOME / "bin" / program), *arguments]
    environment = {**os.environ, "PATH": path}
    return subprocess.run(command, cwd=ROOT, env=environment, timeout=_RUN_SECONDS).returncode
