"""A flow of control while it is being recorded: from the blocks that qemu ran to steps.

Blocks also end where nothing branches (a system call, a page boundary), so whether a branch was
taken is decided by a block's last instruction and by where the next block starts.
"""

from array import array
from collections import Counter
from collections.abc import Iterable
from itertools import count

from profaudit.truth.arch import Architecture, Flow, Instruction
from profaudit.truth.errors import UnrecordableError
from profaudit.truth.execution import FIRST_PID, Execution, Origin
from profaudit.truth.process import Process
from profaudit.truth.steps import Mapping, Step, mapping_at


class Block:
    """Hashed by identity, since other code may later be mapped at the same address."""

    __slots__ = ("code", "falls_to", "repeats_at", "start")

    def __init__(self, start: int, code: bytes, architecture: Architecture) -> None:
        self.start = start
        self.code = code
        *_, last = architecture.decode(code, start)
        self.falls_to = last.end if last.flow in (Flow.NEXT, Flow.CONDITIONAL) else None
        # `rep stos` and a restarted system call enter themselves again without a branch.
        self.repeats_at = last.address if last.flow is Flow.NEXT else None


class Recording:
    """What becomes an `Execution`."""

    def __init__(self, process: Process, origin: Origin = Origin.EXEC) -> None:
        self.process = process
        self.origin = origin
        self.steps: list[Step] = []
        self.history = array("I")
        self.step_of_blocks: dict[tuple[Block, Block, Block], int] = {}
        self.run: list[Block] = []
        """The blocks since the last taken branch."""
        self.children: list[Recording] = []
        self.born = 0
        self.before_fork: tuple[Instruction, ...] = ()
        self._mappings: list[Mapping] = []
        self._unmapped: list[tuple[int, int]] = []
        """Times and addresses. The thread that mapped them may not have been read that far."""

    def begin(self, origin: Origin, process: Process, *, same_stack: bool = False) -> "Recording":
        """A new flow that starts here."""
        child = Recording(process, origin)
        child.born = len(self.history)
        child.before_fork = self.tail() if same_stack else ()
        if origin is not Origin.EXEC:
            child._mappings = [mapping.timeless() for mapping in self._mappings]
        self.children.append(child)
        return child

    def add_mappings(self, mappings: Iterable[Mapping]) -> None:
        self._mappings += (mapping._replace(time=len(self.history)) for mapping in mappings)

    def tail(self) -> tuple[Instruction, ...]:
        """What has run since the last taken branch."""
        code = b"".join(block.code for block in self.run)
        decode = self.process.launch.program.architecture.decode
        return tuple(decode(code, self.run[0].start)) if code else ()

    def add_step(self, entered: Block) -> int:
        step = Step(self.tail(), entered.start)
        branch = step.instructions[-1]
        if branch.flow is Flow.NEXT or branch.target not in (None, step.target):
            raise UnrecordableError(
                f"{self.process.launch.program.path}: control went from {step.source:#x} to "
                f"{step.target:#x} without a branch",
                remedy="record a workload that does not rewrite its code",
            )
        for address in (step.source, step.target):
            if not self._meet(len(self.history), address):
                self._unmapped.append((len(self.history), address))
        self.step_of_blocks[self.run[0], self.run[-1], entered] = len(self.steps)
        self.steps.append(step)
        return len(self.steps) - 1

    def _meet(self, time: int, address: int) -> bool:
        """Note the mapping of an address, in case another thread made it."""
        mapping = self.process.mapping_at(address)
        known = mapping_at(self._mappings, address, time)
        if mapping and (known is None or known.timeless() != mapping):
            self._mappings.append(mapping._replace(time=time))
        return mapping is not None

    def mappings(self) -> tuple[Mapping, ...]:
        for time, address in self._unmapped:
            self._meet(time, address)
        in_time = (mapping for mapping in self._mappings if mapping.time <= len(self.history))
        return tuple(sorted(in_time, key=lambda mapping: mapping.time))


def finish(first: Recording, exit_status: int | None) -> Execution:
    """Ids are given in the order of the family tree, which does not depend on the scheduler."""
    ids = count(FIRST_PID + 1)
    handled: Counter[int] = Counter()
    waiting: list[tuple[Recording, Execution | None]] = [(first, None)]
    executions = []
    while waiting:
        flow, parent = waiting.pop()
        pid, tid = (parent.pid, parent.tid) if parent else (FIRST_PID, FIRST_PID)
        phase = 0
        match flow.origin:
            case Origin.EXEC:
                tid = pid
            case Origin.FORK:
                tid = pid = next(ids)
            case Origin.THREAD:
                tid = next(ids)
            case Origin.SIGNAL:
                phase = handled[tid]
                handled[tid] += len(flow.history)
        launch = flow.process.launch
        execution = Execution(
            program=launch.program.path.resolve(),
            architecture=launch.program.architecture.name,
            bias=flow.process.bias,
            interpreter=launch.loader.path.resolve() if launch.loader else None,
            mappings=flow.mappings(),
            steps=flow.steps,
            history=flow.history,
            tail=() if exit_status is None else flow.tail(),
            exit_status=exit_status,
            origin=flow.origin,
            pid=pid,
            tid=tid,
            parent=parent,
            born=flow.born,
            before_fork=flow.before_fork,
            phase=phase,
        )
        executions.append(execution)
        if parent:
            parent.children.append(execution)
        # A limit on branches may have cut the history short of a child's birth.
        born = [child for child in flow.children if child.born <= len(flow.history)]
        waiting += ((child, execution) for child in reversed(born))
    return executions[0]
