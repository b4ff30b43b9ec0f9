"""What BOLT knows about an instruction set, beyond calls, branches and returns."""

from collections.abc import Iterator, Sequence
from enum import Enum, auto
from typing import NamedTuple, Protocol

from profref.image import elf
from profref.image.arch import Instruction


class Form(Enum):
    """How an indirect jump finds its target."""

    SLOT = auto()
    """It reads one pointer."""
    POINTERS = auto()
    """It indexes an array of pointers."""
    DISTANCES = auto()
    """It indexes an array of 32-bit distances from the array's start."""
    ONE_DISTANCE = auto()
    """It reads a fixed entry of such an array."""


class Dispatch(NamedTuple):
    form: Form
    address: int
    """Of the pointer or the array."""


class Code(NamedTuple):
    """Bytes, and where they are loaded."""

    address: int
    data: bytes

    def of(self, instruction: Instruction) -> bytes:
        return self.data[instruction.address - self.address : instruction.end - self.address]


class Machine(Protocol):
    resolves_jump_tables: bool

    def traps(self, code: Code) -> Iterator[int]:
        """Addresses where an instruction, if one starts there, never lets the next one run."""
        ...

    def is_unsupported(self, code: Code, branch: Instruction) -> bool:
        """Whether BOLT gives up on a function that has this branch."""
        ...

    def is_epilogue(self, code: Code, block: Sequence[Instruction]) -> bool:
        """Whether a block undoes a frame, so that a jump at its end is a tail call."""
        ...

    def is_padding(self, code: Code) -> bool:
        """Whether the bytes between two functions are what a toolchain fills gaps with."""
        ...

    def addresses_used(self, code: Code) -> Iterator[tuple[int, int]]:
        """The place and the value of each PC-relative operand, branches apart."""
        ...

    def dispatch(self, code: Code, instructions: Sequence[Instruction]) -> Dispatch | None:
        """The form of the indirect jump that ends `instructions`, if they show one."""
        ...

    def plt_entries(self, section: elf.Section, data: bytes) -> Iterator[tuple[int, int]]:
        """The address of each entry, and of the slot that it jumps through."""
        ...

    def veneers(self, section: elf.Section, data: memoryview) -> Iterator[tuple[int, int]]:
        """The address and size of everything that looks like a linker's long branch."""
        ...
