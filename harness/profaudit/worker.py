"""A child process that runs calls for its parent, and never outlives it.

A call that crashes, or is killed for its memory, takes only this process with it. A call has the
process to itself, so it may change the working directory.
"""

import gc
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
import traceback
from collections.abc import Callable
from concurrent.futures import CancelledError
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe
from pathlib import Path
from typing import TypeVar, cast

from profaudit.tools import process
from profref.cli.command import run_command
from profref.diagnostics import ResourceError

T = TypeVar("T")

ATTEMPTS = 2
"""A worker may be killed for another's sins. If the next one dies too, the call is to blame."""

GRACE_SECONDS = 2.0
"""For a worker to stop its tools and remove its files, before that is done for it."""

_START = (
    "import sys; sys.path[:] = sys.argv[3:]; from profaudit.worker import serve; "
    "sys.exit(serve(int(sys.argv[1]), sys.argv[2]))"
)


class Worker:
    """Starts when it is first needed, and again after a death. For one thread at a time."""

    def __init__(self) -> None:
        self._child: _Child | None = None

    def call(self, function: Callable[[], T], cancelled: Callable[[], bool]) -> T:
        for _ in range(ATTEMPTS):
            if cancelled():
                raise CancelledError
            child = self._child = self._child or _Child()
            if reply := child.ask(function, cancelled):
                value, error = reply
                if error:
                    raise error
                return cast(T, value)
            self.stop()
        status = child.process.returncode
        how = f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"
        raise ResourceError(
            f"a worker died on this case {ATTEMPTS} times; the last one {how}",
            remedy="if memory ran out, run fewer cases at once",
        )

    def stop(self) -> None:
        child, self._child = self._child, None
        if child:
            child.stop()


class _Child:
    def __init__(self) -> None:
        self.folder = tempfile.mkdtemp(prefix="profaudit-worker-")
        self.connection, theirs = Pipe()
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-c", _START, str(theirs.fileno()), self.folder, *sys.path],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                start_new_session=True,  # Ctrl-C is for the parent, which then stops us in order.
            )

    def ask(
        self, function: Callable[[], object], cancelled: Callable[[], bool]
    ) -> tuple[object, Exception | None] | None:
        """The value and the exception; None if the process died or the call was cancelled."""
        with suppress(EOFError, OSError):
            self.connection.send(function)
            while not cancelled() and self.process.poll() is None:
                if self.connection.poll(process.POLL_SECONDS):
                    return cast(tuple[object, Exception | None], self.connection.recv())
        return None

    def stop(self) -> None:
        assert self.process.stdin
        self.process.stdin.close()
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(GRACE_SECONDS)
        process.kill_family(self.process.pid)
        self.process.wait()
        self.connection.close()
        shutil.rmtree(self.folder, ignore_errors=True)


def serve(descriptor: int, folder: str) -> int:
    """The child's whole life."""
    tempfile.tempdir = folder
    # `build/bin` must lead to the same tools after a call has changed the working directory.
    os.environ["PATH"] = os.pathsep.join(str(Path(each).absolute()) for each in os.get_exec_path())
    try:
        return run_command("profaudit", lambda: _answer(Connection(descriptor), folder))
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        shutil.rmtree(folder, ignore_errors=True)


def _answer(connection: Connection, folder: str) -> int:
    threading.Thread(target=_end_with_parent, args=(folder,), daemon=True).start()
    with suppress(EOFError, ConnectionError):
        while True:
            connection.send(_outcome(connection.recv()))
            gc.collect()  # `run_command` has made collections rare, and one case's garbage is big.
    return 0


def _outcome(function: Callable[[], object]) -> tuple[object, Exception | None]:
    try:
        return function(), None
    except Exception as error:
        error.add_note(f"In the worker:\n{traceback.format_exc()}")
        return None, error


def _end_with_parent(folder: str) -> None:
    """Standard input ends when the parent closes it, and when the parent dies, even of SIGKILL."""
    os.read(0, 1)
    signal.pthread_kill(cast(int, threading.main_thread().ident), signal.SIGTERM)
    time.sleep(GRACE_SECONDS)
    shutil.rmtree(folder, ignore_errors=True)
    os._exit(1)
