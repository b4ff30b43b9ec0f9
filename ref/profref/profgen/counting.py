"""From samples to range and branch counters, in one pass."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise, repeat

from profref.diagnostics import Diagnostics, Drop
from profref.image.binary import Image
from profref.model.counters import EXTERNAL, Branch, CallSites, CounterProfile, Counters, Range
from profref.model.trace import BranchRecord, Sample
from profref.profgen import contexts, ranges, samples
from profref.profgen.options import Options
from profref.profgen.source import Source
from profref.profgen.unwinder import Unwinder

_UNWINDING_WARNINGS = (
    ("external-leaf", "stack-samples", "of samples have leaf external frame in call stack."),
    ("paired-external", "unwound-branches", "of branches containing paired external address."),
    (
        "unpaired-external",
        "unwound-branches",
        "of branches leave or enter the binary without a partner, as an interrupt does.",
    ),
    (
        "call-not-on-stack",
        "unwound-branches",
        "of branches are calls that the sampled stack does not show.",
    ),
)


@dataclass
class FlatCounter:
    """Counts without contexts. A range needs only two adjacent records."""

    newest: Counter[Branch] = field(default_factory=Counter)
    pairs: Counter[tuple[Branch, Branch]] = field(default_factory=Counter)
    """Each record, and the one before it in time."""

    def add(self, branches: list[Branch], weight: int) -> None:
        self.newest[branches[0]] += weight
        for pair in pairwise(branches):
            self.pairs[pair] += weight

    def all_ranges(self) -> dict[Range, int]:
        """From each branch's target to the next branch's source, possible or not."""
        spans: defaultdict[Range, int] = defaultdict(int)
        for ((source, _), (_, target)), count in self.pairs.items():
            spans[target, source] += count
        return spans

    def all_branches(self) -> dict[Branch, int]:
        branches = defaultdict(int, self.newest)
        for (_, older), count in self.pairs.items():
            branches[older] += count
        return branches


class SampleCounter:
    """Counts each sample as used or dropped, and the branches of those that are used."""

    def __init__(self, image: Image, options: Options, diagnostics: Diagnostics) -> None:
        self.image = image
        self.options = options
        self.diagnostics = diagnostics
        self.with_stacks: bool | None = None
        """The first sample that has branches decides for the whole trace."""
        self.flat = FlatCounter()
        self.unwinder = Unwinder(image)
        self.source_contexts = contexts.SourceContexts(Source(image), options)
        self._invalid_returns: set[int] = set()

    def add(self, sample: Sample, bias: int) -> Drop | None:
        """Count one sample. If it is dropped, say why."""
        drop = self._count(sample, bias)
        if drop:
            self.diagnostics.account.dropped[drop] += sample.weight
        else:
            self.diagnostics.account.used += sample.weight
        return drop

    def finish(self, *, trace_has_stacks: bool = False) -> CounterProfile:
        """The trace decides the kind of the counters if none of its samples was placed."""
        if self.with_stacks is None:
            self.with_stacks = trace_has_stacks
        counters = self._counters()
        account = self.diagnostics.account
        if not account.used:
            reasons = ", ".join(f"{count} {drop}" for drop, count in account.dropped.most_common())
            self.diagnostics.warn(
                "no-samples",
                f"No samples in perf script! Of {account.read} read, none can be used"
                + (f": {reasons}." if reasons else "."),
            )
        return counters

    def _counters(self) -> CounterProfile:
        image, options, diagnostics = self.image, self.options, self.diagnostics
        detailed = options.show_detailed_warning
        self._report_invalid_returns()
        if not self.with_stacks or options.ignore_stack_samples:
            return CounterProfile({(): self._flat_counters()})
        unwound = self.unwinder.finish()
        ranges.report_odd_ranges(unwound.all_ranges, image, diagnostics, detailed)
        self._report_unwinding(unwound.surprises)
        if image.probes:
            return contexts.by_call_sites(unwound.counters, options)
        return self.source_contexts.by_frames(unwound.counters, diagnostics)

    def _flat_counters(self) -> Counters:
        counters, detailed = Counters(), self.options.show_detailed_warning
        spans, image = self.flat.all_ranges(), self.image
        ranges.report_odd_ranges(spans, image, self.diagnostics, detailed)
        for span, count in spans.items():
            if ranges.can_fall_through(*span, image):
                counters.ranges[span] = count
        for branch, count in self.flat.all_branches().items():
            if branch[1] != EXTERNAL:
                counters.branches[branch] = count
        return counters

    def branches_of(self, records: Sequence[BranchRecord], bias: int) -> list[Branch]:
        """Newest first, without those outside the binary."""
        found = (samples.elf_branch(record, bias, self.image) for record in records)
        return [branch for branch in found if branch]

    def address_of(self, address: int, bias: int) -> int:
        return samples.elf_address(address, bias, self.image)

    def callers_of(
        self, external_leaf: bool, return_addresses: tuple[int, ...], bias: int
    ) -> samples.Callers:
        addresses = map(self.address_of, return_addresses, repeat(bias))
        return samples.walk_stack(external_leaf, addresses, self.call_before)

    def call_before(self, return_address: int) -> int | None:
        return samples.call_before(return_address, self.image)

    def distrusts(self, leaf: int) -> bool:
        return samples.in_prologue_or_epilogue(leaf, self.image)

    def _count(self, sample: Sample, bias: int) -> Drop | None:
        if not sample.branches:
            return Drop.NO_BRANCHES
        if self.with_stacks is None:
            self.with_stacks = bool(sample.stack)
        callers = self._read_stack(sample, bias) if self.with_stacks else None
        if isinstance(callers, Drop):
            return callers
        branches = self.branches_of(sample.branches, bias)
        if not branches:
            return Drop.OUTSIDE_BINARY
        if callers is None or self.options.ignore_stack_samples:
            self.flat.add(branches, sample.weight)
        else:
            # The interrupt comes some way after the newest branch, so the sampled address
            # itself is not used: unwinding starts at that branch's target.
            self.unwinder.unwind(callers, branches, sample.weight)
        return None

    def _read_stack(self, sample: Sample, bias: int) -> CallSites | Drop:
        if not sample.stack:
            return Drop.NO_STACK
        leaf = self.address_of(sample.stack[0], bias)
        callers, invalid = self.callers_of(leaf == EXTERNAL, sample.stack[1:], bias)
        tallies = self.diagnostics.account.tallies
        tallies["stack-samples"] += sample.weight
        if leaf == EXTERNAL:
            tallies["external-leaf"] += sample.weight
        if invalid is not None:
            tallies["invalid-return-address"] += sample.weight
            self._invalid_returns.add(invalid)
        return Drop.PROLOGUE_OR_EPILOGUE if self.distrusts(leaf) else callers

    def _report_unwinding(self, surprises: Counter[str]) -> None:
        tallies = self.diagnostics.account.tallies
        tallies.update(surprises)
        for code, whole, text in _UNWINDING_WARNINGS:
            self.diagnostics.warn_share(code, tallies[code], tallies[whole], text)

    def _report_invalid_returns(self) -> None:
        code, cause = "invalid-return-address", "likely caused by frame pointer omission"
        if self.options.show_detailed_warning:
            for address in sorted(self._invalid_returns):
                self.diagnostics.warn(
                    code,
                    "Truncated stack sample due to invalid return address "
                    f"at {address:#x}, {cause}",
                )
        tallies = self.diagnostics.account.tallies
        self.diagnostics.warn_share(
            code,
            tallies[code],
            tallies["stack-samples"],
            f"of truncated stack samples due to invalid return address, {cause}.",
        )
