"""Count a recording by address. Nothing here looks at the binary's code."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import partial
from itertools import compress
from typing import NamedTuple

from profref.bolt.neighbours import START, Neighbours
from profref.diagnostics import Diagnostics, Drop
from profref.formats.memo import BulkMemo, Memo
from profref.model.fdata import OUTSIDE, Aggregate, Run, Taken
from profref.model.layout import Layout
from profref.model.trace import BranchRecord, Sample

INTERRUPT_SPACE = 0xFFFF_8000_0000_0000
"""A branch with an end at or above this address is taken to be an interrupt's."""

SKYLAKE_DEPTH = 32
_LOAD_EVENT = "mem-loads"
_MOST_BIASES = 256
"""For how many loads of the binary at a time the numbers of records are remembered."""


@dataclass(frozen=True, slots=True)
class Counted:
    aggregate: Aggregate
    repeats: Counter[Run] = field(default_factory=Counter)
    """Samples whose two newest records are equal, by the run that this implies between them."""


class _Extent:
    """The ELF addresses from the binary's first segment to its last."""

    def __init__(self, layout: Layout) -> None:
        self._start = min(segment.address for segment in layout.segments)
        self._size = max(s.address + s.memory_size for s in layout.segments) - self._start

    def holds(self, address: int, bias: int) -> bool:
        return (address - bias - self._start) % 2**64 < self._size

    def rebased(self, address: int, bias: int) -> int:
        return (address - bias) % 2**64 if self.holds(address, bias) else OUTSIDE


class _Branch(NamedTuple):
    """A record, at ELF addresses."""

    source: int
    target: int
    origin: int
    """The source; or, to tell places in libraries apart, its run-time address."""
    mispredicted: bool
    touches_binary: bool


class _Branches:
    """A recording repeats the same few records, so each is interpreted once, and numbered."""

    def __init__(self, extent: _Extent, keep_interrupts: bool, keep_outside_sources: bool) -> None:
        self._extent = extent
        self._keep_interrupts = keep_interrupts
        self._keep_outside_sources = keep_outside_sources
        self.numbers: dict[_Branch, int] = {}
        self.touching_binary: set[int] = set()
        self._any_interrupt = False
        self._at_bias: Memo[int, BulkMemo[BranchRecord, int]] = Memo(
            lambda bias: BulkMemo(partial(self._number, bias)), _MOST_BIASES
        )

    def without_interrupts(
        self, records: tuple[BranchRecord, ...], bias: int
    ) -> tuple[tuple[BranchRecord, ...], tuple[int, ...]]:
        """The other records, and their numbers.

        An interrupt resumes where it struck, so the records on both sides of it are neighbours.
        """
        numbers = self._at_bias[bias].of(records)
        if self._any_interrupt and not all(numbers):
            return tuple(compress(records, numbers)), tuple(filter(None, numbers))
        return records, numbers

    def _number(self, bias: int, record: BranchRecord) -> int:
        """0 for an interrupt's."""
        extent, ends = self._extent, record[:2]
        is_interrupt = any(end >= INTERRUPT_SPACE and not extent.holds(end, bias) for end in ends)
        if is_interrupt and not self._keep_interrupts:
            self._any_interrupt = True
            return 0
        origin = source = extent.rebased(record.source, bias)
        if self._keep_outside_sources and source == OUTSIDE and not extent.holds(record.source, 0):
            origin = record.source
        touches_binary = any(extent.holds(end, bias) for end in ends)
        target = extent.rebased(record.target, bias)
        branch = _Branch(source, target, origin, record.mispredicted, touches_binary)
        number = self.numbers.setdefault(branch, len(self.numbers) + 1)
        if touches_binary:
            self.touching_binary.add(number)
        return number


def count_branches(
    placed: Iterable[tuple[Sample, int]],
    layout: Layout,
    diagnostics: Diagnostics,
    *,
    keep_interrupts: bool = False,
    distrust_skylake: bool = False,
    keep_outside_sources: bool = False,
) -> Counted:
    """Count each branch with the run that follows it, and each memory load.

    `keep_outside_sources` tells apart the branches that come from different places in libraries.
    """
    extent, account = _Extent(layout), diagnostics.account
    branches = _Branches(extent, keep_interrupts, keep_outside_sources)
    neighbours = Neighbours()
    repeats: Counter[int] = Counter()
    loads: Counter[tuple[int, int]] = Counter()
    on_skylake = False
    for sample, bias in placed:
        if load := _load(sample, bias, extent):
            loads[load] += sample.weight
        records, numbers = branches.without_interrupts(sample.branches, bias)
        if len(records) > 1 and records[0][:2] == records[1][:2]:
            repeats[numbers[0]] += sample.weight
        if distrust_skylake and not on_skylake and len(numbers) == SKYLAKE_DEPTH:
            on_skylake = True
            diagnostics.warn("skylake", "using Intel Skylake bug workaround")
        if on_skylake:
            numbers = numbers[2:]
        neighbours.add(numbers, sample.weight)
        if load or not branches.touching_binary.isdisjoint(numbers):
            account.used += sample.weight
        else:
            account.dropped[Drop.OUTSIDE_BINARY if numbers else Drop.NO_BRANCHES] += sample.weight
    by_number = {number: branch for branch, number in branches.numbers.items()}
    runs = _runs(neighbours.counts(), by_number)
    return Counted(Aggregate(runs, loads=dict(loads)), _repeated_runs(repeats, by_number))


def count_hits(
    placed: Iterable[tuple[Sample, int]], layout: Layout, diagnostics: Diagnostics
) -> Counted:
    """Count the address at which each sample was taken."""
    extent, account = _Extent(layout), diagnostics.account
    hits: Counter[int] = Counter()
    events = set()
    for sample, bias in placed:
        address = _sampled_address(sample)
        if address and sample.event:
            events.add(sample.event + ":")  # As `perf script` prints it.
        if address and extent.holds(address, bias):
            hits[extent.rebased(address, bias)] += sample.weight
            account.used += sample.weight
        else:
            account.dropped[Drop.OUTSIDE_BINARY] += sample.weight
    return Counted(Aggregate(hits=dict(hits), events=frozenset(events)))


def _sampled_address(sample: Sample) -> int | None:
    return next(iter(sample.stack), None) if sample.ip is None else sample.ip


def _load(sample: Sample, bias: int, extent: _Extent) -> tuple[int, int] | None:
    """The instruction and the data. Heap and stack addresses stay as they were recorded."""
    data = sample.data_address
    if data is None or _LOAD_EVENT not in sample.event:
        return None
    address = _sampled_address(sample)
    if not address or not extent.holds(address, bias):
        return None
    return extent.rebased(address, bias), extent.rebased(data, bias) or data


def _runs(pairs: dict[tuple[int, int], int], branches: dict[int, _Branch]) -> dict[Run, Taken]:
    """A branch's run ends at the source of the next newer record, if the sample has one."""
    runs: dict[Run, Taken] = {}
    for (newer, older), count in sorted(pairs.items()):
        branch = branches[older]
        run = Run(branch.origin, branch.target, None if newer == START else branches[newer].source)
        runs[run] = runs.get(run, Taken()).plus(Taken(count, count * branch.mispredicted))
    return runs


def _repeated_runs(repeats: Counter[int], branches: dict[int, _Branch]) -> Counter[Run]:
    runs: Counter[Run] = Counter()
    for number, count in repeats.items():
        branch = branches[number]
        runs[Run(branch.origin, branch.target, branch.source)] += count
    return runs
