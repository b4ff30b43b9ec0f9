"""How to run a program under qemu-user."""

import os
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from profaudit.truth.errors import RecordError, UnrecordableError
from profaudit.truth.program import Program, read_program

LOG_ITEMS = "in_asm,exec,nochain,page,strace,trace:user_setup*frame,trace:user_do*sigreturn"


@dataclass(frozen=True)
class Launch:
    """A program, ready to start."""

    program: Program
    loader: Program | None
    root: Path | None
    """The sysroot that it runs in."""
    cwd: Path
    emulator: str
    arguments: Sequence[str]
    """Its argv."""

    def command(self, log_items: str, log_file: str) -> list[str]:
        name, *rest = self.arguments
        return [
            *(self.emulator, *self.program.architecture.qemu_flags),
            # The seed fixes the bytes that the kernel would draw at random for the process.
            *("-seed", "1", "-L", str(self.root or "/"), "-d", log_items, "-D", log_file),
            *("-0", name, str(self.program.path), *rest),
        ]


def prepare(path: Path, arguments: Sequence[str], cwd: Path, sysroot: Path | None) -> Launch:
    program = read_program(path)
    root, loader = _find_loader(program, sysroot)
    name = f"qemu-{program.architecture.name}"
    emulator = shutil.which(name) or shutil.which(f"{name}-static")
    if emulator is None:
        raise UnrecordableError(f"{name} is not installed", remedy="install qemu-user")
    if not os.access(path, os.X_OK):
        raise RecordError(f"{path}: is not executable", remedy="run chmod +x on it")
    return Launch(program, loader, root, cwd, str(Path(emulator).absolute()), arguments)


def _find_loader(program: Program, sysroot: Path | None) -> tuple[Path | None, Program | None]:
    """The sysroot to run in, and the dynamic loader."""
    if program.interpreter is None:
        return (sysroot.resolve() if sysroot else None), None
    cross = Path(f"/usr/{program.architecture.name}-linux-gnu")
    for root in [sysroot.resolve()] if sysroot else [Path("/"), cross]:
        path = root / program.interpreter.lstrip("/")
        if path.exists():
            return root, read_program(path)
    raise RecordError(
        f"{program.path}: cannot find its dynamic loader, {program.interpreter}",
        remedy="name the folder that holds the program's libraries with --sysroot",
    )
