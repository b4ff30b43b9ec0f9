"""`PERF_RECORD_` lines, and what they tell about the addresses and ids on other lines."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from profref.diagnostics import Account
from profref.formats.forms import Form
from profref.formats.memo import Memo
from profref.formats.perfscript.syntax import FIRST_BRANCH, HEX, DamagedLine, refuse_debris
from profref.formats.source import quote
from profref.model.trace import KERNEL_PID, BranchRecord, Comm, Event, Exit, Fork, Lost, Mmap

MARK = "PERF_RECORD_"
DELETED = " (deleted)"
NEAR = 1 << 16
"""The sampled address is no further than this past the newest branch's target."""

_NUMBER = rf"(?:0[xX]{HEX}{{1,16}}|0)"
_ID = r"-?\d{1,10}"
_MMAP = re.compile(
    rf"\s+(?P<pid>{_ID})/(?P<tid>{_ID}):\s+"
    rf"\[(?P<start>{_NUMBER})\((?P<size>{_NUMBER})\)\s+@\s+(?P<offset>{_NUMBER})"
    rf"(?:\s+<(?P<build_id>(?:{HEX}{HEX})*)>|\s[^\]]*)?\]:\s+(?P<rights>[-a-z]+)\s+(?P<path>.+)"
)
_COMM = re.compile(rf"(\s+exec)?:\s?(.*):({_ID})/({_ID})")
_TASK = re.compile(rf"\(({_ID}):({_ID})\):\(({_ID}):{_ID}\)")
_LOST = re.compile(r":?\s.*?lost(?: samples)?[\s:]+(\d{1,20})")
_ENDS_IN_FRAME = re.compile(rf"(?:\t|    ) *{HEX}{{4,16}}$")
_PATTERNS = {
    "MMAP": _MMAP,
    "MMAP2": _MMAP,
    "COMM": _COMM,
    "FORK": _TASK,
    "EXIT": _TASK,
    "LOST": _LOST,
}


class Readings(NamedTuple):
    """What a number beside the name of a file may be."""

    is_address: bool
    """The file is mapped there."""
    if_offset: int | None
    """Where the file is mapped from that offset."""


class Tasks:
    """The threads and executable mappings that the trace has announced so far."""

    def __init__(self, account: Account) -> None:
        self.process_of: dict[int, int] = {}
        """By thread id. perf's default fields print only that."""
        self.has_id_column = False
        """Record lines start with a pid or tid, so sample lines do too."""
        self._account = account
        self._by_path: dict[str, dict[tuple[int, int], Mmap]] = {}
        self._spans: dict[tuple[int, int], Mmap] = {}
        # A system-wide trace has thousands of mappings, so searches are remembered.
        self._by_address = Memo(self._search_address)
        self._by_dso = Memo(self._search_dso)

    def parse(self, line: str, place: int) -> Event | None:
        """The event on a line that holds `MARK`, unless it is of no use to a profile."""
        columns, _, record = line.rstrip().partition(MARK)
        if MARK in record or holds_sample(line):
            raise DamagedLine(f"the record {quote(MARK + record)} is joined to another line")
        refuse_debris(line)
        name = re.split("[^A-Z_2]", record, maxsplit=1)[0]
        if name not in _PATTERNS:
            if any(known.startswith(name) for known in _PATTERNS):
                raise DamagedLine(f"the record {quote(MARK + record)} is cut")
            self._account.tallies["other-records"] += 1
            return None
        match = _PATTERNS[name].fullmatch(record, len(name))
        if match is None:
            raise DamagedLine(f"the record {quote(MARK + record)} is cut or garbled")
        self.has_id_column |= any(word.isdecimal() for word in columns.split())
        if name == "LOST":
            return Lost(int(match[1]), place)
        if name == "COMM":
            pid, tid = int(match[3]), int(match[4])
            self.process_of[tid] = pid
            return Comm(pid, match[2], bool(match[1]), place) if pid == tid or match[1] else None
        if name in ("FORK", "EXIT"):
            pid, tid, parent = map(int, match.groups())
            self.process_of[tid] = pid
            if name == "FORK":
                return Fork(pid, parent, place) if pid != parent else None
            return Exit(pid, place) if pid == tid else None
        return self._mmap(match, line, place)

    def _mmap(self, match: re.Match[str], line: str, place: int) -> Mmap:
        numbers = match.group("start", "size", "offset")
        start, size, offset = (int(number, 16) for number in numbers)
        pid, path, rights = int(match["pid"]), match["path"], match["rights"]
        # perf maps only the kernel's code, and in an MMAP2 record gives it no rights.
        executable = "x" in rights or (pid == KERNEL_PID and rights.startswith("---"))
        build_id = bytes.fromhex(match["build_id"] or "") or None
        writable = "w" in rights
        mapping = Mmap(pid, start, size, offset, path, executable, build_id, place, writable)
        self.process_of[pid] = self.process_of[int(match["tid"])] = pid
        if executable:
            self._by_address.clear()
            self._by_dso.clear()
            self._spans.pop((start, size), None)
            self._spans[start, size] = mapping
            loads = self._by_path.setdefault(path.removesuffix(DELETED), {})
            loads.pop((pid, start), None)
            loads[pid, start] = mapping
            for form, met in (
                (Form.TRAILING_SPACES, line[-1].isspace()),
                (Form.DIGIT_BEFORE_MMAP, line[0].isdecimal()),
                (Form.UPPER_CASE_MMAP, any(number != number.lower() for number in numbers)),
                (Form.DELETED_FILE, path.endswith(DELETED)),
            ):
                if met:
                    form.note(self._account)
        return mapping

    def mapping_at(self, address: int) -> Mmap | None:
        """The newest that holds the address, in any process."""
        return self._by_address[address]

    def _search_address(self, address: int) -> Mmap | None:
        return next((m for m in reversed(self._spans.values()) if _holds(m, address)), None)

    def readings(self, number: int, dso: str, pid: int | None) -> Readings:
        return self._by_dso[number, dso, pid]

    def _search_dso(self, key: tuple[int, str, int | None]) -> Readings:
        number, dso, pid = key
        mappings = self._by_path.get(dso.removesuffix(DELETED), {}).values()
        is_address = any(_holds(mapping, number) for mapping in mappings)
        fitting = [m for m in mappings if m.pid >= 0 and 0 <= number - m.file_offset < m.size]
        if not fitting:
            return Readings(is_address, None)
        # The process's newest. A forked child has no mmap lines of its own.
        mapping = next((m for m in reversed(fitting) if m.pid == pid), fitting[-1])
        return Readings(is_address, (mapping.start + number - mapping.file_offset) % 2**64)

    def is_code(self, address: int, branches: Sequence[BranchRecord]) -> bool:
        """Whether a number makes sense as a run-time address, in a sample with these branches."""
        if address >= 0x1000 and any(abs(address - branch.target) < NEAR for branch in branches):
            return True
        return self.mapping_at(address) is not None


def holds_sample(record_line: str) -> bool:
    """Whether a lost newline has joined part of a sample to it."""
    return bool(FIRST_BRANCH.search(record_line) or _ENDS_IN_FRAME.search(record_line[-64:]))


def _holds(mapping: Mmap, address: int) -> bool:
    return 0 <= address - mapping.start < mapping.size
