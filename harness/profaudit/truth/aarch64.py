"""AArch64: x29 is the frame pointer."""

import re
from collections.abc import Iterator

import capstone

from profaudit.truth.arch import Architecture, Effect, Flow, Instruction

_FLOWS = (
    (re.compile(r"bc?\.\w+|[ct]bn?z"), Flow.CONDITIONAL),
    (re.compile(r"b"), Flow.JUMP),
    (re.compile(r"br(a[ab]z?)?"), Flow.INDIRECT_JUMP),
    (re.compile(r"bl|blr(a[ab]z?)?"), Flow.CALL),
    (re.compile(r"ret(a[ab])?"), Flow.RETURN),
)
_EFFECTS = (
    (re.compile(r"(mov|add) x29, sp\b"), Effect.LINKS_FRAME),
    (re.compile(r"ld[pr] (x\d+, )?x29, (x\d+, )?\[sp"), Effect.RESTORES_FRAME),
    (re.compile(r"mov sp, x(?!29)|add sp, sp, x"), Effect.SWITCHES_STACK),
    # The first operand is the destination, except in stores, comparisons and branches.
    (re.compile(r"(?!st|c?cm[pn]|tst|[ct]bn?z)\w+ [wx]29,|ldp \w+, [wx]29"), Effect.CLOBBERS_FRAME),
)
_DISASSEMBLER = capstone.Cs(capstone.CS_ARCH_ARM64, capstone.CS_MODE_ARM)
_DISASSEMBLER.skipdata = True  # What capstone does not know is no branch.


def decode(code: bytes, address: int) -> Iterator[Instruction]:
    for at, size, mnemonic, operands in _DISASSEMBLER.disasm_lite(code, address):
        flow = next((f for pattern, f in _FLOWS if pattern.fullmatch(mnemonic)), Flow.NEXT)
        direct = flow is not Flow.NEXT and "#" in operands
        target = int(operands.rpartition("#")[2], 0) if direct else None
        text = f"{mnemonic} {operands}"
        effect = next((e for pattern, e in _EFFECTS if pattern.match(text)), Effect.NONE)
        yield Instruction(at, size, flow, target, effect)


# The architected cipher for signing return addresses is many times slower to emulate.
ARCHITECTURE = Architecture("aarch64", ("-cpu", "max,pauth-impdef=on"), decode)
