"""Which addresses start an instruction, as llvm-profgen sees it.

Each executable section but `.plt` is swept linearly, starting afresh at every symbol. Bytes before
a section's first symbol are not code. A stretch between two symbols is decoded when first touched.
"""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, partial
from itertools import takewhile
from operator import gt
from typing import NamedTuple

from profref.formats.memo import Memo
from profref.image import arch
from profref.image.arch import Architecture, Instruction, Kind
from profref.image.elf import Elf, ElfFile, Section

_INVALID = Kind.INVALID  # Looking up an enum member costs more than the rest of a loop.
_INDIRECT_JUMP = Kind.INDIRECT_JUMP
_EXITS = frozenset({Kind.CALL, Kind.RETURN, Kind.JUMP})
_PADDING = re.compile(
    rb"(?:\x1f\x20\x03\xd5|[\0\x90\xcc\xd4\x66\x2e]+|\x0f\x1f[\0\x40\x44\x80\x84])*"
)
"""Zeros, traps and the parts of nops, on either architecture."""
_PLACES_IN_A_GAP = 256
_BEYOND = 2**65


class _Decoded(NamedTuple):
    instructions: list[Instruction]
    addresses: list[int]
    invalid: list[Instruction]
    exits: list[int]
    """The addresses of the instructions that never fall through."""
    is_simple: bool
    """It has no indirect jump, and all of it decodes."""


