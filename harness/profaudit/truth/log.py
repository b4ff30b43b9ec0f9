"""qemu's log, turned into steps.

qemu lists a block of code under `IN:` when it translates it, and prints a `Trace` line each time
it runs it. Blocks also end where nothing branches (a system call, a page boundary), so whether a
branch was taken is decided by a block's last instruction and by where the next block starts.
"""

import os
import re
from array import array
from collections.abc import Iterable

from profaudit.truth.arch import Architecture, Flow, Instruction
from profaudit.truth.errors import RecordError, UnrecordableError
from profaudit.truth.process import Process
from profaudit.truth.steps import Step

_EXECUTED = re.compile(rb"Trace \d+: \S+ \[[0-9a-f]+/([0-9a-f]+)/")
_LISTED = re.compile(rb"0x([0-9a-f]+): ((?: [0-9a-f]{8}\b)|(?: [0-9a-f]{2}\b)+)")


class _Block:
    """Hashed by identity, since other code may later be mapped at the same address."""

    __slots__ = ("code", "falls_to", "instructions", "repeats_at", "start")

    def __init__(self, start: int, code: bytes, architecture: Architecture) -> None:
        self.start = start
        self.code = code
        self.instructions = tuple(architecture.decode(code, start))
        last = self.instructions[-1]
        self.falls_to = last.end if last.flow in (Flow.NEXT, Flow.CONDITIONAL) else None
        # `rep stos` and a restarted system call enter themselves again without a branch.
        self.repeats_at = last.address if last.flow is Flow.NEXT else None


class LogReader:
    def __init__(self, architecture: Architecture, process: Process) -> None:
        self.steps: list[Step] = []
        self.history = array("I")
        self._architecture = architecture
        self._process = process
        self._listing: list[tuple[int, bytes]] = []
        self._translated: dict[int, _Block] = {}
        self._block_of_line: dict[bytes, _Block] = {}
        self._step_of_blocks: dict[tuple[_Block, _Block, _Block], int] = {}
        self._run: list[_Block] = []
        """The blocks since the last taken branch."""

    def read(self, lines: Iterable[bytes]) -> None:
        """Nearly every line repeats an earlier `Trace` line, and costs two look-ups."""
        block_of, step_of = self._block_of_line.get, self._step_of_blocks.get
        run, record = self._run, self.history.append
        for line in lines:
            block = block_of(line) or self._read_new(line)
            if block is None:
                continue
            if run and block.start != (last := run[-1]).falls_to:
                if block.start == last.repeats_at:
                    continue
                step = step_of((run[0], last, block))
                record(self._add_step(block) if step is None else step)
                run.clear()
            run.append(block)

    def tail(self) -> tuple[Instruction, ...]:
        """What has run since the last taken branch."""
        code = b"".join(block.code for block in self._run)
        return tuple(self._architecture.decode(code, self._run[0].start)) if code else ()

    def _read_new(self, line: bytes) -> _Block | None:
        if executed := _EXECUTED.match(line):
            return self._first_execution(line, int(executed[1], 16))
        if listed := _LISTED.match(line):
            # A unit is a byte or a little-endian word.
            code = b"".join(bytes.fromhex(unit.decode())[::-1] for unit in listed[2].split())
            self._listing.append((int(listed[1], 16), code))
        elif self._listing:
            self._end_listing()
        elif line.startswith(b"Stopped execution"):
            del self._run[-1:]  # A signal came first; the block will be logged again.
        elif not line.startswith(b"IN:"):
            self._process.read(os.fsdecode(line), len(self.history))
            if self._process.signal:
                self._block_of_line.clear()  # So that we notice if the program goes on.
        return None

    def _end_listing(self) -> None:
        start = self._listing[0][0]
        code = b"".join(part for _, part in self._listing)
        self._listing.clear()
        if start in self._translated:
            self._block_of_line.clear()  # The same line may now stand for other code.
        self._translated[start] = _Block(start, code, self._architecture)

    def _first_execution(self, line: bytes, address: int) -> _Block:
        if self._process.signal:
            raise self._process.refuse_signal()
        if address not in self._translated:
            raise RecordError(
                f"qemu ran code at {address:#x} without listing its bytes",
                remedy="use a qemu-user that was built with capstone, such as Debian's",
            )
        block = self._block_of_line[line] = self._translated[address]
        return block

    def _add_step(self, entered: _Block) -> int:
        step = Step(self.tail(), entered.start)
        branch = step.instructions[-1]
        if branch.flow is Flow.NEXT or branch.target not in (None, step.target):
            raise UnrecordableError(
                f"control went from {step.source:#x} to {step.target:#x} without a branch",
                remedy="record a workload that handles no signal and does not rewrite its code",
            )
        self._step_of_blocks[self._run[0], self._run[-1], entered] = len(self.steps)
        self.steps.append(step)
        return len(self.steps) - 1
