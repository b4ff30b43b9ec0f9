"""What the loader reads from an ELF file."""

import hashlib
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

from profaudit.truth.arch import Architecture
from profaudit.truth.errors import RecordError, UnrecordableError

_ARCHITECTURES = {"EM_X86_64": "x86_64", "EM_AARCH64": "aarch64"}
_EXECUTE = 1
_WRITE = 2
_READ = 4


class Segment(NamedTuple):
    address: int
    file_offset: int
    size: int
    protection: str
    """As perf prints it: `r-xp`."""


@dataclass(frozen=True)
class Program:
    path: Path
    architecture: Architecture
    entry: int
    code: tuple[Segment, ...]
    """The executable segments."""
    interpreter: str | None


def read_program(path: Path) -> Program:
    from elftools.common.exceptions import ELFError
    from elftools.elf.elffile import ELFFile
    from elftools.elf.segments import InterpSegment

    remedy = "name an ELF executable; for a script, name its interpreter first"
    try:
        with path.open("rb") as file:
            elf = ELFFile(file)
            architecture = _architecture(path, elf["e_machine"], elf.elfclass, elf.little_endian)
            code = tuple(
                Segment(s["p_vaddr"], s["p_offset"], s["p_filesz"], _protection(s["p_flags"]))
                for s in elf.iter_segments("PT_LOAD")
                if s["p_flags"] & _EXECUTE
            )
            headers = elf.iter_segments("PT_INTERP")
            interpreters = [s.get_interp_name() for s in headers if isinstance(s, InterpSegment)]
    except OSError as error:
        raise RecordError(f"{path}: {error.strerror}", remedy=remedy) from error
    except (ELFError, ValueError) as error:
        raise RecordError(f"{path}: not an ELF executable ({error})", remedy=remedy) from error
    if not code:
        raise RecordError(f"{path}: has no executable segment", remedy=remedy)
    return Program(path, architecture, elf["e_entry"], code, next(iter(interpreters), None))


def _architecture(path: Path, machine: str | int, bits: int, little_endian: bool) -> Architecture:
    if machine not in _ARCHITECTURES or bits != 64 or not little_endian:
        order = "little" if little_endian else "big"
        raise UnrecordableError(
            f"{path}: cannot record architecture {machine} ({bits}-bit, {order}-endian)",
            remedy="build the program for x86-64 or AArch64 (64-bit, little-endian)",
        )
    module = import_module(f"profaudit.truth.{_ARCHITECTURES[str(machine)]}")
    architecture: Architecture = module.ARCHITECTURE
    return architecture


def _protection(flags: int) -> str:
    return ("r" if flags & _READ else "-") + ("w" if flags & _WRITE else "-") + "xp"


def code_digest(path: Path) -> str:
    """Identifies a program by its code, so that stripping it changes nothing."""
    digest = hashlib.sha256()
    segments = read_program(path).code
    with path.open("rb") as file:
        for segment in segments:
            # The ELF header says where the section headers are, which stripping changes.
            start = max(segment.file_offset, 64)
            file.seek(start)
            digest.update(file.read(max(segment.file_offset + segment.size - start, 0)))
    return digest.hexdigest()
