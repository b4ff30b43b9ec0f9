"""The fast path for a long perf.data file: each core counts a share of its samples.

It holds no rule of its own. Every core reads all the other records and runs the plain code, so it
places a sample as one reader would. If anything is amiss, the plain path starts over and says what.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

from profref.bolt.counting import Counted
from profref.diagnostics import Diagnostics, ProfrefError
from profref.formats.damage import Damage
from profref.formats.detect import FileKind, kind_of
from profref.formats.source import is_stream, open_source
from profref.formats.trace import Trace
from profref.model.fdata import Aggregate, Run, Taken
from profref.parallel import forked_map, usable_cores

SMALLEST_FILE = 1 << 22
MOST_SHARES = 4
"""More would add memory and save little, since each walks the whole file."""

Count = Callable[[Trace, Diagnostics], Counted]
"""What it makes of a sample must not depend on the other samples."""


def count_in_shares(path: Path, count: Count, diagnostics: Diagnostics) -> Counted | None:
    """What `count` makes of the whole file. With None, nothing has been used up or reported."""
    ways = min(usable_cores(), MOST_SHARES)
    if ways == 1 or not _is_long_perfdata(path):
        return None
    shares = []
    with closing(forked_map(partial(_count_share, path, count, ways), range(ways))) as results:
        for share in results:
            if share is None:
                return None
            shares.append(share)
    reports = [report for _, report in shares]
    if not any(report.account.used for report in reports):
        return None
    if any(report.warnings != reports[0].warnings for report in reports):
        return None
    _report(reports, diagnostics)
    return _sum([counted for counted, _ in shares])


def _is_long_perfdata(path: Path) -> bool:
    with suppress(OSError, ProfrefError):
        if not is_stream(path) and path.stat().st_size >= SMALLEST_FILE:
            with open_source(path) as source:
                return source.file is not None and kind_of(source.head) is FileKind.PERF_DATA
    return False


def _count_share(
    path: Path, count: Count, ways: int, turn: int
) -> tuple[Counted, Diagnostics] | None:
    from profref.formats.perfdata import read_perfdata

    report = Diagnostics()
    turns = [way == turn for way in range(ways)]
    with suppress(ProfrefError), open_source(path) as source:
        events = read_perfdata(source, report, Damage(report, salvage=False), turns)
        return count(Trace(events, report, path, FileKind.PERF_DATA), report), report
    return None


def _report(reports: Sequence[Diagnostics], diagnostics: Diagnostics) -> None:
    """Tallies and warnings are about what every share saw."""
    account = diagnostics.account
    account.tallies.update(reports[0].account.tallies)
    for notice in reports[0].warnings:
        diagnostics.warn(notice.code, notice.text)
    for report in reports:
        account.read += report.account.read
        account.used += report.account.used
        account.dropped.update(report.account.dropped)


def _sum(shares: Sequence[Counted]) -> Counted:
    runs: dict[Run, Taken] = {}
    loads: Counter[tuple[int, int]] = Counter()
    repeats: Counter[Run] = Counter()
    for share in shares:
        for run, taken in share.aggregate.runs.items():
            runs[run] = runs[run].plus(taken) if run in runs else taken
        loads.update(share.aggregate.loads)
        repeats.update(share.repeats)
    return Counted(Aggregate(runs, loads=dict(loads)), repeats)
