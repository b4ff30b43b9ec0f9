"""Everything that depends on the instruction set."""

from profref.image.arch.base import Architecture, Instruction, Kind
from profref.image.elf import ElfFile, Machine

__all__ = ["Architecture", "Instruction", "Kind", "for_elf"]


def for_elf(elf: ElfFile) -> Architecture:
    """Each decoder is imported only when a binary needs it."""
    if elf.machine is Machine.AARCH64:
        from profref.image.arch.aarch64 import AArch64

        return AArch64()
    from profref.image.arch.x86_64 import X86

    return X86()
