"""AArch64: PLT entries, veneers, epilogues and traps. BOLT resolves no jump table here."""

import re
import struct
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from profref.bolt.program.machine import Code, Dispatch
from profref.image.arch import Instruction
from profref.image.elf import Section

WORD = 4
_LINK_REGISTER, _STACK_POINTER = 30, 31
_NOP = 0xD503201F
_BR_X16 = re.compile(re.escape(struct.pack("<I", 0xD61F0200)))


class _Encoding(NamedTuple):
    """Its methods take a word, or an array of words."""

    mask: int
    value: int
    low: int = 0
    """The lowest bit of its distance in words, which has `width` bits."""
    width: int = 0

    def matches(self, word: Any) -> Any:
        return word & self.mask == self.value

    def distance(self, word: Any) -> Any:
        sign = 1 << self.width - 1
        return WORD * ((word >> self.low & 2 * sign - 1 ^ sign) - sign)


ADR = _Encoding(0x9F000000, 0x10000000, 5, 19)
_ADRP = _Encoding(0x9F000000, 0x90000000)
LOAD_LITERAL = _Encoding(0x3B000000, 0x18000000, 5, 19)
BRANCHES = (
    _Encoding(0x7C000000, 0x14000000, 0, 26),  # b, bl
    _Encoding(0xFF000000, 0x54000000, 5, 19),  # b.cond
    _Encoding(0x7E000000, 0x34000000, 5, 19),  # cbz, cbnz
    _Encoding(0x7E000000, 0x36000000, 5, 14),  # tbz, tbnz
)
_BR = _Encoding(0xFFFFFC1F, 0xD61F0000)
_LOAD_SLOT = _Encoding(0xFFC00000, 0xF9400000)  # ldr xT, [xN, #offset]
_ADRP_X16 = _Encoding(0x9F00001F, 0x90000010)
_ADD_X16 = _Encoding(0xFF8003FF, 0x91000210)
_TRAPS = (_Encoding(0xFFE0001F, 0xD4200000), _Encoding(0xFFFF0000, 0))  # brk, udf
_PAIR_ACCESS = _Encoding(0xFE000000, 0xA8000000)  # ldp and stp, of x registers
_SINGLE_ACCESS = _Encoding(0xFE800000, 0xF8000000)  # ldr and str, of an x register
_IS_LOAD = 1 << 22


class AArch64:
    resolves_jump_tables = False

    def traps(self, code: Code) -> Iterator[int]:
        breakpoint_, undefined = _TRAPS
        for address, word in _words(code):
            if breakpoint_.matches(word) or undefined.matches(word):
                yield address

    def is_unsupported(self, code: Code, branch: Instruction) -> bool:
        return False

    def is_epilogue(self, code: Code, block: Sequence[Instruction]) -> bool:
        """The block loads the link register from the stack, and does not store it there."""
        words = (int.from_bytes(code.of(instruction), "little") for instruction in block)
        return {bool(word & _IS_LOAD) for word in words if _moves_link_register(word)} == {True}

    def is_padding(self, code: Code) -> bool:
        return True

    def addresses_used(self, code: Code) -> Iterator[tuple[int, int]]:
        for address, word in _words(code):
            if ADR.matches(word):
                yield address, address + adr_distance(word)
            elif LOAD_LITERAL.matches(word):
                yield address, address + LOAD_LITERAL.distance(word)

    def dispatch(self, code: Code, instructions: Sequence[Instruction]) -> Dispatch | None:
        return None

    def plt_entries(self, section: Section, data: bytes) -> Iterator[tuple[int, int]]:
        """An entry runs from the end of the last one's padding to a `br`."""
        start = page = slot = None
        for address, word in _words(Code(section.address, data)):
            if start is None and word != _NOP:
                start = address
            if _ADRP.matches(word):
                page = (address >> 12) + adr_distance(word) << 12
            elif _LOAD_SLOT.matches(word) and page is not None:
                slot = page + 8 * (word >> 10 & 0xFFF)
            elif _BR.matches(word):
                if start is not None and slot is not None:
                    yield start, slot
                start = page = slot = None

    def veneers(self, section: Section, data: memoryview) -> Iterator[tuple[int, int]]:
        """`adrp x16; add x16; br x16`."""
        for match in _BR_X16.finditer(data):
            start = match.start() - 2 * WORD
            if start >= 0 and start % WORD == 0:
                first, second = struct.unpack_from("<II", data, start)
                if _ADRP_X16.matches(first) and _ADD_X16.matches(second):
                    yield section.address + start, 3 * WORD


def _words(code: Code) -> Iterator[tuple[int, int]]:
    words = struct.unpack_from(f"<{len(code.data) // WORD}I", code.data)
    return zip(range(code.address, code.address + len(code.data), WORD), words, strict=False)


def adr_distance(word: Any) -> Any:
    """In bytes for `adr`, in pages for `adrp`. The two low bits are stored apart."""
    return ADR.distance(word) + (word >> 29 & 3)


def _moves_link_register(word: int) -> bool:
    """Whether it is a load or a store of the link register, on the stack."""
    if word >> 5 & 31 != _STACK_POINTER:
        return False
    if _PAIR_ACCESS.matches(word):
        return _LINK_REGISTER in (word & 31, word >> 10 & 31)
    return bool(_SINGLE_ACCESS.matches(word)) and word & 31 == _LINK_REGISTER
