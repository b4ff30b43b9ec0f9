"""What a recording holds, whatever its file format. All addresses are run-time addresses.

`place` says where an event came from: a line of a text trace, or a byte offset of perf.data.
"""

import re
from dataclasses import dataclass
from typing import NamedTuple

KERNEL_PID = -1
"""Owns the mappings of the kernel and its modules."""

_MODULE = re.compile(r"\[([\w-]+)\]|(?:.*/)?([^/]+)\.ko(?:\.(?:gz|xz|zst))?")


def module_name(path: str) -> str | None:
    """perf gives a module's file if it can find it, and otherwise `[name]`."""
    match = _MODULE.fullmatch(path)
    return match and (match[1] or match[2]).replace("-", "_")


BRANCH_TYPES = (
    *("", "COND", "UNCOND", "IND", "CALL", "IND_CALL", "RET", "SYSCALL", "SYSRET", "COND_CALL"),
    *("COND_RET", "ERET", "IRQ", "SERROR", "NO_TX", "FAULT_ALGN"),
)
"""perf's names, by number. The last stands for all the extended types, which are faults."""
RETURN = BRANCH_TYPES.index("RET")


class BranchRecord(NamedTuple):
    """One taken branch."""

    source: int
    target: int
    mispredicted: bool = False
    type: int = 0
    """One of `BRANCH_TYPES`, if the recording saved it."""


class Sample(NamedTuple):
    """One interrupt's worth of state. A field that the recording lacks is empty or None."""

    branches: tuple[BranchRecord, ...] = ()
    """Newest first."""
    stack: tuple[int, ...] = ()
    """The sampled address, then return addresses, innermost first."""
    ip: int | None = None
    pid: int | None = None
    weight: int = 1
    """How many equal samples this one stands for. Not perf's period."""
    data_address: int | None = None
    event: str = ""
    place: int = 0


@dataclass(frozen=True, slots=True)
class Mmap:
    """Part of a file became visible in a process."""

    pid: int
    start: int
    size: int
    file_offset: int
    path: str
    """As recorded, with any ` (deleted)`."""
    executable: bool = True
    build_id: bytes | None = None
    """From the record itself, or from the recording's table of build ids."""
    place: int = 0
    writable: bool = False


@dataclass(frozen=True, slots=True)
class Fork:
    """A new process, with a copy of its parent's address space. New threads are not events."""

    pid: int
    parent: int
    place: int = 0


@dataclass(frozen=True, slots=True)
class Comm:
    """A process took a name. By `exec`, it also lost its address space."""

    pid: int
    name: str
    by_exec: bool = False
    place: int = 0


@dataclass(frozen=True, slots=True)
class Exit:
    """A process's main thread ended. Other threads' ends are not events."""

    pid: int
    place: int = 0


@dataclass(frozen=True, slots=True)
class Lost:
    """The kernel discarded records before perf could read them."""

    records: int
    place: int = 0


Event = Sample | Mmap | Fork | Comm | Exit | Lost
