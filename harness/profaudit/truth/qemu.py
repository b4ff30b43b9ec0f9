"""Run a program under qemu-user, and read its threads' logs from pipes as they are written."""

import os
import shutil
import signal
import subprocess
import tempfile
import time
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from pathlib import Path
from typing import IO

from profaudit.truth.emulator import Launch, prepare
from profaudit.truth.errors import RecordError, UnrecordableError
from profaudit.truth.execution import Execution, Origin
from profaudit.truth.log import LogReader, Translations
from profaudit.truth.process import Process
from profaudit.truth.recording import Recording, finish
from profaudit.truth.supervisor import PIPE_SIZE, Log, Supervisor, Unsupervised, start

_Stream = IO[bytes] | int | None


def record(
    command: Sequence[str | Path],
    *,
    timeout: float | None = None,
    max_branches: int | None = None,
    sysroot: Path | None = None,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    stdin: _Stream = None,
    stdout: _Stream = None,
    stderr: _Stream = None,
) -> Execution:
    """Run `command` and all that it starts to the end, or stop after `max_branches` in all."""
    cwd = (cwd or Path()).resolve()
    launch = prepare(_find(str(command[0]), cwd), list(map(str, command)), cwd, sysroot)
    path = launch.program.path
    spawn = partial(subprocess.Popen, cwd=cwd, env=env, stdin=stdin, stdout=stdout, stderr=stderr)
    deadline = None if timeout is None else time.monotonic() + timeout
    with tempfile.TemporaryDirectory(prefix="profaudit-record-") as folder:
        try:
            supervisor = start(launch, spawn, Path(folder), sysroot)
        except OSError as error:
            cause = f"{launch.emulator}: {error.strerror}"
            raise RecordError(cause, remedy="reinstall qemu") from error
        recorder = _Recorder(launch, supervisor, max_branches)
        try:
            status = recorder.run(deadline)
        except TimeoutError:
            raise RecordError(
                f"{path}: still running after {timeout:g} seconds",
                remedy="shorten the workload, raise --timeout, or stop early with --max-branches",
            ) from None
        except OSError as error:
            raise UnrecordableError(
                f"{path}: cannot follow one of its threads or children: {error.strerror}",
                remedy="raise `ulimit -n`, and keep the program from changing its user or its root",
            ) from error
        finally:
            supervisor.kill()
            recorder.close()
    return finish(recorder.first, status)


def _find(name: str, cwd: Path) -> Path:
    """As a shell would, but a program in the current folder needs no `./`."""
    found = None if "/" in name else shutil.which(name)
    return Path(found).absolute() if found else cwd / name


@dataclass(eq=False)
class _Input:
    """A log, with what has been taken from its pipe and not yet understood."""

    log: Log
    reader: LogReader | None = None
    """None until the log of the thread that started it has been read that far."""
    lines: deque[Iterator[bytes]] = field(default_factory=deque)
    unfinished_line: bytes = b""
    is_drained: bool = False

    def fetch(self) -> int:
        """Returns the number of bytes."""
        if self.is_drained:
            return 0
        data = b""
        with suppress(BlockingIOError):
            data = os.read(self.log.pipe, PIPE_SIZE)
        if data:
            *lines, self.unfinished_line = (self.unfinished_line + data).split(b"\n")
            self.lines.append(iter(lines))
        elif self.log.ended:
            self.lines.append(iter([self.unfinished_line]))
            self.is_drained = True
            os.close(self.log.pipe)
        return len(data)

    def read(self, reader: LogReader, *, can_wait: bool) -> None:
        while self.lines:
            if (line := reader.read(self.lines[0], can_wait=can_wait)) is not None:
                self.lines.appendleft(iter([line]))
                return
            self.lines.popleft()


class _Recorder:
    def __init__(
        self, launch: Launch, supervisor: Supervisor | Unsupervised, max_branches: int | None
    ) -> None:
        self.first = Recording(Process(launch))
        self._supervisor = supervisor
        self._max_branches = max_branches
        self._branches = 0
        self._logs_seen = 0
        self._inputs: list[_Input] = []
        self._expected: dict[int, LogReader] = {}
        """By the real id of a thread whose log has not been taken up yet."""
        self._finished: dict[Log, LogReader] = {}

    def run(self, deadline: float | None) -> int | None:
        """The first process's exit status, or None at the limit of branches."""
        is_running, can_wait = True, True
        while is_running or self._inputs:
            if deadline is not None and time.monotonic() > deadline:
                raise TimeoutError
            is_running = self._supervisor.poll()
            self._inputs += map(_Input, self._supervisor.logs[self._logs_seen :])
            self._logs_seen = len(self._supervisor.logs)
            fetched = sum(each.fetch() for each in self._inputs)
            before = (self._branches, len(self._inputs))
            for each in list(self._inputs):
                if not self._read(each, can_wait):
                    return None
            is_stuck = not (is_running or fetched) and before == (self._branches, len(self._inputs))
            if is_stuck and not can_wait:
                break  # Threads whose parents were killed before they could log the birth.
            can_wait = not is_stuck
            if is_running and fetched < PIPE_SIZE // 16:
                time.sleep(0.002)  # qemu writes line by line; waking for each would slow it down.
        status = self._supervisor.child.wait()
        self._check_ending(status)
        return status

    def close(self) -> None:
        unseen = self._supervisor.logs[self._logs_seen :]
        for log in chain((each.log for each in self._inputs if not each.is_drained), unseen):
            os.close(log.pipe)

    def _read(self, source: _Input, can_wait: bool) -> bool:
        """Returns whether to go on."""
        reader = source.reader = source.reader or self._reader_for(source.log)
        if reader is None:
            return True
        self._branches -= reader.branches
        source.read(reader, can_wait=can_wait)
        self._branches += reader.branches
        self._expected.update(reader.children)
        reader.children.clear()
        if source.is_drained and not source.lines:
            self._inputs.remove(source)
            self._finished[source.log] = reader
            reader.recording.process.is_over |= source.log.killed
        if self._max_branches is None or self._branches < self._max_branches:
            return True
        history = reader.recording.history
        del history[max(len(history) - (self._branches - self._max_branches), 0) :]
        return False

    def _reader_for(self, log: Log) -> LogReader | None:
        if log.launch is None:
            return self._expected.pop(log.tid, None)
        if log.previous is None:
            recording = self.first
        elif log.previous in self._finished:
            caller = self._finished[log.previous].recording
            recording = caller.begin(Origin.EXEC, Process(log.launch))
        else:
            return None
        follows_children = self._supervisor.follows_children
        return LogReader(recording, Translations(), follows_children=follows_children)

    def _check_ending(self, status: int) -> None:
        program = self.first.process.launch.program
        if status < 0:
            raise RecordError(
                f"{program.path}: was killed by signal {-status} ({signal.strsignal(-status)})",
                remedy=f"check that it runs under qemu-{program.architecture.name} on its own",
            )
        readers = self._finished.values()
        for process in (self.first.process, *(reader.recording.process for reader in readers)):
            if not process.is_loaded and not process.is_over:
                raise RecordError(
                    f"{process.launch.program.path}: qemu could not start it "
                    f"(exit status {status})",
                    remedy="see qemu's message above",
                )
        for reader in readers:
            process = reader.recording.process
            if not (reader.has_exited or process.is_over):
                raise UnrecordableError(
                    f"{process.launch.program.path}: qemu's log ends before the program does",
                    remedy="keep the program from closing file descriptors that it did not open",
                )
