"""Count a recording by address. Nothing here looks at the binary's code."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from profref.bolt.neighbours import START, Neighbours
from profref.diagnostics import Diagnostics, Drop
from profref.formats.memo import BulkMemo, Memo
from profref.model.fdata import OUTSIDE, Aggregate, Run, Taken, add_taken
from profref.model.layout import Layout
from profref.model.trace import BranchRecord, Sample

INTERRUPT_SPACE = 0xFFFF_8000_0000_0000
"""A branch with an end at or above this address is taken to be an interrupt's."""

INTERRUPT = 0
"""The number of an interrupt's record."""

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


class Branches:
    """A recording repeats the same few records, so each is interpreted once, and numbered."""

    def __init__(self, extent: _Extent, keep_interrupts: bool, keep_outside_sources: bool) -> None:
        self._extent = extent
        self._keep_interrupts = keep_interrupts
        self._keep_outside_sources = keep_outside_sources
        self.numbers: dict[_Branch, int] = {}
        self.touching_binary: set[int] = set()
        self._at_bias: Memo[int, BulkMemo[BranchRecord, int]] = Memo(
            lambda bias: BulkMemo(partial(self._number, bias)), _MOST_BIASES
        )

    def numbers_of(self, records: tuple[BranchRecord, ...], bias: int) -> tuple[int, ...]:
        return self._at_bias[bias].of(records)

    def _number(self, bias: int, record: BranchRecord) -> int:
        extent = self._extent
        source, target, mispredicted = record
        from_inside, to_inside = extent.holds(source, bias), extent.holds(target, bias)
        if not self._keep_interrupts and (
            (source >= INTERRUPT_SPACE and not from_inside)
            or (target >= INTERRUPT_SPACE and not to_inside)
        ):
            return INTERRUPT
        origin = rebased = extent.rebased(source, bias)
        if self._keep_outside_sources and rebased == OUTSIDE and not extent.holds(source, 0):
            origin = source
        touches_binary = from_inside or to_inside
        branch = _Branch(
            rebased, extent.rebased(target, bias), origin, mispredicted, touches_binary
        )
        number = self.numbers.setdefault(branch, len(self.numbers) + 1)
        if touches_binary:
            self.touching_binary.add(number)
        return number


def without_interrupts(numbers: tuple[int, ...]) -> tuple[int, ...]:
    """An interrupt resumes where it struck, so the records on both sides of it are neighbours."""
    return numbers if all(numbers) else tuple(filter(None, numbers))


class BranchCounter:
    """Counts each branch with the run that follows it, and each memory load.

    `keep_outside_sources` tells apart the branches that come from different places in libraries.
    """

    def __init__(
        self,
        layout: Layout,
        diagnostics: Diagnostics,
        *,
        keep_interrupts: bool = False,
        distrust_skylake: bool = False,
        keep_outside_sources: bool = False,
    ) -> None:
        self._extent = _Extent(layout)
        self._diagnostics = diagnostics
        self._loads: Counter[tuple[int, int]] = Counter()
        self.branches = Branches(self._extent, keep_interrupts, keep_outside_sources)
        self.neighbours = Neighbours()
        self.newest_pairs: Counter[tuple[int, ...]] = Counter()
        self.biases: set[int] = set()
        """Of the samples so far."""
        self.awaits_skylake = distrust_skylake
        self.skipped = 0
        """How many of each sample's newest records are not trusted."""

    def add(self, sample: Sample, bias: int) -> None:
        account, weight = self._diagnostics.account, sample.weight
        self.biases.add(bias)
        if load := _load(sample, bias, self._extent):
            self._loads[load] += weight
        numbers = without_interrupts(self.branches.numbers_of(sample.branches, bias))
        if len(numbers) > 1:
            self.newest_pairs[numbers[:2]] += weight
        if self.awaits_skylake and len(numbers) == SKYLAKE_DEPTH:
            self.awaits_skylake, self.skipped = False, 2
            self._diagnostics.warn("skylake", "using Intel Skylake bug workaround")
        numbers = numbers[self.skipped :]
        self.neighbours.add(numbers, weight)
        if load or not self.branches.touching_binary.isdisjoint(numbers):
            account.used += weight
        else:
            account.dropped[Drop.OUTSIDE_BINARY if numbers else Drop.NO_BRANCHES] += weight

    def finish(self) -> Counted:
        by_number = {number: branch for branch, number in self.branches.numbers.items()}
        aggregate = Aggregate(_runs(self.neighbours.counts(), by_number), loads=dict(self._loads))
        return Counted(aggregate, _repeated_runs(self.newest_pairs, by_number))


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
        add_taken(runs, run, Taken(count, count * branch.mispredicted))
    return runs


def _repeated_runs(pairs: Counter[tuple[int, ...]], branches: dict[int, _Branch]) -> Counter[Run]:
    """Of a record that has an end outside the binary, only the other end is compared."""
    runs: Counter[Run] = Counter()
    for numbers, count in pairs.items():
        newest, older = (branches[number] for number in numbers)
        if (newest.source, newest.target) == (older.source, older.target):
            runs[Run(newest.origin, newest.target, newest.source)] += count
    return runs
