"""Derive recordings that an emulator cannot make: `recordings.py KIND TRACE OUTPUT`."""

import sys
from dataclasses import replace
from pathlib import Path

from profref.diagnostics import Diagnostics
from profref.formats.perfdata import write_perfdata
from profref.formats.perfscript import write_perfscript
from profref.formats.trace import open_trace
from profref.model.trace import BranchRecord, Comm, Fork, Mmap, Sample

ELSEWHERE = 0x300000

kind, trace, output = sys.argv[1:]
events = list(open_trace(Path(trace), Diagnostics()))
mappings = [e for e in events if isinstance(e, Mmap) and e.executable]
first = mappings[0]
samples = [e._replace(pid=first.pid) for e in events if isinstance(e, Sample)]
early, late = samples[: len(samples) // 2], samples[len(samples) // 2 :]


def elsewhere(sample, pid):
    branches = [BranchRecord(b.source + ELSEWHERE, b.target + ELSEWHERE) for b in sample.branches]
    return sample._replace(ip=sample.ip + ELSEWHERE, branches=tuple(branches), pid=pid)


def two_processes():
    yield first
    yield replace(first, pid=first.pid + 1, start=first.start + ELSEWHERE)
    for one, other in zip(early, late, strict=False):
        yield from (one, elsewhere(other, first.pid + 1))


def forked():
    yield from (first, *early, Fork(first.pid + 1, first.pid))
    yield from (sample._replace(pid=first.pid + 1) for sample in late)


def reloaded():
    """The program runs itself again, and lands at another address."""
    yield from (first, *early, Comm(first.pid, "again", by_exec=True))
    yield replace(first, start=first.start + ELSEWHERE)
    yield from (elsewhere(sample, first.pid) for sample in late)


def deleted():
    return [replace(first, path=f"{first.path} (deleted)"), *samples]


def data_mappings():
    """As `perf record -d` shows a small PIE of lld's: all its segments start in one file page."""
    yield replace(first, start=first.start - 0x1000, executable=False)
    yield first
    yield replace(first, start=first.start + 0x1000, executable=False, writable=True)
    yield from samples


def data_first():
    """As it shows a PIE whose code has file pages of its own."""
    return [
        replace(first, start=first.start - 0x1000, file_offset=0, executable=False),
        first,
        *samples,
    ]


def in_parts():
    """The last segment is mapped a page at a time."""
    *others, last = mappings
    yield from others
    for skip in range(0, last.size, 0x1000):
        yield replace(
            last, start=last.start + skip, size=0x1000, file_offset=last.file_offset + skip
        )
    yield from samples


with Path(output).open("wb") as out:
    (write_perfdata if output.endswith(".data") else write_perfscript)(globals()[kind](), out)
