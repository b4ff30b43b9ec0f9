"""From samples to range and branch counters, in one pass."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from functools import cache, lru_cache
from itertools import pairwise

from profref.diagnostics import Diagnostics, Drop
from profref.image.binary import Image
from profref.model.counters import EXTERNAL, Branch, CounterProfile, Counters, Range
from profref.model.trace import Sample
from profref.profgen import contexts, ranges, samples
from profref.profgen.options import Options
from profref.profgen.unwinder import State, Unwinder

_CACHED_STACKS = 1 << 16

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
    """Counts without contexts. A range needs only two adjacent records, and few pairs differ."""

    newest: Counter[Branch] = field(default_factory=Counter)
    pairs: Counter[tuple[Branch, Branch]] = field(default_factory=Counter)
    """Each record, and the one before it in time."""

    def add(self, branches: list[Branch], weight: int) -> None:
        self.newest[branches[0]] += weight
        if weight == 1:
            self.pairs.update(pairwise(branches))
        else:
            for pair in pairwise(branches):
                self.pairs[pair] += weight

    def all_ranges(self) -> dict[Range, int]:
        """From each branch's target to the next branch's source, possible or not."""
        spans: defaultdict[Range, int] = defaultdict(int)
        for ((source, _), (_, target)), count in self.pairs.items():
            spans[target, source] += count
        return spans

    def counters(self, image: Image) -> Counters:
        counters = Counters()
        for span, count in self.all_ranges().items():
            if ranges.can_fall_through(*span, image):
                counters.ranges[span] = count
        older = ((branch, count) for (_, branch), count in self.pairs.items())
        for (source, target), count in (*self.newest.items(), *older):
            if target != EXTERNAL:
                counters.branches[source, target] += count
        return counters


class SampleCounter:
    """Counts each sample as used or dropped, and the branches of those that are used."""

    def __init__(self, image: Image, options: Options, diagnostics: Diagnostics) -> None:
        self.image = image
        self.options = options
        self.diagnostics = diagnostics
        self.with_stacks: bool | None = None
        """The first sample that has branches decides for the whole trace."""
        self.flat = FlatCounter()
        self._unwinder = Unwinder(image)
        self._invalid_returns: set[int] = set()
        self.rebaser = cache(lambda bias: samples.BranchRebaser(bias, image))
        self._untrusted = cache(lambda leaf: samples.in_prologue_or_epilogue(leaf, image))
        self._address = lru_cache(_CACHED_STACKS)(lambda a, b: samples.elf_address(a, b, image))
        self._start = lru_cache(_CACHED_STACKS)(self._walk)

    def add(self, sample: Sample, bias: int) -> Drop | None:
        """Count one sample. If it is dropped, say why."""
        drop = self._count(sample, bias)
        if drop:
            self.diagnostics.account.dropped[drop] += sample.weight
        else:
            self.diagnostics.account.used += sample.weight
        return drop

    def finish(self) -> CounterProfile:
        image, options, diagnostics = self.image, self.options, self.diagnostics
        unwound = self.with_stacks and not options.ignore_stack_samples
        self._report_invalid_returns()
        spans = self._unwinder.all_ranges() if unwound else self.flat.all_ranges()
        ranges.report_odd_ranges(spans, image, diagnostics, options.show_detailed_warning)
        if not unwound:
            return CounterProfile({(): self.flat.counters(image)})
        self._report_unwinding()
        if image.probes:
            return contexts.by_call_sites(self._unwinder.counters(), options)
        return contexts.by_source_frames(self._unwinder.counters(), image, options, diagnostics)

    def _count(self, sample: Sample, bias: int) -> Drop | None:
        if not sample.branches:
            return Drop.NO_BRANCHES
        if self.with_stacks is None:
            self.with_stacks = bool(sample.stack)
        start = self._read_stack(sample, bias) if self.with_stacks else None
        if isinstance(start, Drop):
            return start
        branches = self.rebaser(bias).rebase(sample.branches)
        if not branches:
            return Drop.OUTSIDE_BINARY
        if start is None or self.options.ignore_stack_samples:
            self.flat.add(branches, sample.weight)
        else:
            # The interrupt comes some way after the newest branch, so the sampled address
            # itself is not used: unwinding starts at that branch's target.
            self._unwinder.unwind(start, branches, sample.weight)
        return None

    def _read_stack(self, sample: Sample, bias: int) -> State | Drop:
        if not sample.stack:
            return Drop.NO_STACK
        leaf = self._address(sample.stack[0], bias)
        state, invalid = self._start(leaf == EXTERNAL, sample.stack[1:], bias)
        tallies = self.diagnostics.account.tallies
        tallies["stack-samples"] += sample.weight
        if leaf == EXTERNAL:
            tallies["external-leaf"] += sample.weight
        if invalid is not None:
            tallies["invalid-return-address"] += sample.weight
            self._invalid_returns.add(invalid)
        return Drop.PROLOGUE_OR_EPILOGUE if self._untrusted(leaf) else state

    def _walk(
        self, external_leaf: bool, return_addresses: tuple[int, ...], bias: int
    ) -> tuple[State, int | None]:
        addresses = [self._address(address, bias) for address in return_addresses]
        callers = samples.walk_stack(external_leaf, addresses, self.image)
        return self._unwinder.start(callers.sites), callers.invalid_return_address

    def _report_unwinding(self) -> None:
        tallies = self.diagnostics.account.tallies
        tallies.update(self._unwinder.surprises())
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
