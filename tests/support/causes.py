"""For tests of the ledger and of `doctor`: real tools by version, and recordings made to order."""

import os
import tempfile
from functools import cache
from pathlib import Path
from unittest.mock import patch

from profaudit import api
from profaudit.ledger import ledger
from profaudit.tools import Tool, ToolKind, identify
from profref.diagnostics import Diagnostics
from profref.formats.perfdata import write_perfdata
from profref.formats.perfscript import write_perfscript
from profref.formats.trace import open_trace
from profref.model.trace import Mmap, Sample
from support import INPUTS, require

PID = 1000

PUBLICLY_REPORTED = """
    binary-name coroutine-names cut-perf-data duplicate-top first-load-zero kaslr missing-dwo
    no-branch-stacks outlined-probe skip-funcs-bat small-pie stray-relocation two-processes
    two-text-segments
""".split()  # noqa: SIM905


@cache
def real_tool(kind, version):
    """With a suffix to its name, an old perf2bolt acts as llvm-bolt."""
    require("perf")
    path = Path(require(f"{ToolKind(kind).command}-{version}"))
    plain = path.resolve().with_name("perf2bolt")
    return identify(plain if kind is ToolKind.PERF2BOLT and plain.exists() else path)


def perf_for(tool, old=False):
    """The environment in which the tool finds a perf that it can read."""
    if old or not isinstance(tool, Tool) or not ledger()["old-perf"].affects(tool.kind, tool.major):
        return {}
    return {"PATH": f"{_folder_of_new_perf().name}{os.pathsep}{os.environ['PATH']}"}


@cache
def _folder_of_new_perf():
    folder = tempfile.TemporaryDirectory()
    Path(folder.name, "perf").symlink_to(require("perf-new"))
    return folder


def check_reproducer(reproducer, tool, **options):
    binary, trace = INPUTS / reproducer.binary, INPUTS / reproducer.trace
    environment = dict(each.split("=", 1) for each in reproducer.environment)
    with patch.dict(os.environ, perf_for(tool, reproducer.old_perf) | environment):
        return api.check(
            binary, trace, tool=tool, flags=reproducer.flags, final_only=True, **options
        )


def ids(result):
    return [finding.id for finding in result.deciding.findings]


def recording(name):
    """The executable mappings and the samples of a fixture, all of the process `PID`."""
    events = list(open_trace(INPUTS / name, Diagnostics()))
    mappings = [e for e in events if isinstance(e, Mmap) and e.executable]
    return mappings, [e._replace(pid=PID) for e in events if isinstance(e, Sample)]


def moved(samples, distance=0, pid=PID):
    return [
        sample._replace(
            branches=tuple(
                b._replace(source=b.source + distance, target=b.target + distance)
                for b in sample.branches
            ),
            stack=tuple(address + distance for address in sample.stack),
            ip=sample.ip and sample.ip + distance,
            pid=pid,
        )
        for sample in samples
    ]


def save(path, events, pids=False):
    """As perf.data if the name ends in `.data`."""
    with path.open("wb") as out:
        if path.suffix == ".data":
            write_perfdata(events, out)
        else:
            write_perfscript(events, out, pids=pids)
    return path
