"""A scan of a binary's bytes for everything that could be a reference. It decides nothing."""

import re
from collections.abc import Iterator

import numpy as np
from iced_x86 import Decoder

from profref.bolt.program import aarch64
from profref.bolt.program.binary import Program
from profref.bolt.program.functions import Function
from profref.bolt.program.machine import Code
from profref.fast.array_memo import Array
from profref.fast.batch import Numbers, starts_of
from profref.image.elf import Machine

_PIECE = 1 << 22
_OVERLAP = 16
_SLOT_JUMP = re.compile(rb"\xff\x24?\x25")


class References:
    """As offsets from the lowest code, sorted by target. Calls to a start are of no use."""

    def __init__(self, program: Program) -> None:
        self._functions = list(program.functions)
        sections = [s for s in program.elf.sections if s.executable and s.has_bytes]
        base = self._base = min((section.address for section in sections), default=0)
        starts = np.array([*(function.address - base for function in program.functions), 2**62])
        low = min(s.address for s in program.layout.segments) - base
        high = max(s.address + s.file_size for s in program.layout.segments) - base
        is_x86 = program.elf.machine is Machine.X86_64
        all_places, all_targets = [], []
        for section in sections:
            for address in range(section.address, section.end, _PIECE):
                code = program.code(address, min(_PIECE + _OVERLAP, section.end - address))
                places, targets = x86_references(code) if is_x86 else aarch64_references(code)
                places, targets = places + (address - base), targets + (address - base)
                is_start = starts[starts.searchsorted(targets)] == targets
                useful = (low <= targets) & (targets < high) & ~is_start
                all_places.append(places[useful])
                all_targets.append(targets[useful])
                for place, slot in slot_jumps(code) if is_x86 else ():
                    target = int.from_bytes(program.elf.read(slot, 8), "little") - base
                    if low <= target < high:
                        all_places.append(np.array([place - base]))
                        all_targets.append(np.array([target]))
        places, targets = np.concatenate(all_places), np.concatenate(all_targets)
        by_place = places.argsort(kind="stable")
        # Functions can nest, so a place may have several.
        ends = np.array([min(function.end - base, 2**62) for function in self._functions], np.int64)
        firsts, stops = map(places[by_place].searchsorted, (starts[:-1], ends))
        sizes = stops - firsts
        users = np.arange(len(sizes)).repeat(sizes)
        targets = targets[by_place[np.arange(len(users)) + (firsts - starts_of(sizes))[users]]]
        order = targets.argsort()
        self._users, self._targets = users[order], targets[order]

    def all(self) -> tuple[Numbers, Array]:
        """The number of each one's function in the program, and the address of its target."""
        return self._users, self._targets.view(np.uint64) + np.uint64(self._base)

    def functions_with(self, addresses: range, besides: Function | None = None) -> list[Function]:
        first = self._targets.searchsorted(addresses.start - self._base)
        stop = self._targets.searchsorted(addresses.stop - self._base)
        found = map(self._functions.__getitem__, dict.fromkeys(self._users[first:stop].tolist()))
        return [function for function in found if function is not besides]


def x86_references(code: Code) -> tuple[Numbers, Numbers]:
    """Offsets of places, and of their targets: every PC-relative reference, and false ones.

    Take every byte that could end an opcode as doing so, and read the distance after it.
    """
    data = np.frombuffer(code.data + bytes(8), np.uint8)
    byte, previous = data[:-8], np.roll(data, 1)[:-8]
    words = np.ndarray(len(byte), "<i4", data, offset=1, strides=(1,))
    is_near = (byte & 0xFE == 0xE8) | (previous == 0x0F) & (byte & 0xF0 == 0x80)
    is_near |= (previous == 0xC7) & (byte == 0xF8)  # xbegin
    near = np.flatnonzero(is_near)
    short = np.flatnonzero((byte == 0xEB) | (byte & 0xF0 == 0x70) | (byte & 0xFC == 0xE0))
    operand = np.flatnonzero(byte & 0xC7 == 0x05)
    targets = [near + 5 + words[near], short + 2 + data[short + 1].astype(np.int8)]
    # A distance counts from the instruction's end, so an immediate after it adds its size.
    targets += [operand + 5 + immediate + words[operand] for immediate in (0, 1, 2, 4)]
    return np.concatenate([near, short, *[operand] * 4]), np.concatenate(targets)


def aarch64_references(code: Code) -> tuple[Numbers, Numbers]:
    words = np.frombuffer(code.data, "<u4", len(code.data) // aarch64.WORD).astype(np.int64)
    places, targets = [], []
    for encoding in (*aarch64.BRANCHES, aarch64.LOAD_LITERAL, aarch64.ADR):
        found = np.flatnonzero(encoding.matches(words))
        distance = aarch64.adr_distance if encoding is aarch64.ADR else encoding.distance
        places.append(aarch64.WORD * found)
        targets.append(aarch64.WORD * found + distance(words[found]))
    return np.concatenate(places), np.concatenate(targets)


def slot_jumps(code: Code) -> Iterator[tuple[int, int]]:
    """The place and the slot of every x86-64 jump through one pointer, and of false ones."""
    for match in _SLOT_JUMP.finditer(code.data):
        place, data = code.address + match.start(), code.data[match.start() : match.start() + 7]
        yield place, Decoder(64, data, ip=place).decode().memory_displacement
