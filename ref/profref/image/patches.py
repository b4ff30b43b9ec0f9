"""Where a running kernel's code differs from its file.

At boot, and when a module is loaded, Linux rewrites instructions for the CPU that it finds and
for the features that are on. The file lists the places, but not what will be put there. Only the
tables whose patches can add, remove or redirect a branch are read here.
"""

import struct
from bisect import bisect_right
from collections.abc import Iterator
from enum import StrEnum
from functools import cached_property
from typing import NamedTuple

from profref.image import arch
from profref.image.elf import SHT_RELA, Elf, Machine

_ALTERNATIVE_FORMS = ((14, 12), (12, 10), (13, 10))
"""The size of an entry and the place of its length: x86 since 6.3; 5.13 and AArch64; older x86."""
_R_AARCH64_RELATIVE = 1027
_WRAP = 2**64


class PatchKind(StrEnum):
    ALTERNATIVE = "alternative"
    """Other instructions, for a CPU that has some feature."""
    PARAVIRT = "paravirt call"
    """An indirect call, made direct or replaced by the instruction that it stands for."""
    STATIC_KEY = "static key"
    """A jump or a nop, by the state of a switch."""
    STATIC_CALL = "static call"
    """A direct call whose target is set at run time, or a nop."""
    TRACING_CALL = "tracing call"
    """ftrace's call at the start of a function: a nop until the function is traced."""
    RETPOLINE = "retpoline"
    """A call of a thunk, which becomes a plain indirect call on a CPU that is safe with one."""
    RETURN_THUNK = "return thunk"
    """Likewise a jump to a thunk, which becomes a return."""
    CALL_THUNK = "call thunk"
    """A direct call, sent to the padding before its target on CPUs that track call depth."""


class Patch(NamedTuple):
    start: int
    end: int
    kind: PatchKind


class _Table(NamedTuple):
    """A module has each table as a section. vmlinux has some only between two symbols."""

    kind: PatchKind
    entry_size: int
    is_relative: bool
    """An entry starts with a 32-bit distance from itself, not with an address."""
    sections: tuple[str, ...]
    symbol: str = ""


_TABLES = (
    _Table(PatchKind.PARAVIRT, 16, False, (".parainstructions",)),
    _Table(PatchKind.STATIC_KEY, 16, True, ("__jump_table",), "__jump_table"),
    _Table(PatchKind.STATIC_CALL, 8, True, (".static_call_sites",), "static_call_sites"),
    _Table(
        PatchKind.TRACING_CALL,
        8,
        False,
        ("__mcount_loc", "__patchable_function_entries"),
        "mcount_loc",
    ),
    _Table(PatchKind.RETPOLINE, 4, True, (".retpoline_sites",)),
    _Table(PatchKind.RETURN_THUNK, 4, True, (".return_sites",)),
    _Table(PatchKind.CALL_THUNK, 4, True, (".call_sites",)),
)


class Patches:
    """The patch sites of a kernel or a module. Any other binary has none."""

    def __init__(self, elf: Elf) -> None:
        self._elf = elf

    def __bool__(self) -> bool:
        return bool(self._starts)

    def at(self, address: int) -> Patch | None:
        """The site that holds this byte."""
        return next(self.between(address, address), None)

    def between(self, first: int, last: int) -> Iterator[Patch]:
        """The sites that hold any byte from `first` to `last`, in address order."""
        begin = bisect_right(self._starts, first - 256)  # An entry gives a length in one byte.
        for start in self._starts[begin : bisect_right(self._starts, last)]:
            kind, size = self._sites[start]
            end = start + (size or self._instruction_size(start))
            if first < end:
                yield Patch(start, end, kind)

    @cached_property
    def _starts(self) -> list[int]:
        return sorted(self._sites)

    @cached_property
    def _sites(self) -> dict[int, tuple[PatchKind, int]]:
        """By address: the kind, and the size, or 0 for one instruction."""
        if not self._elf.layout.is_kernel:
            return {}
        sites: dict[int, tuple[PatchKind, int]] = {}
        for table in reversed(_TABLES):  # The first table that lists a site names it.
            for address in self._addresses(table):
                sites[address] = table.kind, 0
        for symbol in self._elf.symbol_table.functions:
            if symbol.name.startswith("__SCT__"):  # A static call's trampoline.
                sites[symbol.address] = PatchKind.STATIC_CALL, symbol.size
        for address, size in sorted(self._alternatives()):  # The longest at an address is last.
            sites[address] = PatchKind.ALTERNATIVE, size
        return sites

    def _addresses(self, table: _Table) -> Iterator[int]:
        start, data = self._find(table.sections, table.symbol)
        for at in range(0, len(data) - table.entry_size + 1, table.entry_size):
            if table.is_relative:
                yield _pointed_at(data, at, start)
            else:
                stored = int.from_bytes(data[at : at + 8], "little")
                yield stored or self._relocated.get(start + at, 0)

    def _alternatives(self) -> list[tuple[int, int]]:
        """The table has no version. Its form is the one in which every entry points at code."""
        start, data = self._find((".altinstructions",))
        code = [range(s.address, s.end) for s in self._elf.sections if s.executable]
        for size, length_at in _ALTERNATIVE_FORMS:
            places = range(0, len(data), size)
            if len(data) % size == 0 and all(
                any(_pointed_at(data, at, start) in section for section in code) for at in places
            ):
                return [(_pointed_at(data, at, start), data[at + length_at]) for at in places]
        return []

    def _find(self, names: tuple[str, ...], symbol: str = "") -> tuple[int, bytes]:
        """A table's address and bytes."""
        elf = self._elf
        if section := next(filter(None, map(elf.section, names)), None):
            return section.address, bytes(elf.contents(section))
        bounds = [elf.symbol_table.named(f"__{end}_{symbol}") for end in ("start", "stop")]
        if not (symbol and all(bounds)):
            return 0, b""
        start, stop = (found[0].address for found in bounds)
        return start, elf.read(start, max(stop - start, 0))

    @cached_property
    def _relocated(self) -> dict[int, int]:
        """An AArch64 kernel relocates itself, and its file may hold zeros for its pointers."""
        section = self._elf.section(".rela.dyn")
        if not section or section.type != SHT_RELA or self._elf.machine is not Machine.AARCH64:
            return {}
        data = self._elf.contents(section)
        rows = struct.iter_unpack("<QQQ", data[: len(data) - len(data) % 24])
        return {place: value for place, kind, value in rows if kind == _R_AARCH64_RELATIVE}

    def _instruction_size(self, address: int) -> int:
        architecture = arch.for_elf(self._elf)
        data = self._elf.read(address, architecture.longest_instruction)
        return next((found.size for found in architecture.decode(data, address)), 0)


def _pointed_at(data: bytes, at: int, table: int) -> int:
    return (table + at + int.from_bytes(data[at : at + 4], "little", signed=True)) % _WRAP
