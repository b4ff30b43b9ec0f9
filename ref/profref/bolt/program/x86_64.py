"""x86-64: jump tables, PLT entries, padding and traps."""

import re
from collections.abc import Iterator, Sequence

import iced_x86 as iced
from iced_x86 import Code as Opcode
from iced_x86 import Decoder, Mnemonic, OpAccess, OpKind, Register, RegisterExt

from profref.bolt.program.machine import Code, Dispatch, Form
from profref.image.arch import Instruction
from profref.image.elf import Section

# hlt, ud2 and ud1. The last can have prefixes: `-fsanitize-trap` writes `ud1 N(%eax),%eax`.
_TRAP_OPCODE = re.compile(rb"\xf4|\x0f[\x0b\xb9]")
_TRAP = re.compile(rb"\xf4|[\x66\x67]{0,2}[\x40-\x4f]?\x0f[\x0b\xb9]")
_COUNTING_BRANCH = re.compile(rb"\x67?[\xe0-\xe3]")  # loop, loope, loopne, jrcxz
_ENDBR = b"\xf3\x0f\x1e"
_BREAKPOINT = 0xCC
_POPS = (Mnemonic.POP, Mnemonic.POPFQ, Mnemonic.LEAVE)
_LOADS = (Opcode.MOV_R16_RM16, Opcode.MOV_R32_RM32, Opcode.MOV_R64_RM64)
_ADDS = (Opcode.ADD_RM64_R64, Opcode.ADD_R64_RM64)
_WRITES = (OpAccess.WRITE, OpAccess.COND_WRITE, OpAccess.READ_WRITE, OpAccess.READ_COND_WRITE)


class X86:
    resolves_jump_tables = True

    def traps(self, code: Code) -> Iterator[int]:
        for opcode in _TRAP_OPCODE.finditer(code.data):
            places = range(max(opcode.start() - 3, 0), opcode.start() + 1)  # It may have prefixes.
            yield from (code.address + place for place in places if _TRAP.match(code.data, place))

    def is_unsupported(self, code: Code, branch: Instruction) -> bool:
        return bool(_COUNTING_BRANCH.match(code.data, branch.address - code.address))

    def is_epilogue(self, code: Code, block: Sequence[Instruction]) -> bool:
        return any(_decode(code, instruction).mnemonic in _POPS for instruction in block)

    def is_padding(self, code: Code) -> bool:
        """Breakpoints, then any mix of no-ops, zeros and jumps over the rest."""
        end = code.address + len(code.data)
        rest = code.data.lstrip(bytes([_BREAKPOINT]))
        while rest := rest.lstrip(b"\0"):
            decoded = Decoder(64, rest[:15], ip=end - len(rest)).decode()
            skips = decoded.is_jmp_short_or_near and (
                decoded.next_ip <= decoded.near_branch_target <= end
            )
            if not skips and decoded.mnemonic != Mnemonic.NOP:
                return False
            rest = rest[decoded.len :]
        return True

    def addresses_used(self, code: Code) -> Iterator[tuple[int, int]]:
        for decoded in Decoder(64, code.data, ip=code.address):
            if decoded.is_ip_rel_memory_operand:
                yield decoded.ip, decoded.ip_rel_memory_address

    def dispatch(self, code: Code, instructions: Sequence[Instruction]) -> Dispatch | None:
        earlier = (_decode(code, instruction) for instruction in reversed(instructions))
        jump = next(earlier)
        if jump.op0_kind == OpKind.MEMORY:
            if _has_fixed_base(jump) and jump.memory_index == Register.NONE:
                return Dispatch(Form.SLOT, jump.memory_displacement)
            return _pointer_array(jump)
        origin = _last_write(earlier, jump.op0_register)
        if origin and origin.code in _LOADS and origin.op1_kind == OpKind.MEMORY:
            return _pointer_array(origin)
        if origin and origin.code in _ADDS and origin.op1_kind == OpKind.REGISTER:
            return _distance_array(earlier, {origin.op0_register, origin.op1_register})
        return None

    def plt_entries(self, section: Section, data: bytes) -> Iterator[tuple[int, int]]:
        is_short = section.name in (".plt.got", ".plt.sec") and not data.startswith(_ENDBR)
        size = 8 if is_short else 16
        for start in range(0, len(data) - size + 1, size):
            for decoded in Decoder(64, data[start : start + size], ip=section.address + start):
                if decoded.is_jmp_near_indirect and decoded.is_ip_rel_memory_operand:
                    yield section.address + start, decoded.ip_rel_memory_address
                    break

    def veneers(self, section: Section, data: memoryview) -> Iterator[tuple[int, int]]:
        return iter(())


def _decode(code: Code, instruction: Instruction) -> iced.Instruction:
    return Decoder(64, code.of(instruction), ip=instruction.address).decode()


def _last_write(earlier: Iterator[iced.Instruction], *registers: int) -> iced.Instruction | None:
    """Walk back in address order, as BOLT does, whatever the flow of control."""
    factory = iced.InstructionInfoFactory()
    for decoded in earlier:
        for used in factory.info(decoded).used_registers():
            if used.access in _WRITES and RegisterExt.full_register(used.register) in registers:
                return decoded
    return None


def _has_fixed_base(access: iced.Instruction) -> bool:
    return access.memory_base in (Register.NONE, Register.RIP) and not access.has_segment_prefix


def _pointer_array(access: iced.Instruction) -> Dispatch | None:
    """`jmp *table(,%index,8)`, or the same load into the register that is jumped to."""
    if _has_fixed_base(access) and access.memory_index_scale == 8:
        return Dispatch(Form.POINTERS, access.memory_displacement)
    return None


def _distance_array(earlier: Iterator[iced.Instruction], addends: set[int]) -> Dispatch | None:
    """`lea table(%rip),%base; movslq (%base,%index,4),%entry`, before the two are added."""
    nearer = _last_write(earlier, *addends) if len(addends) == 2 else None
    if not nearer or nearer.op0_register not in addends:
        return None
    (other,) = addends - {nearer.op0_register}
    further = _last_write(earlier, other)
    if not further or not further.is_ip_rel_memory_operand:
        return None
    if (further.code, nearer.code) == (Opcode.LEA_R64_M, Opcode.MOVSXD_R64_RM32):
        operand = nearer.memory_base, nearer.memory_index_scale, nearer.memory_displacement
        if operand == (other, 4, 0):
            return Dispatch(Form.DISTANCES, further.ip_rel_memory_address)
    is_fixed = (further.code, nearer.code) == (Opcode.MOVSXD_R64_RM32, Opcode.LEA_R64_M)
    if is_fixed and nearer.is_ip_rel_memory_operand:
        return Dispatch(Form.ONE_DISTANCE, nearer.ip_rel_memory_address)
    return None
