"""What the suite may expect of each version of each tool, as lit features.

A test names a capability in `REQUIRES:`, and a known bug in `XFAIL:`.
"""

import shutil

from profaudit.findings import ledger
from profaudit.tools import Tool, ToolKind

NEWEST = 22
"""A newer tool, or one that does not give its version, is judged as this one."""

REFERENCE = "profref"
"""The feature that only the reference has."""

PERF = "perf"
"""The tool can read perf.data. LLVM's tools need `perf` for that."""

CAPABILITIES: dict[ToolKind, dict[str, int]] = {
    # The first version with each, among those measured: 13 to 16, 19 and 22.
    ToolKind.PROFGEN: {
        "counters": 14,  # --skip-symbolization and --unsymbolized-profile.
        "flat-traces": 14,  # Samples without call stacks, as text or as perf.data.
        "nesting": 14,  # --gen-cs-nested-profile.
        "call-count-floor": 15,  # A call site's count rises to the sum of its targets.
        "external-sources": 15,  # Counters with contexts keep what has no caller, under `[]`.
        "pid": 15,
        "range-checks": 15,  # A range that cannot have run is dropped.
        "missing-frames": 16,  # --infer-missing-frames.
        "new-probe-encoding": 16,  # The one that newer compilers use.
        "reloading": 16,  # A sample is rebased by the mapping of its time, not by the last one.
        "virtual-addresses": 16,  # Counters and listings hold addresses, not offsets.
        "aarch64": 19,
        "density-cutoff": 19,  # --profile-density-threshold and --profile-density-cutoff-hot.
        "dwarf5-packages": 19,  # A .dwp file of DWARF 5.
        "kernel": 19,
        "mmap-version-1": 19,  # PERF_RECORD_MMAP, besides PERF_RECORD_MMAP2.
        "name-filter": 19,  # Global initializers get no profile.
        "preinliner": 19,  # The pre-inliner's present thresholds and flags.
        "probe-discriminators": 19,
        "counter-depth": 22,  # --csprof-max-unsymbolized-context-depth.
        "symbol-functions": 22,  # --load-function-from-symbol.
    },
    ToolKind.PERF2BOLT: {
        "delta-bat": 19,  # The present layout of the address translation note.
        "kernel": 19,
        "no-return-edges": 19,  # A return is not a record of fdata.
        "statistics": 19,  # The line about functions with a non-empty profile.
        "any-graph": 22,  # Fall-throughs in functions that BOLT cannot rewrite.
        "one-branch-samples": 22,  # --spe and --impute-trace-fall-through.
        "trace-records": 22,  # T, R, r, S and E in pre-aggregated input.
    },
}


def reference_features(kind: ToolKind) -> set[str]:
    return {REFERENCE, PERF, *CAPABILITIES[kind]}


def features(tool: Tool) -> set[str]:
    if tool.is_reference:
        return reference_features(tool.kind)
    able = {name for name, first in CAPABILITIES[tool.kind].items() if first <= _major(tool)}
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
