"""One run of a program, branch by branch. All addresses are run-time addresses."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from profaudit.truth.arch import Instruction
from profaudit.truth.stacks import CallStacks, Start, replay
from profaudit.truth.steps import Mapping, Step, mapping_at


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
    def stacks(self) -> CallStacks:
        """The call stack at every time. Raises UnrecordableError if the program has several."""
        return replay(self.program, self.steps, self.history, self.mappings, Start())

    def mapping_at(self, address: int, time: int) -> Mapping | None:
        return mapping_at(self.mappings, address, time)
