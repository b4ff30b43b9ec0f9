"""What this machine can build programs with."""

import platform
import re
import shutil
from dataclasses import dataclass
from pathlib import Path

from profaudit.tools import execute
from profref.diagnostics import UnsupportedError
from profref.versions import NEWEST

ARCHITECTURES = ("x86_64", "aarch64")
OLDEST_CLANG = 13

_ASK_SECONDS = 60


@dataclass(frozen=True)
class Compiler:
    command: tuple[str, ...]
    """With the target, if it is not the compiler's own."""
    clang: int | None
    """Its major version. None for gcc."""
    linkers: tuple[str, ...]
    """Values of -fuse-ld."""


@dataclass(frozen=True)
class Bolt:
    optimizer: str
    major: int


@dataclass(frozen=True)
class Toolchain:
    architecture: str
    compilers: tuple[Compiler, ...]
    """clang from the newest down, then gcc."""
    has_libc: bool
    has_cxx_runtime: bool
    bolts: tuple[Bolt, ...]
    """Newest first."""
    fixed_addresses: tuple[str, ...]
    """Turns off ASLR for a command. The order of clang 22's probes follows its heap addresses."""


def find_toolchain(architecture: str) -> Toolchain:
    if not any(shutil.which(f"qemu-{architecture}{suffix}") for suffix in ("", "-static")):
        raise UnsupportedError(f"qemu-{architecture} is not installed", remedy="install qemu-user")
    compilers = [each for each in (*_clangs(architecture), *_gccs(architecture)) if each.linkers]
    if not compilers:
        raise UnsupportedError(
            f"no compiler and linker for {architecture} on PATH", remedy="install clang and lld"
        )
    setarch = ("setarch", "-R")
    return Toolchain(
        architecture,
        tuple(compilers),
        has_libc=_has_library(compilers[0], "libc.a") and _has_library(compilers[0], "libgcc.a"),
        has_cxx_runtime=_has_library(compilers[0], "libsupc++.a"),
        bolts=tuple(Bolt(name, major) for major, name in _versions("llvm-bolt").items()),
        fixed_addresses=setarch if _answer(*setarch, "echo", "works") else (),
    )


def _clangs(architecture: str) -> list[Compiler]:
    target = () if architecture == platform.machine() else (f"--target={architecture}-linux-gnu",)
    found = []
    for major, name in _versions("clang").items():
        has_lld = Path(_answer(name, "-print-prog-name=ld.lld")).is_absolute()
        linkers = (*["lld"] * has_lld, *_gnu_linkers(architecture))
        found.append(Compiler((name, *target), major, linkers))
    return found


def _gccs(architecture: str) -> list[Compiler]:
    name = _gnu_name(architecture, "gcc")
    return [Compiler((name,), None, _gnu_linkers(architecture))] if shutil.which(name) else []


def _gnu_linkers(architecture: str) -> tuple[str, ...]:
    return tuple(n for n in ("bfd", "gold") if shutil.which(_gnu_name(architecture, f"ld.{n}")))


def _gnu_name(architecture: str, program: str) -> str:
    return program if architecture == platform.machine() else f"{architecture}-linux-gnu-{program}"


def _versions(program: str) -> dict[int, str]:
    """The name of each version on PATH, newest first."""
    names = {major: f"{program}-{major}" for major in range(OLDEST_CLANG, NEWEST + 5)}
    found = {major: name for major, name in names.items() if shutil.which(name)}
    if match := re.search(r"version (\d+)", _answer(program, "--version")):
        found.setdefault(int(match[1]), program)
    return {major: found[major] for major in sorted(found, reverse=True) if major >= OLDEST_CLANG}


def _has_library(compiler: Compiler, name: str) -> bool:
    return Path(_answer(*compiler.command, f"-print-file-name={name}")).is_absolute()


def _answer(*command: str) -> str:
    """What the command prints. Empty if it is missing or fails."""
    try:
        done = execute(command, timeout=_ASK_SECONDS)
    except OSError:
        return ""
    return done.stdout.strip() if done.succeeded else ""
