"""An address space, from the lines that qemu logs for its loader and for system calls."""

import copy
import re
from pathlib import Path

from profaudit.truth.emulator import Launch
from profaudit.truth.program import Program
from profaudit.truth.steps import ANONYMOUS, Mapping

_PAGE = 4096
_LOADER = re.compile(r"(start_code|entry) +0x([0-9a-f]+)")
_EXECUTABLE_PAGES = re.compile(r"([0-9a-f]+)-[0-9a-f]+ ([0-9a-f]+) [r-]-x")


class Process:
    """One process, until it calls exec. Its threads share it. Its mappings have no time."""

    def __init__(self, launch: Launch) -> None:
        self.launch = launch
        self.mappings: list[Mapping] = []
        self.bias = 0
        self.is_loaded = False
        self.is_over = False
        """A log shows its end, or it was killed."""
        self._forked_from: Process | None = None
        self._vdso: list[Mapping] = []
        self._files: dict[int, str] = {}
        self._directory = launch.cwd

    def forked(self) -> "Process":
        child = copy.copy(self)
        child.mappings, child._files = list(self.mappings), dict(self._files)
        child._forked_from, child.is_over = self, False
        return child

    def mapping_at(self, address: int) -> Mapping | None:
        """The newest that the logs have shown so far."""
        found = next((each for each in reversed(self.mappings) if each.holds(address)), None)
        if found is None and self._forked_from:
            return self._forked_from.mapping_at(address)
        return found or next((each for each in self._vdso if each.holds(address)), None)

    def load(self, line: str) -> list[Mapping]:
        """Read a line of the loader's report. Returns the new mappings."""
        if pages := _EXECUTABLE_PAGES.fullmatch(line):
            # Where no file is, these are qemu's stand-ins for the code that the kernel supplies.
            self._vdso.append(Mapping(0, int(pages[1], 16), int(pages[2], 16), 0, "r-xp", "[vdso]"))
        if not (loaded := _LOADER.fullmatch(line)):
            return []
        program, loader, address = self.launch.program, self.launch.loader, int(loaded[2], 16)
        if loaded[1] == "start_code":
            self.bias = address - min(segment.address for segment in program.code)
            return self._add(*_segments(program, self.bias))
        self.is_loaded = True
        return self._add(*_segments(loader, address - loader.entry)) if loader else []

    def call(self, name: str, arguments: str, result: int) -> list[Mapping]:
        """Follow a system call that has succeeded. Returns the new mappings."""
        quoted = arguments.partition('"')[2].rpartition('"')[0]
        if name in ("open", "openat"):
            self._files[result] = quoted
        elif name == "close":
            self._files.pop(int(arguments), None)
        elif name == "chdir":
            self._directory /= quoted
        elif name == "mmap" and "PROT_EXEC" in arguments:
            _, size, rights, _, descriptor, offset = arguments.split(",")
            path = self._path(self._files.get(int(descriptor)))
            length = _whole_pages(int(size, 0))
            return self._add(Mapping(0, result, length, int(offset, 0), _protection(rights), path))
        elif name == "mprotect" and "PROT_EXEC" in arguments:
            first, size, rights = arguments.split(",")
            start, length = int(first, 0), _whole_pages(int(size, 0))
            # Pages that never held a file's code are taken to be a JIT compiler's.
            if not any(each.holds(start) for each in self.mappings):
                return self._add(Mapping(0, start, length, 0, _protection(rights), ANONYMOUS))
        return []

    def _add(self, *mappings: Mapping) -> list[Mapping]:
        self.mappings += mappings
        return list(mappings)

    def _path(self, name: str | None) -> str:
        """As the kernel would print it. Like qemu, look in the sysroot first."""
        if name is None:
            return ANONYMOUS
        root = self.launch.root
        if root and name.startswith("/") and (root / name[1:]).exists():
            return str((root / name[1:]).resolve())
        return str(Path(self._directory, name).resolve())


def _segments(program: Program, bias: int) -> list[Mapping]:
    mappings, path = [], str(program.path.resolve())
    for address, file_offset, size, protection in program.code:
        slack = address % _PAGE
        start, length = bias + address - slack, _whole_pages(size + slack)
        mappings.append(Mapping(0, start, length, file_offset - slack, protection, path))
    return mappings


def _protection(rights: str) -> str:
    return "rwxp" if "PROT_WRITE" in rights else "r-xp"


def _whole_pages(size: int) -> int:
    return -(-size // _PAGE) * _PAGE
