"""What every architecture offers."""

from collections.abc import Iterator
from enum import IntEnum
from typing import NamedTuple, Protocol


class Kind(IntEnum):
    """What an instruction does to the flow of control. Traps and system calls are PLAIN."""

    PLAIN = 0
    CALL = 1
    RETURN = 2
    JUMP = 3
    """Direct and unconditional."""
    CONDITIONAL = 4
    INDIRECT_JUMP = 5
    INVALID = 6
    """Bytes that do not decode."""


class Instruction(NamedTuple):
    address: int
    size: int
    kind: Kind
    target: int | None = None
    """Where a direct call or branch goes."""

    @property
    def end(self) -> int:
        return self.address + self.size


class Architecture(Protocol):
    name: str
    longest_instruction: int

    def decode(self, data: bytes, address: int) -> Iterator[Instruction]:
        """Sweep `data`, which is loaded at `address`. The results cover it without gaps."""
        ...

    def text(self, data: bytes, address: int, *, intel_syntax: bool = False) -> str:
        """The one instruction in `data`: its mnemonic, then a tab and any operands."""
        ...
