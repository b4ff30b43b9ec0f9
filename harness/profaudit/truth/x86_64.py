"""x86-64: rbp is the frame pointer."""

from collections.abc import Iterator

import iced_x86
from iced_x86 import FlowControl, Mnemonic, OpAccess, OpKind, Register

from profaudit.truth.arch import Architecture, Effect, Flow, Instruction

_FLOWS = {
    FlowControl.CONDITIONAL_BRANCH: Flow.CONDITIONAL,
    FlowControl.UNCONDITIONAL_BRANCH: Flow.JUMP,
    FlowControl.INDIRECT_BRANCH: Flow.INDIRECT_JUMP,
    FlowControl.CALL: Flow.CALL,
    FlowControl.INDIRECT_CALL: Flow.CALL,
    FlowControl.RETURN: Flow.RETURN,
}
_FRAME_POINTER = {Register.RBP, Register.EBP, Register.BP, Register.BPL}
_WRITES = {OpAccess.WRITE, OpAccess.COND_WRITE, OpAccess.READ_WRITE, OpAccess.READ_COND_WRITE}
_INFO = iced_x86.InstructionInfoFactory()


def decode(code: bytes, address: int) -> Iterator[Instruction]:
    top_is_frame_record = True
    after_push = False
    for decoded in iced_x86.Decoder(64, code, ip=address):
        # iced calls `syscall` a call, but a recording of user mode does not see it.
        in_kernel = decoded.mnemonic in (Mnemonic.SYSCALL, Mnemonic.SYSENTER)
        flow = Flow.NEXT if in_kernel else _FLOWS.get(decoded.flow_control, Flow.NEXT)
        direct = flow is not Flow.NEXT and decoded.op0_kind == OpKind.NEAR_BRANCH64
        target = decoded.near_branch_target if direct else None
        effect = _effect(decoded, top_is_frame_record)
        yield Instruction(decoded.ip, decoded.len, flow, target, effect)

        # `mov %rsp, %rbp` makes a frame only if rbp lies right below the return address.
        if decoded.mnemonic == Mnemonic.PUSH and decoded.op0_kind == OpKind.REGISTER:
            top_is_frame_record = decoded.op0_register == Register.RBP and not after_push
            after_push = True
        elif decoded.op0_register == Register.RSP:
            top_is_frame_record = False


def _effect(decoded: iced_x86.Instruction, top_is_frame_record: bool) -> Effect:
    operation = (decoded.mnemonic, decoded.op0_register)
    if decoded.mnemonic == Mnemonic.LEAVE or operation == (Mnemonic.POP, Register.RBP):
        return Effect.RESTORES_FRAME
    if operation == (Mnemonic.MOV, Register.RSP) and decoded.op1_register != Register.RBP:
        return Effect.SWITCHES_STACK
    if operation == (Mnemonic.MOV, Register.RBP) and decoded.op1_register == Register.RSP:
        return Effect.LINKS_FRAME if top_is_frame_record else Effect.CLOBBERS_FRAME
    used = _INFO.info(decoded).used_registers()
    if any(use.register in _FRAME_POINTER and use.access in _WRITES for use in used):
        return Effect.CLOBBERS_FRAME
    return Effect.NONE


ARCHITECTURE = Architecture("x86_64", (), decode)
