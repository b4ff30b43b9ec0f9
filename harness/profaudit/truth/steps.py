"""What a run is made of. All addresses are run-time addresses."""

from collections.abc import Sequence
from typing import NamedTuple

from profaudit.truth.arch import Flow, Instruction

ANONYMOUS = "//anon"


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

    def holds(self, address: int) -> bool:
        return 0 <= address - self.start < self.size

    def timeless(self) -> "Mapping":
        """Each thread has its own time, so this is what threads agree on."""
        return self._replace(time=0)


def mapping_at(mappings: Sequence[Mapping], address: int, time: int) -> Mapping | None:
    return next((m for m in reversed(mappings) if m.time <= time and m.holds(address)), None)
