"""The process as a whole, from the lines that qemu logs for its loader and for system calls."""

import re
from pathlib import Path

from profaudit.truth.errors import UnrecordableError
from profaudit.truth.program import Program
from profaudit.truth.steps import Mapping

_PAGE = 4096
_LOADER = re.compile(r"(start_code|entry) +0x([0-9a-f]+)")
_CALL = re.compile(r"\d+ (\w+)\((.*?)\)(?: = .*|page layout changed.*)?")
_INTERRUPTED_CALL = re.compile(r"\d+ (\w+)\((.*?)\)")
"""A new thread may log before the call that made it has printed its result."""
_RESULT = re.compile(r" = (0x[0-9a-f]+|-?\d+)(?: errno=.*)?$")
_SIGNAL = re.compile(r"--- (SIG\w+|\d+) ")
_USUALLY_IGNORED = {"SIGCHLD", "SIGCONT", "SIGPIPE", "SIGURG", "SIGWINCH"}


class Process:
    """Keeps the executable mappings, and refuses what one flow of control cannot describe."""

    def __init__(self, program: Program, loader: Program | None, root: Path | None, cwd: Path):
        self.mappings: list[Mapping] = []
        self.bias = 0
        self.exited = False
        self.signal: str | None = None
        """The last one that arrived and that a program would not ignore."""
        self._program = program
        self._loader = loader
        self._root = root
        self._files: dict[int, str] = {}
        self._directory = cwd
        self._unfinished: tuple[str, str] | None = None

    def read(self, line: str, time: int) -> None:
        if loaded := _LOADER.fullmatch(line):
            self._load(loaded[1], int(loaded[2], 16))
        elif (signal := _SIGNAL.match(line)) and signal[1] not in _USUALLY_IGNORED:
            self.signal = signal[1]
        elif call := _CALL.fullmatch(line):
            self._unfinished = (call[1], call[2])
            self._enter(call[1], call[2])
        elif call := _INTERRUPTED_CALL.match(line):
            self._enter(call[1], call[2])
        # A change of the page layout is logged between a call and its result.
        if self._unfinished and (result := _RESULT.search(line)):
            (name, arguments), self._unfinished = self._unfinished, None
            if int(result[1], 0) >= 0:
                self._leave(name, arguments, int(result[1], 0), time)

    def refuse_signal(self) -> UnrecordableError:
        return UnrecordableError(
            f"{self._program.path}: cannot record a program that handles "
            + (self.signal or "a signal"),
            remedy="record a workload during which no signal arrives",
        )

    def _load(self, symbol: str, address: int) -> None:
        if symbol == "start_code":
            self.bias = address - min(segment.address for segment in self._program.code)
            self._map_segments(self._program, self.bias)
        elif self._loader:
            self._map_segments(self._loader, address - self._loader.entry)

    def _map_segments(self, program: Program, bias: int) -> None:
        for address, file_offset, size, protection in program.code:
            slack = address % _PAGE
            start, length = bias + address - slack, _whole_pages(size + slack)
            path = str(program.path.resolve())
            self.mappings.append(Mapping(0, start, length, file_offset - slack, protection, path))

    def _enter(self, name: str, arguments: str) -> None:
        if name in ("exit", "exit_group"):
            self.exited = True
        elif name == "rt_sigreturn":
            raise self.refuse_signal()
        elif name in ("clone", "fork", "vfork", "execve", "execveat"):
            deed = "starts a thread" if "CLONE_THREAD" in arguments else "starts a process"
            deed = "calls exec" if name.startswith("exec") else deed
            raise UnrecordableError(
                f"{self._program.path}: cannot record a program that {deed}",
                remedy="record one thread of one process: name the program itself, not a "
                "wrapper, and turn its parallelism off",
            )

    def _leave(self, name: str, arguments: str, result: int, time: int) -> None:
        if name in ("open", "openat"):
            self._files[result] = arguments.partition('"')[2].rpartition('"')[0]
        elif name == "close":
            self._files.pop(int(arguments), None)
        elif name == "chdir":
            self._directory /= arguments.strip('"')
        elif name == "mmap" and "PROT_EXEC" in arguments:
            _, size, rights, _, descriptor, file_offset = arguments.split(",")
            path = self._path(self._files.get(int(descriptor)))
            length = _whole_pages(int(size, 0))
            self.mappings.append(
                Mapping(time, result, length, int(file_offset, 0), _protection(rights), path)
            )
        elif name == "mprotect" and "PROT_EXEC" in arguments:
            start, size, rights = arguments.split(",")
            self._make_executable(int(start, 0), _whole_pages(int(size, 0)), rights, time)

    def _make_executable(self, start: int, size: int, rights: str, time: int) -> None:
        """Pages that never held a file's code are taken to be a JIT compiler's."""
        if not any(0 <= start - each.start < each.size for each in self.mappings):
            self.mappings.append(Mapping(time, start, size, 0, _protection(rights), "//anon"))

    def _path(self, name: str | None) -> str:
        """As the kernel would print it. Like qemu, look in the sysroot first."""
        if name is None:
            return "//anon"
        if self._root and name.startswith("/") and (self._root / name[1:]).exists():
            return str((self._root / name[1:]).resolve())
        return str((self._directory / name).resolve())


def _protection(rights: str) -> str:
    return "rwxp" if "PROT_WRITE" in rights else "r-xp"


def _whole_pages(size: int) -> int:
    return -(-size // _PAGE) * _PAGE
