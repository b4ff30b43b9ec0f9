"""Write a run as `perf script -F ip,brstack --show-mmap-events --show-task-events` prints it."""

import os
from collections.abc import Callable
from functools import cache
from itertools import combinations
from pathlib import Path, PurePath
from typing import BinaryIO

from profaudit.truth.execution import Execution, Origin
from profaudit.truth.sampling import Sample, Sampling
from profaudit.truth.steps import Mapping
from profaudit.truth.timeline import Begin, timeline

_FIXED_BELOW = 1 << 32
"""qemu puts all that can be put anywhere above this."""
_SLIDE = 1 << 30
_SLIDES = 128
_COMM_LENGTH = 15


def write_perfscript(
    execution: Execution,
    sampling: Sampling,
    out: BinaryIO,
    *,
    mmap_dir: str | None = None,
    pids: bool = False,
) -> int:
    """Returns the number of samples. With `mmap_dir`, mapped files appear to be in that folder.

    With `pids`, each line names its process and thread, as with `-F pid,tid`.
    """
    flows = list(execution.flows())
    has_tasks = pids or any(flow.origin is not Origin.SIGNAL for flow in flows[1:])
    slides = _slides(execution)
    sample_text = cache(_sample_printer)
    parents = {c.pid: flow.pid for flow in flows for c in flow.children if c.pid != flow.pid}
    count = 0
    for flow, event in timeline(execution, sampling):
        slide = slides[flow.program]
        task = b"%5d/%-5d " % (flow.pid, flow.tid) if pids else b""
        if isinstance(event, Sample):
            out.write(sample_text(slide)(event, task))
            count += 1
            continue
        if isinstance(event, Mapping):
            record = _mmap(flow, event._replace(start=_slid(event.start, slide)), mmap_dir)
        elif not has_tasks or (isinstance(event, Begin) and flow.origin is Origin.SIGNAL):
            continue
        elif not isinstance(event, Begin):
            parent = parents.get(flow.pid, 1)
            record = f"EXIT({flow.pid}:{flow.tid}):({parent}:{parent})"
        elif flow.origin is Origin.EXEC or flow.parent is None:
            record = f"COMM exec: {flow.program.name[:_COMM_LENGTH]}:{flow.pid}/{flow.tid}"
        else:
            task = task and b"%5d/%-5d " % (flow.parent.pid, flow.parent.tid)
            record = f"FORK({flow.pid}:{flow.tid}):({flow.parent.pid}:{flow.parent.tid})"
        out.write(task + os.fsencode(f"PERF_RECORD_{record}\n"))
    return count


def needs_pids(execution: Execution) -> bool:
    """Whether an address alone does not say whose code it is, as with two programs without PIE."""
    slides = _slides(execution)
    pages = {
        (_slid(mapping.start, slides[flow.program]), mapping.size, flow.program)
        for flow in execution.flows()
        for mapping in flow.mappings
    }
    return any(
        program != other_program and other < start + size
        for (start, size, program), (other, _, other_program) in combinations(sorted(pages), 2)
    )


def _slides(execution: Execution) -> dict[Path, int]:
    """qemu loads every program at the same address. Move them apart, as a kernel would."""
    programs = dict.fromkeys(flow.program for flow in execution.flows())
    return {program: number % _SLIDES * -_SLIDE for number, program in enumerate(programs)}


def _slid(address: int, slide: int) -> int:
    return address if address < _FIXED_BELOW else address + slide


def _sample_printer(slide: int) -> Callable[[Sample, bytes], bytes]:
    @cache
    def branch_text(branch: tuple[int, int]) -> bytes:
        return b" %#x/%#x/P/-/-/0 " % (_slid(branch[0], slide), _slid(branch[1], slide))

    frame_text = cache(lambda address: b"\t%16x\n" % _slid(address, slide))

    def text(sample: Sample, task: bytes) -> bytes:
        branches = b"".join(map(branch_text, sample.branches))
        if sample.stack:
            return b"%b\n%b%b\n" % (task, b"".join(map(frame_text, sample.stack)), branches)
        return b"%b %16x%b\n" % (task, _slid(sample.ip, slide), branches)

    return text


def _mmap(flow: Execution, mapping: Mapping, folder: str | None) -> str:
    path = mapping.path
    if folder is not None and not path.startswith(("//", "[")):
        path = str(PurePath(folder, PurePath(path).name))
    offset = f"{mapping.file_offset:#x}" if mapping.file_offset else "0"
    return (
        f"MMAP2 {flow.pid}/{flow.tid}: [{mapping.start:#x}({mapping.size:#x}) @ {offset} "
        f"00:00 0 0]: {mapping.protection} {path}"
    )
