"""Count a recording by address. Nothing here looks at the binary's code."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from operator import itemgetter
from typing import TypeVar

from profref.diagnostics import Diagnostics, Drop
from profref.model.fdata import OUTSIDE, Aggregate, Run, Taken
from profref.model.layout import Layout
from profref.model.trace import BranchRecord, Sample

INTERRUPT_SPACE = 0xFFFF_8000_0000_0000
"""A branch with an end at or above this address is taken to be an interrupt's."""

SKYLAKE_DEPTH = 32
_LOAD_EVENT = "mem-loads"
_SOURCE, _TARGET = itemgetter(0), itemgetter(1)
_Key = TypeVar("_Key")


@dataclass(frozen=True, slots=True)
class Counted:
    aggregate: Aggregate
    repeats: Counter[Run] = field(default_factory=Counter)
    """Samples whose two newest records are equal, by the run that this implies between them."""


@dataclass(slots=True)
class _Epoch:
    """Raw counts at one bias."""

    newest: Counter[BranchRecord] = field(default_factory=Counter)
    pairs: Counter[tuple[BranchRecord, int]] = field(default_factory=Counter)
    """A record, and the source of the next newer one."""
    repeats: Counter[BranchRecord] = field(default_factory=Counter)
    loads: Counter[tuple[int, int]] = field(default_factory=Counter)


class _Extent:
    """The ELF addresses from the binary's first segment to its last."""

    def __init__(self, layout: Layout) -> None:
        self._start = min(segment.address for segment in layout.segments)
        self._size = max(s.address + s.memory_size for s in layout.segments) - self._start

    def holds(self, address: int, bias: int) -> bool:
        return (address - bias - self._start) % 2**64 < self._size

    def rebased(self, address: int, bias: int) -> int:
        return (address - bias) % 2**64 if self.holds(address, bias) else OUTSIDE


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
    epochs: defaultdict[int, _Epoch] = defaultdict(_Epoch)
    extent, account = _Extent(layout), diagnostics.account
    on_skylake = False
    for sample, bias in placed:
        epoch, branches = epochs[bias], sample.branches
        is_load = _count_load(sample, bias, epoch, extent)
        if not keep_interrupts:
            branches = _without_interrupts(branches, bias, extent)
        if len(branches) > 1 and branches[0][:2] == branches[1][:2]:
            epoch.repeats[branches[0]] += sample.weight
        if distrust_skylake and not on_skylake and len(branches) == SKYLAKE_DEPTH:
            on_skylake = True
            diagnostics.warn("skylake", "using Intel Skylake bug workaround")
        if on_skylake:
            branches = branches[2:]
        if branches:
            epoch.newest[branches[0]] += sample.weight
            _add(
                epoch.pairs, zip(branches[1:], map(_SOURCE, branches), strict=False), sample.weight
            )
        if is_load or any(extent.holds(end, bias) for branch in branches for end in branch[:2]):
            account.used += sample.weight
        else:
            account.dropped[Drop.OUTSIDE_BINARY if branches else Drop.NO_BRANCHES] += sample.weight
    return _rebased(epochs, extent, keep_outside_sources)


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


def _count_load(sample: Sample, bias: int, epoch: _Epoch, extent: _Extent) -> bool:
    if sample.data_address is None or _LOAD_EVENT not in sample.event:
        return False
    address = _sampled_address(sample)
    if not address or not extent.holds(address, bias):
        return False
    epoch.loads[address, sample.data_address] += sample.weight
    return True


def _without_interrupts(
    branches: Sequence[BranchRecord], bias: int, extent: _Extent
) -> tuple[BranchRecord, ...]:
    """An interrupt resumes where it struck, so the records on both sides of it are neighbours."""
    highest = max(max(map(_SOURCE, branches), default=0), max(map(_TARGET, branches), default=0))
    if highest < INTERRUPT_SPACE:
        return tuple(branches)
    return tuple(
        branch
        for branch in branches
        if all(end < INTERRUPT_SPACE or extent.holds(end, bias) for end in branch[:2])
    )


def _add(counter: Counter[_Key], keys: Iterator[_Key], weight: int) -> None:
    if weight == 1:
        counter.update(keys)
    else:
        for key in keys:
            counter[key] += weight


def _rebased(epochs: dict[int, _Epoch], extent: _Extent, keep_outside_sources: bool) -> Counted:
    runs: dict[Run, Taken] = {}
    repeats: Counter[Run] = Counter()
    loads: Counter[tuple[int, int]] = Counter()
    for bias, epoch in epochs.items():

        def run_of(branch: BranchRecord, end: int | None, bias: int = bias) -> Run:
            source, start = extent.rebased(branch.source, bias), extent.rebased(branch.target, bias)
            if keep_outside_sources and source == OUTSIDE and not extent.holds(branch.source, 0):
                source = branch.source
            return Run(source, start, None if end is None else extent.rebased(end, bias))

        counts = [(run_of(branch, None), branch, n) for branch, n in epoch.newest.items()]
        counts += [(run_of(branch, end), branch, n) for (branch, end), n in epoch.pairs.items()]
        for run, branch, count in counts:
            runs[run] = runs.get(run, Taken()).plus(Taken(count, count * branch.mispredicted))
        for branch, count in epoch.repeats.items():
            repeats[run_of(branch, branch.source)] += count
        for (address, data), count in epoch.loads.items():
            # Heap and stack addresses stay as they were recorded.
            loads[extent.rebased(address, bias), extent.rebased(data, bias) or data] += count
    return Counted(Aggregate(runs, loads=dict(loads)), repeats)
