"""Relative pointers to code that are in no jump table. perf2bolt 22 refuses a binary with one."""

from profref.bolt.program.flow import Analysis
from profref.diagnostics import Diagnostics

MOST_SEARCHED = 64
"""With more pointers than this, the search for a warning would decode much unsampled code."""


def stray_relocations(analysis: Analysis) -> list[int]:
    """Their places in data. This looks at the whole binary, whatever was sampled."""
    unclaimed = set(analysis.program.relocations.distances)
    if not unclaimed:
        return []
    for function in analysis.program.referrers(range(min(unclaimed), max(unclaimed) + 1)):
        for table in analysis.jumps(function).tables:
            size = table.entry_size * len(analysis.table_entries(function, table))
            unclaimed.difference_update(range(table.address, table.address + size, 4))
    return sorted(unclaimed)


def warn_of_strays(analysis: Analysis, diagnostics: Diagnostics) -> None:
    if not analysis.strict or len(analysis.program.relocations.distances) > MOST_SEARCHED:
        return
    if places := stray_relocations(analysis):
        diagnostics.warn(
            "stray-relocation",
            f"the relative pointer to code at {places[0]:#x} is in no jump table; "
            "perf2bolt 22 refuses this binary unless it is given --strict=0",
        )
