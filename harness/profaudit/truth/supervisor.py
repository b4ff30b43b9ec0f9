"""Start qemu, and give each of the program's threads a log of its own.

qemu can keep a log for each thread. But a forked child goes on writing to its parent's, and a
program that is started by exec runs natively. So qemu runs under ptrace: a new child is made to
open a new log, and an exec is turned into one of qemu.
"""

import ctypes
import fcntl
import os
import platform
import signal
import subprocess
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from profaudit.truth.emulator import LOG_ITEMS, Launch, prepare
from profaudit.truth.errors import UnrecordableError
from profaudit.truth.ptrace import AT_FDCWD, Call, Event, Tracee, event_of, trace_me

PIPE_SIZE = 1 << 20
_ITEMS_BY_THREAD = f"{LOG_ITEMS},tid"
_FIRST_LOG_DESCRIPTOR = 512
"""Out of the way of a shell's `3>`, and below the usual limit."""
_SCRIPT_DEPTH = 5
"""How often the kernel follows `#!`."""

Spawn = Callable[..., "subprocess.Popen[Any]"]


@dataclass(eq=False)
class Log:
    """What one thread writes, until it ends or calls exec."""

    pipe: int
    tid: int
    launch: Launch | None = None
    """The program, if the log begins with its start."""
    previous: "Log | None" = None
    """That of the thread that called exec."""
    ended: bool = False
    """Nothing more will be written."""
    killed: bool = False
    """By a signal, or by an exec."""


class Unsupervised:
    """Where ptrace is not to be had: one thread of one program, with one log."""

    follows_children = False

    def __init__(self, launch: Launch, spawn: Spawn) -> None:
        pipe, write_end = os.pipe()
        try:
            self.child = spawn(
                launch.command(LOG_ITEMS, f"/dev/fd/{write_end}"), pass_fds=[write_end]
            )
        except OSError:
            os.close(pipe)
            raise
        finally:
            os.close(write_end)
        self.logs = [Log(_widened(pipe), self.child.pid, launch)]

    def poll(self) -> bool:
        self.logs[0].ended = self.child.poll() is not None
        return not self.logs[0].ended

    def kill(self) -> None:
        self.child.kill()
        self.child.wait()


@dataclass(eq=False)
class _Thread:
    """Of qemu. Those that run no code of the program have no log."""

    tracee: Tracee
    pid: int
    log: Log | None = None
    descriptor: int = -1
    """Of its log, as it knows it."""
    launch: Launch | None = None
    """The program that it is about to start."""
    previous: Log | None = None


