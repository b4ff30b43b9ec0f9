"""One run of a program, branch by branch. All addresses are run-time addresses."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from pathlib import Path

from profaudit.truth.arch import Instruction
from profaudit.truth.stacks import CallStacks, Start, replay
from profaudit.truth.steps import Mapping, Step, mapping_at

FIRST_PID = 1000
"""The real ids would make two recordings of one run differ."""


class Origin(StrEnum):
    EXEC = "exec"
    FORK = "fork"
    THREAD = "thread"
    SIGNAL = "signal"


@dataclass(frozen=True)
class Execution:
    """One flow of control: a thread until it ends or calls exec, or one run of a signal handler."""

    program: Path
    architecture: str
    bias: int
    """Run-time address minus ELF address, in the program itself."""
    interpreter: Path | None
    mappings: tuple[Mapping, ...]
    """Those that it began with, that it made, and that it met after another thread made them."""
    steps: Sequence[Step]
    """The distinct steps."""
    history: Sequence[int]
    """The steps in the order that they ran, as indices. A time is an index into this."""
    tail: tuple[Instruction, ...]
    """What ran after the last taken branch."""
    exit_status: int | None
    """Of the first process. None if the recording stopped the program at its limit."""

    origin: Origin = Origin.EXEC
    pid: int = FIRST_PID
    tid: int = FIRST_PID
    parent: "Execution | None" = field(default=None, compare=False, repr=False)
    born: int = 0
    """The parent's time when this began."""
    before_fork: tuple[Instruction, ...] = ()
    """What the parent had run since its last taken branch, if this goes on with its stack."""
    phase: int = 0
    """Branches that count towards its first sample: those of the thread's earlier handlers."""
    children: list["Execution"] = field(default_factory=list, compare=False, repr=False)

    def flows(self) -> Iterator["Execution"]:
        """Itself and all that descend from it, each after its parent."""
        waiting = [self]
        while waiting:
            yield (flow := waiting.pop())
            waiting += reversed(flow.children)

    @property
    def branches(self) -> int:
        """How many it and its descendants took."""
        return sum(len(flow.history) for flow in self.flows())

    @cached_property
    def stacks(self) -> CallStacks:
        """The call stack at every time. Raises UnrecordableError if the program has several."""
        start = Start(is_handler=self.origin is Origin.SIGNAL)
        if self.parent and self.before_fork:
            start = self.parent.stacks.fork(self.born, self.before_fork)
        return replay(self.program, self.steps, self.history, self.mappings, start)

    def mapping_at(self, address: int, time: int) -> Mapping | None:
        return mapping_at(self.mappings, address, time)
