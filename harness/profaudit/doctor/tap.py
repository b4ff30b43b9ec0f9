"""Watch a trace's events on their way into the reference, and see what becomes of each sample.

The reference pulls one event at a time. When it asks for the next, its account shows what it did
with the last. So `doctor` has no rule of its own for which samples are used.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

from profaudit.doctor.whereabouts import Spot, Whereabouts
from profaudit.explain.effect import History
from profref.addrspace import Placer, mappings
from profref.addrspace.placement import code_addresses
from profref.diagnostics import Account, Drop, InputError
from profref.model.trace import BranchRecord, Event, Mmap, Sample

USED = "used"
OTHER_BUILD = "other-build"
INCONSISTENT_MMAP = "inconsistent-mmap"

MOST_SPECIMENS = 16384


class Specimen(NamedTuple):
    """A sample that is kept for a closer look."""

    sample: Sample
    bias: int | None
    """None if the reference does not take it for the binary's."""
    path: str | None


class Refusal(NamedTuple):
    """A mapping at which the reference might stop. Its samples are set aside instead."""

    mapping: Mmap
    reason: str
    text: str = ""


class Tap:
    """`placer` is a twin of the reference's. With `hide_others`, the reference gets no mmap record
    of any other file, so that it holds back no sample."""

    def __init__(
        self, events: Iterable[Event], account: Account, placer: Placer, *, hide_others: bool
    ) -> None:
        self._events, self._account, self._hide_others = events, account, hide_others
        self.placer = placer
        self.whereabouts = Whereabouts()
        self.history = History()
        self.fates: defaultdict[Spot, Counter[str]] = defaultdict(Counter)
        self.held_back: Counter[Spot] = Counter()
        self.refusals: list[Refusal] = []
        self.read = self.with_branches = 0
        self.repeats: Counter[tuple[BranchRecord, int]] = Counter()
        """Newest records that equal the one before, with their bias."""
        self.specimens: list[Specimen] = []
        """Evenly spaced over the whole trace."""
        self.finished = False
        self._dropped: Counter[Drop] = Counter()
        self._number, self._spacing = 0, 1

    def __iter__(self) -> Iterator[Event]:
        for event in self._events:
            self.history.add(event)
            yield from self._sample(event) if isinstance(event, Sample) else self._record(event)
        self.finished = True

    def _record(self, event: Event) -> Iterator[Event]:
        self.whereabouts.apply(event)
        if isinstance(event, Mmap) and event.executable:
            if self._is_other_build(event):
                self.refusals.append(Refusal(event, OTHER_BUILD))
                event = replace(event, path="/another build")
            if self._hide_others:
                return
        try:
            self.placer.apply(event)
        except InputError as error:
            assert isinstance(event, Mmap)
            self.refusals.append(Refusal(event, INCONSISTENT_MMAP, error.message))
            return
        yield event
        if self.held_back and self.placer.mapped:
            for spot, weight in self.held_back.items():
                self.fates[spot][Drop.OTHER_PROCESS] += weight
            self.held_back.clear()
            self._dropped = self._account.dropped.copy()

    def _is_other_build(self, mapping: Mmap) -> bool:
        layout = self.placer.layout
        is_kernel = self.placer.kernel and mapping.path.startswith(mappings.KERNEL_NAME)
        named = is_kernel or mappings.file_name(mapping) in layout.names
        return named and mappings.build_ids_agree(mapping, layout) is False

    def _sample(self, sample: Sample) -> Iterator[Event]:
        spot, account = self.whereabouts.of(sample), self._account
        reason = self._refused(sample) if self.refusals else None
        self._examine(sample, spot, placeable=not reason)
        if reason:
            self.fates[spot][reason] += sample.weight
            return
        before = account.used
        yield sample
        rest = sample.weight - (account.used - before)
        if rest < sample.weight:
            self.fates[spot][USED] += sample.weight - rest
        if rest:
            drops = account.dropped - self._dropped
            self._dropped += drops
            self.fates[spot].update(drops)
            if not drops:
                self.held_back[spot] += rest

    def _refused(self, sample: Sample) -> str | None:
        """Where the right build is mapped too, the reference tells the two apart by itself."""
        for mapping, reason, _ in self.refusals:
            applies = sample.pid in (None, mapping.pid) or mapping.pid < 0
            inside = (0 <= a - mapping.start < mapping.size for a in code_addresses(sample))
            if applies and not (reason == OTHER_BUILD and self.placer.mapped) and any(inside):
                return reason
        return None

    def _examine(self, sample: Sample, spot: Spot, *, placeable: bool) -> None:
        branches = sample.branches
        self.read += sample.weight
        self.with_branches += sample.weight * bool(branches)
        repeats = len(branches) > 1 and branches[0][:2] == branches[1][:2]
        self._number += 1
        is_kept = self._number % self._spacing == 0
        if not (repeats or is_kept):
            return
        found = self.placer.locate(sample) if placeable else Drop.OUTSIDE_BINARY
        bias = None if isinstance(found, Drop) else found
        if repeats and bias is not None:
            self.repeats[branches[0], bias] += sample.weight
        if is_kept:
            self.specimens.append(Specimen(sample, bias, spot.path))
            if len(self.specimens) == MOST_SPECIMENS:
                del self.specimens[::2]
                self._spacing *= 2
