"""All that the recorder needs to know about an instruction set."""

from collections.abc import Callable, Iterator
from enum import Enum, StrEnum, auto
from typing import NamedTuple


class Flow(StrEnum):
    """Where control goes after an instruction."""

    NEXT = "next"
    CONDITIONAL = "conditional"
    JUMP = "jump"
    INDIRECT_JUMP = "indirect-jump"
    CALL = "call"
    RETURN = "return"


class Effect(Enum):
    """What an instruction does to the frame pointer or the stack pointer."""

    NONE = auto()
    LINKS_FRAME = auto()
    """Points the frame pointer at the caller's frame pointer and the return address."""
    RESTORES_FRAME = auto()
    """Gives the frame pointer its caller's value again."""
    CLOBBERS_FRAME = auto()
    """Uses the frame pointer as a general register."""
    SWITCHES_STACK = auto()
    """Loads the stack pointer, as longjmp and the exception unwinder do."""


class Instruction(NamedTuple):
    address: int
    size: int
    flow: Flow
    target: int | None
    """Of a direct branch."""
    effect: Effect

    @property
    def end(self) -> int:
        return self.address + self.size


class Architecture(NamedTuple):
    name: str
    """As in `qemu-NAME` and `NAME-linux-gnu`."""
    qemu_flags: tuple[str, ...]
    decode: Callable[[bytes, int], Iterator[Instruction]]
    """The instructions of straight-line code, given its bytes and its address."""
