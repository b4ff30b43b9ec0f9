"""Relative pointers to code that are in no jump table. perf2bolt 22 refuses a binary with one."""

from profref.bolt.program.flow import Analysis
from profref.bolt.program.functions import Function


def stray_relocations(analysis: Analysis) -> list[int]:
    """Their places in data. This looks at the whole binary, whatever was sampled."""
    program = analysis.program
    unclaimed = set(program.relocations.distances)
    users: set[Function] = set()
    if unclaimed:
        users.update(analysis.referrers.of(min(unclaimed), max(unclaimed) + 1, unclaimed))
    for function in users:
        for table in analysis.jumps(function).tables:
            size = table.entry_size * len(analysis.table_entries(function, table))
            unclaimed.difference_update(range(table.address, table.address + size, 4))
    return sorted(unclaimed)
