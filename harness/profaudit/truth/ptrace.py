"""Just enough of ptrace(2) and seccomp(2), for a Linux host on x86-64."""

import ctypes
import mmap
import os
import signal
import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from enum import IntEnum
from itertools import accumulate, count, takewhile
from pathlib import Path

AT_FDCWD = -100
_ALL_CHILDREN = 0x40000000  # __WALL: threads too.
_SYSCALL_STOP = signal.SIGTRAP | 0x80
_SYSCALL_SIZE = 2
_LIBC = ctypes.CDLL(None, use_errno=True)
_LIBC.ptrace.argtypes = [ctypes.c_long, ctypes.c_long, ctypes.c_void_p, ctypes.c_void_p]


class Call(IntEnum):
    CLOSE = 3
    MMAP = 9
    EXECVE = 59
    FCNTL = 72
    PRCTL = 157
    OPENAT = 257
    DUP3 = 292
    EXECVEAT = 322


class Event(IntEnum):
    NONE = 0
    FORK = 1
    VFORK = 2
    CLONE = 3
    EXEC = 4
    EXIT = 6
    SECCOMP = 7


class _Request(IntEnum):
    TRACEME = 0
    CONT = 7
    GETREGS = 12
    SETREGS = 13
    DETACH = 17
    SYSCALL = 24
    SETOPTIONS = 0x4200
    GETEVENTMSG = 0x4201
    GETSIGMASK = 0x420A
    SETSIGMASK = 0x420B


# Places in user_regs_struct.
_Registers = ctypes.c_long * 27
_ARGUMENTS = (14, 13, 12, 7, 9, 8)
_RESULT, _NUMBER, _PC = 10, 15, 16

# TRACESYSGOOD, EXITKILL, and a stop at each event.
_OPTIONS = 1 | 1 << 20 | sum(1 << event for event in Event if event)


def trace_me() -> None:
    """For a child to call before its exec."""
    _ptrace(_Request.TRACEME, 0)


def _ptrace(request: _Request, tid: int, address: int = 0, data: object = 0) -> None:
    if _LIBC.ptrace(request, tid, address, data) < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def event_of(status: int) -> Event:
    return Event(status >> 16)


