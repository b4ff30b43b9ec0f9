"""Write the plain form, that of `perf script -F ip,brstack --show-mmap-events`."""

import re
from collections.abc import Iterable
from typing import BinaryIO

from profref.formats.memo import BulkMemo
from profref.model.trace import BRANCH_TYPES, BranchRecord, Comm, Event, Exit, Fork, Mmap, Sample


def write_perfscript(events: Iterable[Event], out: BinaryIO, *, pids: bool = False) -> None:
    """With `pids`, samples keep their process. llvm-profgen cannot read that form."""
    branch_text = BulkMemo(_branch)
    for event in events:
        if isinstance(event, Sample):
            text = _sample(event, "".join(branch_text.of(event.branches)), pids)
        else:
            # A file name may hold line ends, and a trace has no way to escape them.
            text = "PERF_RECORD_" + re.sub("[\r\n]", "?", _record(event))
        out.write(text.encode("utf-8", "surrogateescape") + b"\n")


def _branch(branch: BranchRecord) -> str:
    flags = f"{'M' if branch.mispredicted else 'P'}/-/-/0"
    flags += f"/{BRANCH_TYPES[branch.type]}/-" if branch.type else ""
    return f" {branch.source:#x}/{branch.target:#x}/{flags} "


def _sample(sample: Sample, branches: str, pids: bool) -> str:
    count = f"{sample.weight}\n" if sample.weight != 1 else ""
    pid = f" {sample.pid:>5}/{sample.pid:<5} " if pids and sample.pid is not None else ""
    if sample.stack:
        frames = "".join([f"\t{address:16x}\n" for address in sample.stack])
        # llvm-profgen takes a count only from the line just above the frames.
        return f"\n{count}{pid and pid + chr(10)}{frames}{branches}"
    # llvm-profgen recognises a sample by its second word, so there is always an ip.
    ip = sample.ip if sample.ip is not None else sample.branches[0].target if branches else 0
    # It would take a lone address for a frame of the next sample, but for a blank line.
    return f"{count}{pid} {ip:16x}{branches or chr(10)}"


def _record(event: Event) -> str:
    if isinstance(event, Mmap):
        rights = f"r{'-w'[event.writable]}{'-x'[event.executable]}p"
        file = f"<{event.build_id.hex()}>" if event.build_id else "00:00 0 0"
        return (
            f"MMAP2 {event.pid}/{max(event.pid, 0)}: [{event.start:#x}({event.size:#x})"
            f" @ {event.file_offset and hex(event.file_offset)} {file}]:"
            f" {rights} {event.path}"
        )
    if isinstance(event, Comm):
        return f"COMM{' exec' * event.by_exec}: {event.name}:{event.pid}/{event.pid}"
    if isinstance(event, Fork):
        return f"FORK({event.pid}:{event.pid}):({event.parent}:{event.parent})"
    if isinstance(event, Exit):
        return f"EXIT({event.pid}:{event.pid}):(0:0)"
    assert not isinstance(event, Sample)
    return f"LOST lost {event.records}"
