"""What the suite may expect of each version of each tool, as lit features.

A test names a capability in `REQUIRES:`, and a known bug in `XFAIL:`.
"""

import shutil

from profaudit.ledger import ledger
from profaudit.tools import Tool, ToolKind
from profref.versions import NEWEST, features_of

REFERENCE = "profref"
"""The feature that only the reference has."""

PERF = "perf"
"""The tool can read perf.data. LLVM's tools need `perf` for that."""


def reference_features(kind: ToolKind) -> set[str]:
    return {REFERENCE, PERF, *features_of(kind, NEWEST)}


def features(tool: Tool) -> set[str]:
    if tool.is_reference:
        return reference_features(tool.kind)
    able = features_of(tool.kind, _major(tool))
    return able | bugs(tool) | ({PERF} if shutil.which("perf") else set())


def bugs(tool: Tool) -> set[str]:
    """The ids of the bugs that this tool is known to have."""
    major = _major(tool)
    return {
        bug.id
        for bug in ledger().values()
        if not tool.is_reference and bug.affects(tool.kind, major) and major not in bug.reported_by
    }


def _major(tool: Tool) -> int:
    return min(tool.major or NEWEST, NEWEST)
