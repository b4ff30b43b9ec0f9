"""x86-64, decoded by iced-x86 and cut into instructions where LLVM cuts it."""

import re
from collections.abc import Iterator
from functools import cache

import iced_x86
from iced_x86 import (
    Decoder,
    DecoderOptions,
    FlowControl,
    Formatter,
    FormatterSyntax,
    MemorySizeOptions,
)

from profref.image.arch.base import Instruction, Kind

_LONE_PREFIX = re.compile(
    rb"\xf0"  # lock
    rb"|[\xf2\xf3][\xf0\x86\x87\x91-\x97]|\xf2\x90"  # xacquire or xrelease, before lock or xchg
    rb"|\xf3[\x88\x89\xc6\xc7]"  # xrelease, before a store
)
"""LLVM takes these prefixes as one-byte instructions, so a branch can land just after one."""

_PREFIX_NAMES = {b"\xf0": "lock", b"\xf2": "xacquire", b"\xf3": "xrelease"}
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
        position = 0
        while position < len(data):
            decoder.decode_out(decoded)
            kind = _kinds.get(decoded.code)
            if kind is None:
                kind = _kinds[decoded.code] = _kind(decoded)
            size = decoded.len
            is_prefix = data[position] >= 0xF0 and _LONE_PREFIX.match(data, position)
            if is_prefix or kind is Kind.INVALID:
                kind, size = (Kind.PLAIN, 1) if is_prefix else (kind, _invalid_size(data, position))
                decoder.position = position + size
                decoder.ip = address + position + size
            target = (decoded.near_branch_target or None) if kind else None
            yield Instruction(address + position, size, kind, target)
            position += size

    def text(self, data: bytes, address: int, *, intel_syntax: bool = False) -> str:
        if data in _PREFIX_NAMES:
            return _PREFIX_NAMES[data]
        decoded = Decoder(64, data, _OPTIONS, address).decode()
        formatter = _formatter(intel_syntax)
        operands = formatter.format_all_operands(decoded)
        if decoded.near_branch_target:
            operands = f"{decoded.near_branch_target:#x}"
        return formatter.format_mnemonic(decoded) + (f"\t{operands}" if operands else "")


def _kind(decoded: iced_x86.Instruction) -> Kind:
    """iced counts `syscall` as a call and `sysret` as a return; for a profile they are neither."""
    if decoded.is_invalid:
        return Kind.INVALID
    mnemonic = decoded.op_code().instruction_string.split()[0].lower()
    return _BY_MNEMONIC.get(mnemonic) or _BRANCHES.get(decoded.flow_control, Kind.PLAIN)


def _invalid_size(data: bytes, position: int) -> int:
    return 1


@cache
def _formatter(intel_syntax: bool) -> Formatter:
    formatter = Formatter(FormatterSyntax.MASM if intel_syntax else FormatterSyntax.GAS)
    formatter.number_base = 10
    formatter.gas_show_mnemonic_size_suffix = True
    formatter.space_after_operand_separator = True
    formatter.rip_relative_addresses = True
    formatter.space_between_memory_add_operators = intel_syntax
    formatter.memory_size_options = MemorySizeOptions.ALWAYS
    formatter.show_branch_size = False
    return formatter