class Supervisor:
    follows_children = True

    def __init__(self, launch: Launch, spawn: Spawn, folder: Path, sysroot: Path | None) -> None:
        self.logs: list[Log] = []
        self._folder = folder
        self._sysroot = sysroot
        self.child = spawn(self._command(launch), preexec_fn=trace_me)
        tracee = Tracee(self.child.pid)
        self._threads = [_Thread(tracee, self.child.pid, launch=launch)]
        try:
            tracee.wait()
            tracee.stop_at_execs_and_new_files()
            tracee.resume()
        except OSError:
            self.kill()
            raise

    def poll(self) -> bool:
        """Let each stopped thread go on. Returns whether any is left."""
        for thread in list(self._threads):
            with suppress(ProcessLookupError):  # It was killed, and the next poll will say so.
                self._attend(thread)
        return bool(self._threads)

    def kill(self) -> None:
        while self._threads:
            for thread in list(self._threads):
                with suppress(ProcessLookupError):
                    os.kill(thread.pid, signal.SIGKILL)
            self.poll()
            time.sleep(0.001)
        self.child.kill()
        self.child.wait()

    def _command(self, launch: Launch) -> list[str]:
        return launch.command(_ITEMS_BY_THREAD, f"{self._folder}/%d")

    def _attend(self, thread: _Thread) -> None:
        tracee = thread.tracee
        try:
            status = tracee.poll()
        except ChildProcessError:
            if thread.launch and tracee.tid != thread.pid:
                tracee.tid = thread.pid  # An exec gives a thread the id of its process.
            else:
                self._end(thread, killed=True)
            return
        if status is None:
            return
        if not os.WIFSTOPPED(status):
            if tracee.tid == self.child.pid:
                self.child.returncode = os.waitstatus_to_exitcode(status)
            self._end(thread, killed=os.WIFSIGNALED(status))
            return
        match event_of(status):
            case Event.NONE:
                tracee.resume(os.WSTOPSIG(status))
                return
            case Event.EXIT:
                self._end(thread, killed=os.WIFSIGNALED(tracee.message()))
                tracee.detach()
                return
            case Event.FORK | Event.VFORK | Event.CLONE as event:
                self._adopt(thread, tracee.message(), is_thread=event is Event.CLONE)
            case Event.SECCOMP:
                number, arguments = tracee.pending_call()
                if number == Call.OPENAT:
                    self._before_open(thread, arguments[1])
                elif thread.log:
                    self._before_exec(thread, number, arguments)
            case Event.EXEC:
                self._after_exec(thread)
        tracee.resume()

    def _end(self, thread: _Thread, *, killed: bool) -> None:
        self._threads.remove(thread)
        if thread.log:
            thread.log.ended, thread.log.killed = True, killed

    def _adopt(self, parent: _Thread, tid: int, *, is_thread: bool) -> None:
        thread = _Thread(Tracee(tid), parent.pid if is_thread else tid)
        self._threads.append(thread)
        with suppress(ProcessLookupError):
            thread.tracee.wait()
            if parent.log and not is_thread:
                self._replace_log(thread, parent.descriptor)
            elif not is_thread:
                thread.launch = parent.launch  # What is named qemu may be a script that runs it.
            thread.tracee.resume()

    def _replace_log(self, thread: _Thread, descriptor: int) -> None:
        tracee, path = thread.tracee, self._folder / str(thread.tracee.tid)
        self._new_log(thread, path)
        name = tracee.store(bytes(path) + b"\0")
        opened = tracee.call(Call.OPENAT, AT_FDCWD, name, os.O_WRONLY)
        thread.descriptor = tracee.call(Call.DUP3, opened, descriptor, os.O_CLOEXEC)
        tracee.call(Call.CLOSE, opened)
        path.unlink()

    def _before_open(self, thread: _Thread, name: int) -> None:
        """If qemu is about to create a log, it finds a pipe there."""
        tracee = thread.tracee
        if thread.log or (path := Path(os.fsdecode(tracee.string(name)))).parent != self._folder:
            return
        self._new_log(thread, path)
        opened = tracee.finish_call()
        path.unlink()
        if opened < 0:
            raise OSError(-opened, os.strerror(-opened))
        thread.descriptor = tracee.call(
            Call.FCNTL, opened, fcntl.F_DUPFD_CLOEXEC, _FIRST_LOG_DESCRIPTOR
        )
        tracee.call(Call.CLOSE, opened)
        tracee.set_result(thread.descriptor)

    def _new_log(self, thread: _Thread, path: Path) -> None:
        os.mkfifo(path)
        pipe = _widened(os.open(path, os.O_RDWR))
        thread.log = Log(pipe, thread.tracee.tid, thread.launch, thread.previous)
        thread.launch = None
        self.logs.append(thread.log)

    def _before_exec(self, thread: _Thread, number: int, arguments: list[int]) -> None:
        tracee = thread.tracee
        directory = ctypes.c_int(arguments.pop(0)).value if number == Call.EXECVEAT else AT_FDCWD
        name, argv = tracee.string(arguments[0]), tracee.strings(arguments[1])
        if thread.launch and name == os.fsencode(thread.launch.emulator):
            return  # This is the call that we put in the place of the program's.
        thread.launch = None
        if found := _executable(tracee, name, directory, argv or [b""]):
            path, words = found[0], [os.fsdecode(word) for word in found[1]]
            thread.launch = prepare(path, words, tracee.resolve(b"."), self._sysroot)
            tracee.skip_call()
            command = [os.fsencode(word) for word in self._command(thread.launch)]
            tracee.prepare_call(Call.EXECVE, *tracee.store_strings(command), arguments[2])

    def _after_exec(self, thread: _Thread) -> None:
        if thread.log is None:
            return
        if thread.launch is None:
            program = thread.tracee.resolve(b"/proc/self/exe")
            raise UnrecordableError(
                f"cannot record {program}, which was started by exec",
                remedy="record a workload that starts only ELF programs and #! scripts",
            )
        thread.log.ended = thread.log.killed = True
        thread.previous, thread.log = thread.log, None


def _executable(
    tracee: Tracee, name: bytes, directory: int, argv: list[bytes]
) -> tuple[Path, list[bytes]] | None:
    """The ELF file that an exec would start, and its arguments. None if the exec will fail."""
    for _ in range(_SCRIPT_DEPTH):
        path = tracee.resolve(name, directory)
        if not os.access(path, os.R_OK | os.X_OK) or not path.is_file():
            break
        with path.open("rb") as file:
            line = file.readline(256)
        if line.startswith(b"\x7fELF"):
            return path, argv
        if not line.startswith(b"#!") or not (words := line[2:].strip().split(maxsplit=1)):
            break
        name, directory, argv = words[0], AT_FDCWD, [*words, name, *argv[1:]]
    return None


def _widened(pipe: int) -> int:
    os.set_blocking(pipe, False)
    with suppress(OSError):
        fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, PIPE_SIZE)
    return pipe


def start(
    launch: Launch, spawn: Spawn, folder: Path, sysroot: Path | None
) -> Supervisor | Unsupervised:
    if platform.machine() == "x86_64":
        with suppress(OSError, subprocess.SubprocessError):
            return Supervisor(launch, spawn, folder, sysroot)
    return Unsupervised(launch, spawn)
