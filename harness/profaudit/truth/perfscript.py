"""Write samples as `perf script -F ip,brstack --show-mmap-events` prints them."""

import os
from collections import deque
from functools import cache
from pathlib import PurePath
from typing import BinaryIO

from profaudit.truth.execution import Execution
from profaudit.truth.sampling import Sampling, samples
from profaudit.truth.steps import Mapping

PID = 1000
"""The real one would make two recordings of one run differ."""


def write_perfscript(
    execution: Execution, sampling: Sampling, out: BinaryIO, *, mmap_dir: str | None = None
) -> int:
    """Returns the number of samples. With `mmap_dir`, mapped files appear to be in that folder."""
    branch_text = cache(lambda branch: b" %#x/%#x/P/-/-/0 " % branch)
    frame_text = cache(lambda address: b"\t%16x\n" % address)
    unwritten = deque(execution.mappings)
    count = 0
    for sample in samples(execution, sampling):
        while unwritten and unwritten[0].time <= sample.time:
            out.write(_mmap_line(unwritten.popleft(), mmap_dir))
        branches = b"".join(map(branch_text, sample.branches))
        if sample.stack:
            out.write(b"\n%b%b\n" % (b"".join(map(frame_text, sample.stack)), branches))
        else:
            out.write(b" %16x%b\n" % (sample.ip, branches))
        count += 1
    out.writelines(_mmap_line(mapping, mmap_dir) for mapping in unwritten)
    return count


def _mmap_line(mapping: Mapping, folder: str | None) -> bytes:
    path = mapping.path
    if folder is not None and path != "//anon":
        path = str(PurePath(folder, PurePath(path).name))
    offset = f"{mapping.file_offset:#x}" if mapping.file_offset else "0"
    return os.fsencode(
        f"PERF_RECORD_MMAP2 {PID}/{PID}: [{mapping.start:#x}({mapping.size:#x}) @ {offset} "
        f"00:00 0 0]: {mapping.protection} {path}\n"
    )
