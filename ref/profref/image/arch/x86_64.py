"""x86-64, decoded by iced-x86 and cut into instructions where LLVM cuts it."""

import re
from collections.abc import Container, Iterator

import iced_x86
from iced_x86 import (
    Decoder,
    DecoderOptions,
    FlowControl,
)

from profref.image.arch.base import Instruction, Kind


def _with_low_bits(values: Container[int], mask: int = 0x1F) -> bytes:
    return re.escape(bytes(byte for byte in range(256) if byte & mask in values))


_LONE_PREFIX = re.compile(
    rb"\xf0"  # lock
    rb"|[\xf2\xf3][\xf0\x86\x87\x91-\x97]|\xf2\x90"  # xacquire or xrelease, before lock or xchg
    rb"|\xf3[\x88\x89\xc6\xc7]"  # xrelease, before a store
)
"""LLVM takes these prefixes as one-byte instructions, so a branch can land just after one."""

_THROUGH_OPCODE = re.compile(
    rb"[\x26\x2e\x36\x3e\x40-\x4f\x64-\x67\xf0\xf2\xf3]*"  # prefixes
    rb"(?:\x62....|\xc5..|\xc4[%s]..|\x8f[%s]..|\xc4..|\x8f[^%s].|\xd5..|\x0f[\x38\x3a]?.|.)"
    % (
        _with_low_bits({1, 2, 3, 5, 6, 7}),
        _with_low_bits({8, 9, 10}),
        _with_low_bits(range(8), 0x3F),
    ),
    re.DOTALL,
)
"""The escapes are EVEX, VEX, XOP, REX2 and 0F. LLVM stops early at an unknown VEX or XOP map."""
_OPERANDS = [bytes([mode | number << 3]) + bytes(12) for mode in (0, 0xC0) for number in range(8)]
"""A memory and a register operand, with each value of the field that extends an opcode."""

_PREFIX_NAMES = {b"\xf0": "lock", b"\xf2": "xacquire", b"\xf3": "xrelease"}
_INVALID = Kind.INVALID
_OPTIONS = DecoderOptions.NO_INVALID_CHECK

_BRANCHES = {
    FlowControl.UNCONDITIONAL_BRANCH: Kind.JUMP,
    FlowControl.CONDITIONAL_BRANCH: Kind.CONDITIONAL,
    FlowControl.INDIRECT_BRANCH: Kind.INDIRECT_JUMP,
    FlowControl.INDIRECT_CALL: Kind.CALL,
}
_BY_MNEMONIC = {
    "(bad)": Kind.INVALID,
    "call": Kind.CALL,
    "xbegin": Kind.CONDITIONAL,
    **dict.fromkeys(["ret", "retf", "iret", "iretd", "iretq"], Kind.RETURN),
}
_kinds: dict[int, Kind] = {}
"""By iced's opcode number, filled as opcodes are met."""


class X86:
    name = "x86-64"
    longest_instruction = 15

    def decode(self, data: bytes, address: int) -> Iterator[Instruction]:
        decoder = Decoder(64, data, _OPTIONS, address)
        decoded = iced_x86.Instruction()
        position, end, new = 0, len(data), tuple.__new__  # Twice as fast as `Instruction(...)`.
        while position < end:
            decoder.decode_out(decoded)
            kind = _kinds.get(decoded.code)
            if kind is None:
                kind = _kinds[decoded.code] = _kind(decoded)
            size, target = decoded.len, None
            if data[position] >= 0xF0 and _LONE_PREFIX.match(data, position):
                kind, size = Kind.PLAIN, 1
                decoder.position, decoder.ip = position + size, address + size
            elif kind is _INVALID:
                size = _invalid_size(data[position : position + self.longest_instruction])
                decoder.position, decoder.ip = position + size, address + size
            elif kind:
                target = decoded.near_branch_target or None
            yield new(Instruction, (address, size, kind, target))
            position += size
            address += size

    def text(self, data: bytes, address: int, *, intel_syntax: bool = False) -> str:
        from profref.image.arch.x86_text import spell

        if data in _PREFIX_NAMES:
            return _PREFIX_NAMES[data]
        return spell(Decoder(64, data, _OPTIONS, address).decode(), intel_syntax=intel_syntax)


def _kind(decoded: iced_x86.Instruction) -> Kind:
    """iced counts `syscall` as a call and `sysret` as a return; for a profile they are neither."""
    if decoded.is_invalid:
        return Kind.INVALID
    mnemonic = decoded.op_code().instruction_string.split()[0].lower()
    return _BY_MNEMONIC.get(mnemonic) or _BRANCHES.get(decoded.flow_control, Kind.PLAIN)


def _invalid_size(data: bytes) -> int:
    """How far LLVM has read when it gives up; the sweep goes on from there.

    That is to the end of the opcode, or, if the opcode is good with other operands, of those.
    """
    opcode = _THROUGH_OPCODE.match(data)
    if opcode is None:
        return len(data)
    head, size = opcode[0], opcode.end()
    if any(
        not Decoder(64, head + operands, _OPTIONS).decode().is_invalid for operands in _OPERANDS
    ):
        size += Decoder(64, b"\x8b" + data[size:].ljust(8, b"\0")).decode().len - 1  # As for mov.
    return min(size, len(data))
