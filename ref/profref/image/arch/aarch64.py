"""AArch64. Bit masks find the branches; capstone says which other words are instructions."""

import re
import struct
from collections.abc import Iterator

import capstone

from profref.image.arch.base import Instruction, Kind

_WORD = 4

_BRANCHES = (
    # mask, value, kind, and the lowest bit and width of the offset, if it has one
    (0xFC000000, 0x14000000, Kind.JUMP, 0, 26),  # b
    (0xFC000000, 0x94000000, Kind.CALL, 0, 26),  # bl
    (0xFF000000, 0x54000000, Kind.CONDITIONAL, 5, 19),  # b.cond, bc.cond
    (0x7E000000, 0x34000000, Kind.CONDITIONAL, 5, 19),  # cbz, cbnz
    (0x7E000000, 0x36000000, Kind.CONDITIONAL, 5, 14),  # tbz, tbnz
    (0xFFFFFC1F, 0xD61F0000, Kind.INDIRECT_JUMP, 0, 0),  # br
    (0xFFFFF81F, 0xD61F081F, Kind.INDIRECT_JUMP, 0, 0),  # braaz, brabz
    (0xFFFFF800, 0xD71F0800, Kind.INDIRECT_JUMP, 0, 0),  # braa, brab
    (0xFFFFFC1F, 0xD63F0000, Kind.CALL, 0, 0),  # blr
    (0xFFFFF81F, 0xD63F081F, Kind.CALL, 0, 0),  # blraaz, blrabz
    (0xFFFFF800, 0xD73F0800, Kind.CALL, 0, 0),  # blraa, blrab
    (0xFFFFFC1F, 0xD65F0000, Kind.RETURN, 0, 0),  # ret
    (0xFFFFFBFF, 0xD65F0BFF, Kind.RETURN, 0, 0),  # retaa, retab
    (0xFFFFFFFF, 0xD69F03E0, Kind.RETURN, 0, 0),  # eret
    (0xFFFFFBFF, 0xD69F0BFF, Kind.RETURN, 0, 0),  # eretaa, eretab
)
_GROUP_MASK, _BRANCH_GROUP = 0x1C000000, 0x14000000
_BIT_PATTERNS = {"and", "ands", "orr", "eor", "tst", "brk", "svc"}
"""LLVM lists these instructions' immediates in hex, and other numbers in decimal."""

_SVE_AND_SME = {0b0000, 0b0010}
"""Values of bits 25 to 28."""
_EXTENSIONS = re.compile(
    r"(?:ld|st)(?:add|clr|eor|set|[su]m(?:ax|in))|swp|cas|ldap[ru]|stlur|ldlar|stllr"  # atomics
    r"|(?:pac|aut)(?!i[ab](?:sp|z|1716))|xpac[id]|e?reta|bl?ra|ldra"  # signing, but for its hints
    r"|(?:ld|st|stz)2?g|addg|subg|subp|cmpp|irg|gmi|(?:ld|st)64b|cpy|set|bc\.|rmif"
    r"|crc32|aes|sha[125]|sm[34]|eor3|bcax|xar|rax1|sqrdml|(?:[su]|su|us)(?:dot|mmla)"
    r"|bf(?:dot|m[lm]|cvt)|fcadd|fcmla|fml[as]l|frint(?:32|64)|fjcvtzs"
)
_TAKES_HALVES = re.compile(r"f(?!cvt[ln]?2?$)|[su]cvtf")
_HALF_PRECISION = re.compile(r"\b[248]?h\d*\b")


class AArch64:
    name = "aarch64"
    longest_instruction = _WORD

    def __init__(self) -> None:
        self._capstone = capstone.Cs(capstone.CS_ARCH_ARM64, capstone.CS_MODE_ARM)
        self._capstone.skipdata = True

    def decode(self, data: bytes, address: int) -> Iterator[Instruction]:
        whole = data[: len(data) - len(data) % _WORD]
        decoded = self._capstone.disasm_lite(whole, 0) if whole else ()
        for (word,), (_, _, mnemonic, _) in zip(
            struct.iter_unpack("<I", whole), decoded, strict=True
        ):
            kind = Kind.INVALID if mnemonic == ".byte" else Kind.PLAIN
            yield _branch(word, address) or Instruction(address, _WORD, kind)
            address += _WORD
        if len(whole) < len(data):
            yield Instruction(address, len(data) - len(whole), Kind.INVALID)

    def text(self, data: bytes, address: int, *, intel_syntax: bool = False) -> str:
        _, _, mnemonic, operands = next(self._capstone.disasm_lite(data, address))
        if _branch(int.from_bytes(data, "little"), address) or mnemonic in ("adr", "adrp"):
            operands = re.sub(r"#(\w+)$", r"\1", operands)
        if mnemonic not in _BIT_PATTERNS:
            operands = re.sub(r"#(-?0x\w+)", lambda number: f"#{int(number[1], 16)}", operands)
        return f"{mnemonic}\t{operands}".rstrip()

    def needs_extension(self, data: bytes) -> bool:
        """Whether the instruction is beyond plain Armv8.0, which is all that llvm-profgen decodes.

        The reference decodes it all the same; this explains what llvm-profgen loses.
        """
        _, _, mnemonic, operands = next(self._capstone.disasm_lite(data, 0))
        return bool(
            (int.from_bytes(data, "little") >> 25 & 15 in _SVE_AND_SME and mnemonic != "udf")
            or _EXTENSIONS.match(mnemonic)
            or (_TAKES_HALVES.match(mnemonic) and _HALF_PRECISION.search(operands))
            or (mnemonic.startswith("pmull") and ".1q" in operands)
        )


def _branch(word: int, address: int) -> Instruction | None:
    if word & _GROUP_MASK != _BRANCH_GROUP:
        return None
    for mask, value, kind, low, width in _BRANCHES:
        if word & mask == value:
            if not width:
                return Instruction(address, _WORD, kind)
            sign = 1 << width - 1
            words = (word >> low & 2 * sign - 1 ^ sign) - sign
            return Instruction(address, _WORD, kind, (address + _WORD * words) % 2**64)
    return None
