"""Compile and record small programs, once per test process."""

import atexit
import shutil
import tempfile
from functools import cache
from pathlib import Path

from profaudit import truth
from support import INPUTS, build, require

ARCHITECTURES = ["x86_64", "aarch64"]
FRAME_POINTERS = "-fno-omit-frame-pointer -mno-omit-leaf-frame-pointer"


@cache
def _scratch():
    folder = tempfile.mkdtemp(prefix="recording-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder


@cache
def compiled(source, architecture, flags):
    """`source` is absolute, or relative to tests/inputs."""
    require(f"qemu-{architecture}")
    binary = Path(tempfile.mkdtemp(dir=_scratch()), Path(source).stem)
    options = f"--target={architecture}-linux-gnu -fuse-ld=lld -g {FRAME_POINTERS} {flags}".split()
    build(
        "clang++-22" if "-xc++" in options else "clang-22", *options, INPUTS / source, "-o", binary
    )
    return binary


@cache
def recorded(binary, *arguments):
    """The execution, and what the program printed."""
    require("qemu-x86_64")
    with tempfile.TemporaryFile() as output:
        execution = truth.record([binary, *arguments], stdout=output, env={}, timeout=120)
        output.seek(0)
        return execution, output.read().decode()


def symbols(binary):
    from elftools.elf.elffile import ELFFile

    with binary.open("rb") as file:
        table = ELFFile(file).get_section_by_name(".symtab")
        return {symbol.name: symbol["st_value"] for symbol in table.iter_symbols()}
