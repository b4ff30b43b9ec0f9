"""One run of a program, branch by branch. All addresses are run-time addresses."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from profaudit.truth.arch import Flow, Instruction

if TYPE_CHECKING:
    from profaudit.truth.stacks import CallStacks


class Step(NamedTuple):
    """Code that ran with no taken branch, and the taken branch that ended it."""

    instructions: tuple[Instruction, ...]
    target: int

    @property
    def start(self) -> int:
        return self.instructions[0].address

    @property
    def source(self) -> int:
        return self.instructions[-1].address

    @property
    def flow(self) -> Flow:
        return self.instructions[-1].flow


class Mapping(NamedTuple):
    """Executable pages."""

    time: int
    """How many branches had been taken when they were mapped."""
    start: int
    size: int
    file_offset: int
    protection: str
    path: str


@dataclass(frozen=True)
class Execution:
    program: Path
    architecture: str
    bias: int
    """Run-time address minus ELF address, in the program itself."""
    interpreter: Path | None
    mappings: tuple[Mapping, ...]
    steps: Sequence[Step]
    """The distinct steps."""
    history: Sequence[int]
    """The steps in the order that they ran, as indices. A time is an index into this."""
    tail: tuple[Instruction, ...]
    """What ran after the last taken branch."""
    exit_status: int | None
    """None if the recording stopped the program at its limit."""

    @cached_property
    def stacks(self) -> "CallStacks":
        """The call stack at every time. Raises UnrecordableError if the program has several."""
        from profaudit.truth.stacks import replay

        return replay(self)

    def mapping_at(self, address: int, time: int) -> Mapping | None:
        for mapping in reversed(self.mappings):
            if mapping.time <= time and 0 <= address - mapping.start < mapping.size:
                return mapping
        return None
