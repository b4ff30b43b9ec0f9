"""What the suite may expect of each version of each tool, as lit features.

A test names a capability in `REQUIRES:`, and a known bug in `XFAIL:`.
"""

import shutil
from typing import NamedTuple

from profaudit.tools import Tool, ToolKind

NEWEST = 22
"""A newer tool, or one that does not give its version, is judged as this one."""

REFERENCE = "profref"
"""The feature that only the reference has."""

PERF = "perf"
"""The tool can read perf.data. LLVM's tools need `perf` for that."""

CAPABILITIES: dict[ToolKind, dict[str, int]] = {
    # The first version with each. docs/suite.md says what they mean.
    ToolKind.PROFGEN: {},
    ToolKind.PERF2BOLT: {},
}


class KnownBug(NamedTuple):
    id: str
    """Its id in the ledger."""
    kind: ToolKind
    first: int
    last: int


KNOWN_BUGS = (
    KnownBug("binary-name", ToolKind.PROFGEN, 13, 22),
    KnownBug("coroutine-names", ToolKind.PROFGEN, 13, 22),
    KnownBug("cut-perf-data", ToolKind.PROFGEN, 14, 22),
    KnownBug("first-load-zero", ToolKind.PROFGEN, 16, 22),
    KnownBug("missing-dwo", ToolKind.PROFGEN, 13, 22),
    KnownBug("no-branch-stacks", ToolKind.PROFGEN, 13, 22),
    KnownBug("outlined-probe", ToolKind.PROFGEN, 22, 22),
    KnownBug("two-processes", ToolKind.PROFGEN, 13, 22),
    KnownBug("binary-name", ToolKind.PERF2BOLT, 15, 22),
    KnownBug("kaslr", ToolKind.PERF2BOLT, 19, 22),
    KnownBug("no-branch-stacks", ToolKind.PERF2BOLT, 15, 22),
    KnownBug("skip-funcs-bat", ToolKind.PERF2BOLT, 15, 19),
    KnownBug("small-pie", ToolKind.PERF2BOLT, 15, 19),
    KnownBug("stray-relocation", ToolKind.PERF2BOLT, 22, 22),
    KnownBug("two-text-segments", ToolKind.PERF2BOLT, 15, 19),
)


def reference_features(kind: ToolKind) -> set[str]:
    return {REFERENCE, PERF, *CAPABILITIES[kind]}


def features(tool: Tool) -> set[str]:
    if tool.is_reference:
        return reference_features(tool.kind)
    able = {name for name, first in CAPABILITIES[tool.kind].items() if first <= _major(tool)}
    return able | bugs(tool) | ({PERF} if shutil.which("perf") else set())


def bugs(tool: Tool) -> set[str]:
    """The ids of the bugs that this tool is known to have."""
    return {
        bug.id
        for bug in KNOWN_BUGS
        if not tool.is_reference and bug.kind is tool.kind and bug.first <= _major(tool) <= bug.last
    }


def _major(tool: Tool) -> int:
    return min(tool.major or NEWEST, NEWEST)
