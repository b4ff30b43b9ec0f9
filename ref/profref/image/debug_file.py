"""Separate debug files: finding one, and refusing one from another build."""

import zlib
from collections.abc import Iterator
from pathlib import Path

from profref.diagnostics import InputError
from profref.image.dwarf.sections import DebugSections
from profref.image.dwarf.split import is_file
from profref.image.elf import Elf, ElfFile
from profref.image.symbols import string_at

SYSTEM_DEBUG_FOLDER = Path("/usr/lib/debug")


def has_dwarf(elf: ElfFile) -> bool:
    return DebugSections(elf).header("info") is not None


def open_debug_file(binary: Elf, given: Path | None) -> ElfFile:
    """The file with the DWARF: the one given, the binary, or one that it links to, in that order.

    Where there is none, this is the binary.
    """
    if given:
        debug = ElfFile(given)
        if difference := _difference(binary, debug):
            raise _another_build(binary, debug, difference)
        return debug
    if has_dwarf(binary):
        return binary
    refusal = None
    for path in filter(is_file, _linked_paths(binary)):
        if not path.samefile(binary.path):
            debug = ElfFile(path)
            difference = _difference(binary, debug) or _checksum_difference(binary, debug)
            if not difference:
                return debug
            refusal = refusal or _another_build(binary, debug, difference)
    if refusal:
        raise refusal
    return binary


def debug_link(binary: ElfFile) -> str | None:
    """The file that `.gnu_debuglink` names."""
    section = binary.section(".gnu_debuglink")
    return string_at(binary.contents(section), 0) or None if section else None


def _linked_paths(binary: Elf) -> Iterator[Path]:
    """Where debuggers look."""
    if name := debug_link(binary):
        real = binary.path.resolve().parent
        for folder in dict.fromkeys([binary.path.parent, real]):
            yield folder / name
            yield folder / ".debug" / name
        yield SYSTEM_DEBUG_FOLDER / real.relative_to(real.anchor) / name
    if binary.build_id:
        digits = binary.build_id.hex()
        yield SYSTEM_DEBUG_FOLDER / ".build-id" / digits[:2] / f"{digits[2:]}.debug"


def _difference(binary: Elf, debug: ElfFile) -> str | None:
    """What shows that two files are not of one build. Without build ids, compare all they share."""
    if binary.build_id and debug.build_id:
        if binary.build_id == debug.build_id:
            return None
        return f"its build id is {debug.build_id.hex()}, not {binary.build_id.hex()}"
    if binary.machine != debug.machine:
        return "it is for another architecture"
    for section in binary.sections:
        if section.executable and section.allocated:
            twin = debug.section(section.name)
            if twin is None or (twin.address, twin.size) != (section.address, section.size):
                return f"its {section.name} has another address or size"
            if twin.has_bytes and debug.contents(twin) != binary.contents(section):
                return f"its {section.name} has other code"
    theirs = {(symbol.name, symbol.address, symbol.size) for symbol in debug.symbol_table.functions}
    for symbol in binary.symbol_table.functions if theirs else ():
        if (symbol.name, symbol.address, symbol.size) not in theirs:
            return f"it does not have {symbol.name} at {symbol.address:#x}"
    return None


def _checksum_difference(binary: Elf, debug: ElfFile) -> str | None:
    link = binary.section_data(".gnu_debuglink")
    if link is None or (binary.build_id and debug.build_id):
        return None
    if zlib.crc32(debug.data) == int.from_bytes(link[-4:], "little"):
        return None
    return "its checksum is not the one in .gnu_debuglink"


def _another_build(binary: Elf, debug: ElfFile, difference: str) -> InputError:
    return InputError(
        debug.path,
        f"this debug file is not from the same build as {binary.path}: {difference}",
        remedy="give the debug file that was split from this very binary as --debug-binary",
    )
