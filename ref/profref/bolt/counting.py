"""Count a recording by address. Nothing here looks at the binary's code."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from profref.diagnostics import Diagnostics, Drop
from profref.model.fdata import OUTSIDE, Aggregate, Arrival, Run, Taken, add_taken
from profref.model.layout import Layout
from profref.model.trace import RETURN, BranchRecord, Sample

INTERRUPT_SPACE = 0xFFFF_8000_0000_0000
"""A branch with an end at or above this address is taken to be an interrupt's."""

SKYLAKE_DEPTH = 32
_LOAD_EVENT = "mem-loads"


@dataclass(frozen=True, slots=True)
class Counted:
    aggregate: Aggregate
    repeats: Counter[Run] = field(default_factory=Counter)
    """Samples whose two newest records are equal, by the run that this implies between them."""


class Span:
    """The ELF addresses from the binary's first segment to its last."""

    def __init__(self, layout: Layout) -> None:
        self.start = min(segment.address for segment in layout.segments)
        self.size = max(s.address + s.memory_size for s in layout.segments) - self.start

    def holds(self, address: int, bias: int) -> bool:
        return (address - bias - self.start) % 2**64 < self.size

    def rebased(self, address: int, bias: int) -> int:
        return (address - bias) % 2**64 if self.holds(address, bias) else OUTSIDE


class Branch(NamedTuple):
    """A record, at ELF addresses."""

    source: int | None
    """None if it is skipped, so that the run before it has no end."""
    target: int
    origin: int | Arrival
    """The source; or, to tell places in libraries apart, its run-time address."""
    mispredicted: bool
    touches_binary: bool


class BranchCounter:
    """Counts each branch with the run that follows it, and each memory load.

    `keep_outside_sources` tells apart the branches that come from different places in libraries.
    With `skip_zero_sources`, a record from address 0 is no branch, and only starts a run.
    """

    def __init__(
        self,
        layout: Layout,
        diagnostics: Diagnostics,
        *,
        keep_interrupts: bool = False,
        distrust_skylake: bool = False,
        keep_outside_sources: bool = False,
        skip_zero_sources: bool = False,
        heed_types: bool = False,
    ) -> None:
        self.span = Span(layout)
        self.diagnostics = diagnostics
        self.keep_interrupts = keep_interrupts
        self.keep_outside_sources = keep_outside_sources
        self.skip_zero_sources = skip_zero_sources
        self.heed_types = heed_types
        self.awaits_skylake = distrust_skylake
        self.skipped = 0
        """How many of each sample's newest records are not trusted."""
        self.pairs: Counter[tuple[Branch | None, Branch]] = Counter()
        """Each record, after the next newer one of its sample if there is one."""
        self.newest_pairs: Counter[tuple[Branch, Branch]] = Counter()
        self.runs: dict[Run, Taken] = {}
        self._returns: set[int] = set()
        self._loads: Counter[tuple[int, int]] = Counter()

    def add(self, sample: Sample, bias: int) -> None:
        account, weight = self.diagnostics.account, sample.weight
        if load := _load(sample, bias, self.span):
            self._loads[load] += weight
        branches = self.branches_of(sample.branches, bias)
        if len(branches) > 1:
            self.newest_pairs[branches[0], branches[1]] += weight
        if self.awaits_skylake and len(branches) == SKYLAKE_DEPTH:
            self.awaits_skylake, self.skipped = False, 2
            self.diagnostics.warn("skylake", "using Intel Skylake bug workaround")
        branches = branches[self.skipped :]
        for pair in zip([None, *branches], branches, strict=False):
            self.pairs[pair] += weight
        if load or any(branch.touches_binary for branch in branches):
            account.used += weight
        else:
            account.dropped[Drop.OUTSIDE_BINARY if branches else Drop.NO_BRANCHES] += weight

    def finish(self) -> Counted:
        for (newer, branch), count in self.pairs.items():
            # A branch's run ends at the source of the next newer record, if the sample has one.
            run = Run(branch.origin, branch.target, newer.source if newer else None)
            add_taken(self.runs, run, Taken(count, count * branch.mispredicted))
        self.pairs.clear()
        aggregate = Aggregate(self.runs, frozenset(self._returns), loads=dict(self._loads))
        return Counted(aggregate, _repeated_runs(self.newest_pairs))

    def branches_of(self, records: Sequence[BranchRecord], bias: int) -> list[Branch]:
        """An interrupt resumes where it struck, so the records around it are neighbours."""
        return [branch for record in records if (branch := self.branch_of(record, bias))]

    def branch_of(self, record: BranchRecord, bias: int) -> Branch | None:
        """None for an interrupt's."""
        span, source, target = self.span, record.source, record.target
        from_inside, to_inside = span.holds(source, bias), span.holds(target, bias)
        if not self.keep_interrupts and (
            (source >= INTERRUPT_SPACE and not from_inside)
            or (target >= INTERRUPT_SPACE and not to_inside)
        ):
            return None
        origin = rebased = span.rebased(source, bias)
        if self.keep_outside_sources and rebased == OUTSIDE and not span.holds(source, 0):
            origin = source
        touches, target = from_inside or to_inside, span.rebased(target, bias)
        if self.skip_zero_sources and source in (0, bias % 2**64):
            return Branch(None, target, Arrival.FROM_INSIDE, record.mispredicted, touches)
        if self.heed_types and record.type == RETURN:
            if origin == OUTSIDE:
                return Branch(rebased, target, Arrival.BY_RETURN, record.mispredicted, touches)
            self._returns.add(origin)
        return Branch(rebased, target, origin, record.mispredicted, touches)


def count_hits(
    placed: Iterable[tuple[Sample, int]], layout: Layout, diagnostics: Diagnostics
) -> Counted:
    """Count the address at which each sample was taken."""
    span, account = Span(layout), diagnostics.account
    hits: Counter[int] = Counter()
    events = set()
    for sample, bias in placed:
        address = _sampled_address(sample)
        if address and sample.event:
            events.add(sample.event + ":")  # As `perf script` prints it.
        if address and span.holds(address, bias):
            hits[span.rebased(address, bias)] += sample.weight
            account.used += sample.weight
        else:
            account.dropped[Drop.OUTSIDE_BINARY] += sample.weight
    return Counted(Aggregate(hits=dict(hits), events=frozenset(events)))


def _sampled_address(sample: Sample) -> int | None:
    return next(iter(sample.stack), None) if sample.ip is None else sample.ip


def _load(sample: Sample, bias: int, span: Span) -> tuple[int, int] | None:
    """The instruction and the data. Heap and stack addresses stay as they were recorded."""
    data = sample.data_address
    if data is None or _LOAD_EVENT not in sample.event:
        return None
    address = _sampled_address(sample)
    if not address or not span.holds(address, bias):
        return None
    return span.rebased(address, bias), span.rebased(data, bias) or data


def _repeated_runs(pairs: Counter[tuple[Branch, Branch]]) -> Counter[Run]:
    """Of a record that has an end outside the binary, only the other end is compared."""
    runs: Counter[Run] = Counter()
    for (newest, older), count in pairs.items():
        is_same = (newest.source, newest.target) == (older.source, older.target)
        if is_same and newest.source is not None:
            runs[Run(newest.origin, newest.target, newest.source)] += count
    return runs
