"""Run a program so that it ends in time, and nothing that it started outlives it."""

import io
import os
import selectors
import shlex
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from profref.cli.command import leave_by_exception

KEPT_BYTES = 1 << 20
"""Of each stream's start, and of its end. A broken tool can print without end."""

POLL_SECONDS = 0.1

_GUARD = 'read leader && ! read more && exec "$@" "$leader"'
"""A shell that waits for its input to end. Only then does it pay for starting Python."""
_KILL = (
    "import sys; sys.path[:] = sys.argv[1:-1]; from profaudit.tools.process import kill_family; "
    "kill_family(int(sys.argv[-1]))"
)


class Ending(StrEnum):
    EXITED = "exited"
    CRASHED = "crashed"
    HUNG = "hung"


@dataclass(frozen=True, slots=True)
class Execution:
    command: tuple[str, ...]
    ending: Ending
    status: int
    """The exit status; after a crash, the signal's number."""
    stdout: str
    stderr: str
    timeout: float

    @property
    def succeeded(self) -> bool:
        return self.ending is Ending.EXITED and self.status == 0

    @property
    def output(self) -> str:
        return self.stdout + self.stderr

    @property
    def command_line(self) -> str:
        return shlex.join(self.command)

    def describe(self) -> str:
        """How it ended, as a phrase that follows the program's name."""
        if self.ending is Ending.HUNG:
            return f"did not finish in {self.timeout:g} s and was stopped"
        if self.ending is Ending.CRASHED:
            return f"was killed by signal {self.status} ({signal.strsignal(self.status)})"
        return f"exited with status {self.status}"


def execute(
    command: Sequence[str | os.PathLike[str]],
    *,
    timeout: float,
    executable: Path | None = None,
    environment: Mapping[str, str] | None = None,
    directory: Path | None = None,
) -> Execution:
    """Run `command` with no input. `environment` adds to ours. OSError if it cannot start."""
    words = tuple(os.fspath(word) for word in command)
    with _termination_unwinds(), _guarded() as sign_in, ExitStack() as cleanup:
        with _interrupts_postponed():
            process = subprocess.Popen(
                words,
                executable=executable,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                env={**os.environ, **environment} if environment else None,
                cwd=directory,
                start_new_session=True,
                preexec_fn=sign_in,
            )
            cleanup.enter_context(process)
            cleanup.callback(kill_family, process.pid)
        stdout, stderr = _collect_output(process, time.monotonic() + timeout)
        status = process.poll()
    return Execution(words, *_ending(status), stdout, stderr, timeout)


_FAULTS = {signal.SIGILL, signal.SIGTRAP, signal.SIGABRT, signal.SIGBUS, signal.SIGFPE}
_FAULTS |= {signal.SIGKILL, signal.SIGSEGV}


def _ending(status: int | None) -> tuple[Ending, int]:
    if status is None:
        return Ending.HUNG, 0
    if status < 0:
        return Ending.CRASHED, -status
    if status - 128 in _FAULTS:  # How a wrapper script's shell reports its child's crash.
        return Ending.CRASHED, status - 128
    return Ending.EXITED, status


def _collect_output(process: subprocess.Popen[bytes], deadline: float) -> tuple[str, str]:
    """Read both streams until the program ends or time is up, whoever else holds them open."""
    assert process.stdout and process.stderr
    stdout, stderr = bytearray(), bytearray()
    with selectors.DefaultSelector() as selector:
        selector.register(process.stdout, selectors.EVENT_READ, stdout)
        selector.register(process.stderr, selectors.EVENT_READ, stderr)
        while selector.get_map() and time.monotonic() < deadline:
            if process.poll() is not None:
                deadline = min(deadline, time.monotonic() + POLL_SECONDS)
            for key, _ in selector.select(POLL_SECONDS):
                if chunk := os.read(key.fd, 1 << 16):
                    key.data.extend(chunk)
                    del key.data[KEPT_BYTES:-KEPT_BYTES]
                else:
                    selector.unregister(key.fileobj)
    with suppress(subprocess.TimeoutExpired):
        process.wait(max(0.0, deadline - time.monotonic()))
    return stdout.decode(errors="replace"), stderr.decode(errors="replace")


def kill_family(leader: int) -> None:
    """Kill the leader's group, and descendants that left it, as those of `timeout` do."""
    for pid in [-leader, *_family(leader)]:
        with suppress(ProcessLookupError, PermissionError):
            os.kill(pid, signal.SIGKILL)


@contextmanager
def _guarded() -> Iterator[Callable[[], object]]:
    """Have a program's family killed if we die first, even of SIGKILL.

    The child names itself to the guard before it starts the program, as we may die at any moment.
    """
    words = ["/bin/sh", "-c", _GUARD, "guard", sys.executable, "-c", _KILL, *sys.path]
    quiet = subprocess.DEVNULL
    with subprocess.Popen(
        words, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, start_new_session=True
    ) as guard:
        assert guard.stdin
        pipe = guard.stdin.fileno()
        try:
            yield lambda: os.write(pipe, b"%d\n" % os.getpid())
        finally:
            guard.kill()


def _family(leader: int) -> set[int]:
    """The leader's session, its descendants, and the sessions of those. Empty without /proc."""
    ties: dict[int, set[int]] = {}
    for pid in _all_pids():
        with suppress(OSError, ValueError), io.FileIO(f"/proc/{pid}/stat") as stat:
            _state, parent, _group, session, *_ = stat.read().rpartition(b")")[2].split()
            ties[pid] = {int(parent), int(session)}
    family = {leader}
    while more := {pid for pid, tied in ties.items() if tied & family} - family:
        family |= more
    return family & ties.keys()


def _all_pids() -> list[int]:
    try:
        with os.scandir("/proc") as entries:
            return [int(entry.name) for entry in entries if entry.name.isdigit()]
    except OSError:
        return []


@contextmanager
def _interrupts_postponed() -> Iterator[None]:
    """An exception inside `Popen` would leave a running child whose pid we never learn."""
    received: list[int] = []
    in_main_thread = threading.current_thread() is threading.main_thread()
    handlers = {
        number: signal.signal(number, lambda caught, _frame: received.append(caught))
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
        if in_main_thread and callable(signal.getsignal(number))
    }
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        for caught in received:
            signal.raise_signal(caught)


@contextmanager
def _termination_unwinds() -> Iterator[None]:
    """Let SIGTERM and SIGHUP run our clean-up, unless the program handles them itself."""
    in_main_thread = threading.current_thread() is threading.main_thread()
    taken = [
        number
        for number in (signal.SIGTERM, signal.SIGHUP)
        if in_main_thread and signal.getsignal(number) == signal.SIG_DFL
    ]
    for number in taken:
        signal.signal(number, leave_by_exception)
    try:
        yield
    finally:
        for number in taken:
            signal.signal(number, signal.SIG_DFL)