class Tracee:
    """One thread. It can be killed at any moment, and then methods raise ProcessLookupError."""

    def __init__(self, tid: int) -> None:
        self.tid = tid
        self._unreported: int | None = None

    def poll(self) -> int | None:
        """The wait status, if it has stopped or ended."""
        if self._unreported is not None:
            status, self._unreported = self._unreported, None
            return status
        tid, status = os.waitpid(self.tid, _ALL_CHILDREN | os.WNOHANG)
        return status if tid else None

    def wait(self) -> int:
        """Until it stops. If it ends instead, that is left for `poll` to report."""
        _, status = os.waitpid(self.tid, _ALL_CHILDREN)
        if not os.WIFSTOPPED(status) or event_of(status) is Event.EXIT:
            self._unreported = status
            raise ProcessLookupError
        return status

    def resume(self, signal_number: int = 0) -> None:
        _ptrace(_Request.CONT, self.tid, 0, signal_number)

    def detach(self) -> None:
        _ptrace(_Request.DETACH, self.tid)

    def message(self) -> int:
        """Of the event that it stopped at: a new thread's id, or an exit status."""
        value = ctypes.c_ulong()
        _ptrace(_Request.GETEVENTMSG, self.tid, 0, ctypes.byref(value))
        return value.value

    def stop_at_execs_and_new_files(self) -> None:
        """Right after the first exec. Its descendants stop too; no other call is slowed down."""
        _ptrace(_Request.SETOPTIONS, self.tid, 0, _OPTIONS)
        self._run_to_syscall_stop()
        self.finish_call()
        load, equals, has_bits, give = 0x20, 0x15, 0x45, 0x06
        program = [
            (load, 0, 0, 0),  # The call's number.
            (equals, 4, 0, Call.EXECVE),
            (equals, 3, 0, Call.EXECVEAT),
            (equals, 0, 3, Call.OPENAT),
            (load, 0, 0, 32),  # Its third argument.
            (has_bits, 0, 1, os.O_TRUNC),
            (give, 0, 0, 0x7FF00000),  # SECCOMP_RET_TRACE
            (give, 0, 0, 0x7FFF0000),  # SECCOMP_RET_ALLOW
        ]
        code = self.store(b"".join(struct.pack("HBBI", *each) for each in program))
        header = self.store(struct.pack("HP", len(program), code))
        self.call(Call.PRCTL, 38, 1, 0, 0, 0)  # PR_SET_NO_NEW_PRIVS
        self.call(Call.PRCTL, 22, 2, header)  # PR_SET_SECCOMP, with a filter.

    # At the entry of a system call

    def pending_call(self) -> tuple[int, list[int]]:
        registers = self._registers()
        return registers[_NUMBER], [registers[place] for place in _ARGUMENTS]

    def finish_call(self) -> int:
        self._run_to_syscall_stop()
        result: int = self._registers()[_RESULT]
        return result

    def skip_call(self) -> None:
        self._set({_NUMBER: -1})
        self.finish_call()

    # Right after a system call

    def set_result(self, value: int) -> None:
        self._set({_RESULT: value})

    def prepare_call(self, number: Call, *arguments: int) -> None:
        """Go back to the `syscall` instruction, so that resuming makes this call."""
        again = {_PC: self._registers()[_PC] - _SYSCALL_SIZE, _RESULT: number, _NUMBER: -1}
        self._set(again | dict(zip(_ARGUMENTS, arguments, strict=False)))

    def call(self, number: Call, *arguments: int) -> int:
        """Make a system call of ours in the thread, and leave its registers as they were."""
        saved = self._registers()
        with self._signals_blocked():
            self.prepare_call(number, *arguments)
            self._run_to_syscall_stop()
            result = self.finish_call()
        _ptrace(_Request.SETREGS, self.tid, 0, saved)
        if -4096 < result < 0:
            raise OSError(-result, os.strerror(-result))
        return result

    def store(self, data: bytes) -> int:
        """The address of a copy in new pages."""
        rights, flags = mmap.PROT_READ | mmap.PROT_WRITE, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS
        address = self.call(Call.MMAP, 0, len(data), rights, flags, -1, 0)
        with self._memory() as memory:
            os.pwrite(memory, data, address)
        return address

    def store_strings(self, strings: Sequence[bytes]) -> tuple[int, int]:
        """The addresses of the first string, and of an argv of all."""
        first = self.store(b"".join(string + b"\0" for string in strings))
        starts = accumulate((len(string) + 1 for string in strings[:-1]), initial=first)
        return first, self.store(struct.pack(f"{len(strings) + 1}P", *starts, 0))

    # At any stop

    def string(self, address: int) -> bytes:
        text = b""
        with self._memory() as memory:
            while b"\0" not in text:
                if not (more := os.pread(memory, 256, address + len(text))):
                    raise ProcessLookupError
                text += more
        return text.partition(b"\0")[0]

    def strings(self, argv: int) -> list[bytes]:
        with self._memory() as memory:
            words = (int.from_bytes(os.pread(memory, 8, at), "little") for at in count(argv, 8))
            return [self.string(address) for address in takewhile(bool, words)] if argv else []

    def resolve(self, name: bytes, directory: int = AT_FDCWD) -> Path:
        """The file that the thread means by `name`."""
        base = "cwd" if directory == AT_FDCWD else f"fd/{directory}"
        own = f"/proc/{self.tid}/"
        text = os.fsdecode(name).replace("/proc/self/", own).replace("/dev/fd/", f"{own}fd/")
        return Path(own, base, text).resolve()

    @contextmanager
    def _memory(self) -> Iterator[int]:
        with Path(f"/proc/{self.tid}/mem").open("r+b", buffering=0) as file:
            yield file.fileno()

    @contextmanager
    def _signals_blocked(self) -> Iterator[None]:
        mask = ctypes.c_ulong()
        _ptrace(_Request.GETSIGMASK, self.tid, 8, ctypes.byref(mask))
        _ptrace(_Request.SETSIGMASK, self.tid, 8, ctypes.byref(ctypes.c_long(-1)))
        try:
            yield
        finally:
            with suppress(ProcessLookupError):
                _ptrace(_Request.SETSIGMASK, self.tid, 8, ctypes.byref(mask))

    def _run_to_syscall_stop(self) -> None:
        _ptrace(_Request.SYSCALL, self.tid)
        while os.WSTOPSIG(self.wait()) != _SYSCALL_STOP:
            _ptrace(_Request.SYSCALL, self.tid)

    def _registers(self) -> "ctypes.Array[ctypes.c_long]":
        registers = _Registers()
        _ptrace(_Request.GETREGS, self.tid, 0, registers)
        return registers

    def _set(self, values: dict[int, int]) -> None:
        registers = self._registers()
        for place, value in values.items():
            registers[place] = value
        _ptrace(_Request.SETREGS, self.tid, 0, registers)