class Code:
    def __init__(self, elf: Elf, symbol_file: ElfFile, decoder: Architecture | None = None) -> None:
        self._decoder = decoder
        self._elf = elf
        self._symbol_file = symbol_file
        self._decoded: dict[int, _Decoded] = {}
        self._by_address: dict[int, Instruction] = {}
        self._before = Memo(self._find_before)
        self._next_stop = Memo(self._find_next_stop)

    def at(self, address: int) -> Instruction | None:
        """The instruction that starts at `address`, if one does."""
        instruction = self._by_address.get(address)
        if instruction is None:
            index = bisect_right(self._starts, address) - 1
            if index >= 0 and index not in self._decoded and address < self._stretches[index][1]:
                self._stretch(index)
                return self._by_address.get(address)
        return instruction

    def at_hand(self, address: int) -> Instruction | None:
        """`at`, if that needs no decoding."""
        return self._by_address.get(address)

    def is_straight(self, start: int, end: int) -> bool:
        """Whether one sweep at hand leads from `start` to `end` past no branch but conditional
        ones. False says nothing."""
        if start not in self._by_address or end not in self._by_address:
            return False
        stop, _ = self._next_stop[start]
        return end <= stop and self._decoded[bisect_right(self._starts, start) - 1].is_simple

    def before(self, address: int) -> Instruction | None:
        """The last instruction that starts before `address`, however far back."""
        return self._before[address]

    def _find_before(self, address: int) -> Instruction | None:
        for index in range(bisect_left(self._starts, address) - 1, -1, -1):
            stretch = self._stretch(index)
            if count := bisect_left(stretch.addresses, address):
                return stretch.instructions[count - 1]
        return None

    def after(self, address: int) -> Instruction | None:
        """The first instruction that starts after `address`, however far on."""
        for index in range(max(bisect_right(self._starts, address) - 1, 0), len(self._starts)):
            stretch = self._stretch(index)
            count = bisect_right(stretch.addresses, address)
            if count < len(stretch.addresses):
                return stretch.instructions[count]
        return None

    def between(self, first: int, last: int) -> Sequence[Instruction]:
        """The instructions that start at `first`, at `last`, or between them."""
        found: list[Instruction] = []
        starts = self._starts
        for index in range(max(bisect_right(starts, first) - 1, 0), bisect_right(starts, last)):
            instructions, addresses, *_ = self._stretch(index)
            found += instructions[bisect_left(addresses, first) : bisect_right(addresses, last)]
        return found

    def has_exit(self, start: int, end: int) -> bool:
        """Whether a call, a return or a direct jump starts in `start..end`, half-open."""
        while start < end:
            start, is_exit = self._next_stop[start]
            if is_exit:
                return start < end
        return False

    def _find_next_stop(self, address: int) -> tuple[int, bool]:
        """The first exit from `address` on, or else the start of the next stretch."""
        index = bisect_right(self._starts, address)
        exits = self._stretch(index - 1).exits if index else []
        if (place := bisect_left(exits, address)) < len(exits):
            return exits[place], True
        return self._starts[index] if index < len(self._starts) else _BEYOND, False

    def holds(self, address: int) -> bool:
        """Whether the address is in an executable section, at an instruction or not."""
        return bisect_right(self._section_bounds, address) % 2 == 1

    def undecodable(self, address: int) -> bool:
        index = bisect_right(self._starts, address) - 1
        if index < 0 or address >= self._stretches[index][1]:
            return False
        return any(bad.address <= address < bad.end for bad in self._stretch(index).invalid)

    def invalid_ranges(self) -> Iterator[tuple[int, int]]:
        """The first and last byte of each run that does not decode, in the whole binary."""
        for start, end, section in self._stretches:
            run = None
            for instruction in self.sweep(section, start, end):
                if instruction.kind is _INVALID:
                    run = (run[0] if run else instruction.address, instruction.end - 1)
                elif run:
                    yield run
                    run = None
            if run:
                yield run

    def places_outside(self, spans: Iterable[tuple[int, int]]) -> Iterator[int]:
        """Some addresses all over each gap between the spans that holds more than padding."""
        ordered = sorted(spans)
        for section in self.sections:
            data, base = self._elf.contents(section), section.address
            first, last = (bisect_left(ordered, (bound, 0)) for bound in (base, section.end))
            covered = base
            for start, end in (*ordered[first:last], (section.end, section.end)):
                if covered < start and (pad := _PADDING.match(data, covered - base, start - base)):
                    step = max((start - covered) // _PLACES_IN_A_GAP, 4)
                    yield from range(base + pad.end(), start, step)
                covered = max(covered, end)

    def sweep_starts(self, start: int, end: int) -> list[int]:
        """The addresses in `start..end`, half-open, at which a sweep starts."""
        return self._starts[bisect_left(self._starts, start) : bisect_left(self._starts, end)]

    def sweep(self, section: Section, start: int, end: int) -> Iterator[Instruction]:
        """All that starts in `start..end`, valid or not. The last may run past `end`."""
        size = end - start + self.architecture.longest_instruction
        data = self.bytes_at(section, start, size)
        # An instruction is a tuple that starts with its address.
        return takewhile(partial(gt, (end,)), self.architecture.decode(data, start))

    def bytes_at(self, section: Section, address: int, size: int) -> bytes:
        return bytes(self._elf.contents(section)[address - section.address :][:size])

    def _swept_symbols(self, section: Section) -> list[int]:
        """The addresses in a section at which a sweep starts."""
        twin = (
            section if self._symbol_file is self._elf else self._symbol_file.section(section.name)
        )
        if twin is None or section.name == ".plt":
            return []
        addresses = self._symbol_file.symbol_table.addresses_in(twin.number)
        return [address for address in addresses if section.address <= address < section.end]

    @cached_property
    def architecture(self) -> Architecture:
        return self._decoder or arch.for_elf(self._elf)

    @cached_property
    def sections(self) -> list[Section]:
        return [s for s in self._elf.sections if s.executable and s.size and s.has_bytes]

    @cached_property
    def _section_bounds(self) -> list[int]:
        return sorted(bound for s in self.sections for bound in (s.address, s.end))

    @cached_property
    def _stretches(self) -> list[tuple[int, int, Section]]:
        stretches = []
        for section in self.sections:
            starts = self._swept_symbols(section)
            ends = [*starts[1:], section.end]
            stretches += [(start, end, section) for start, end in zip(starts, ends, strict=False)]
        return sorted(stretches)

    @cached_property
    def _starts(self) -> list[int]:
        return [start for start, _, _ in self._stretches]

    def _stretch(self, index: int) -> _Decoded:
        decoded = self._decoded.get(index)
        if decoded is None:
            start, end, section = self._stretches[index]
            swept = list(self.sweep(section, start, end))
            special = [i for i in swept if i.kind]
            invalid = [i for i in special if i.kind is _INVALID]
            valid = [i for i in swept if i.kind is not _INVALID] if invalid else swept
            exits = [i.address for i in special if i.kind in _EXITS]
            is_simple = not invalid and all(i.kind is not _INDIRECT_JUMP for i in special)
            decoded = _Decoded(valid, [i.address for i in valid], invalid, exits, is_simple)
            self._decoded[index] = decoded
            self._by_address.update(zip(decoded.addresses, valid, strict=True))
        return decoded
