"""llvm-profgen's bugs where DWARF describes one address twice: for discarded or folded code."""

from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import accumulate, pairwise, takewhile
from operator import attrgetter

from profaudit.compare.sample_profile import unhasher
from profaudit.compare.table import Kind
from profaudit.converters.profgen import ProfgenAlteration, ProfgenReference
from profaudit.ledger.effect import Effect, Study
from profaudit.results.check import Stage
from profref.image.binary import Image, LineLookup, Reading
from profref.image.dwarf.info import Module
from profref.image.dwarf.lines import RowSequence
from profref.image.dwarf.scopes import Pieces
from profref.model.counters import EXTERNAL, Counters, Range
from profref.model.layout import page_start
from profref.model.profile import Frame, Profile
from profref.profgen import discriminators
from profref.profgen.functions import callee_at, ranges_to_zero_fill, sampled_functions
from profref.profgen.lines import flat_profile
from profref.profgen.ranges import flatten
from profref.profgen.source import Source

_end = attrgetter("end")

Frames = tuple[Frame, ...]
Fit = Callable[[RowSequence, LineLookup], int]
"""How well the lines of a sequence, looked up in this way, fit what the tool wrote."""


def call_from_discarded(study: Study[ProfgenReference]) -> Effect | None:
    """The address that stands for all external code is looked up in DWARF like any other."""
    image, counters = study.reference.image, study.reference.counters
    if image.probes or counters is None:
        return None
    branches = (branch for each in counters.contexts.values() for branch in each.branches)
    callees = (callee_at(target, image) for source, target in branches if source == EXTERNAL)
    callee = next(filter(None, callees), None)
    frames = _Symbolizer(looks_up_external=True)(image)(EXTERNAL) if callee else ()
    if not frames:
        return None
    return Effect(
        f"{callee} is called from outside, and {frames[0].function} was discarded",
        ProfgenAlteration(symbolizer=_changing(lambda s: replace(s, looks_up_external=True))),
    )


def zeros_inverted(study: Study[ProfgenReference]) -> Effect | None:
    """Zeros stop where a range ends, if as many functions have ended as begun. But all the copies
    at address 0 begin only once."""
    reference = study.reference
    image, counters = reference.image, reference.counters
    if image.probes or not counters or counters.context_sensitive or not counters.contexts:
        return None
    if page_start(study.layout.code_segments[0].address):
        return None

    def filled(flat: Counters) -> list[Range]:
        right = ranges_to_zero_fill(flat, image, reference.options)
        names = {reference.function_at(first) for first, _ in right}
        copies = (
            f
            for module in image.with_discarded.modules
            for f in module.subprograms
            if f.name in names
        )
        return [*right, *((0, end - 1) for f in copies for start, end in f.ranges if not start)]

    def inverted(right: Profile, whole: ProfgenReference) -> Profile:
        assert whole.counters
        (flat,) = whole.counters.contexts.values()
        ranges = filled(flat)
        starts = {first for first, _ in ranges}
        steps = Counter(starts)
        steps.subtract({last + 1 for _, last in ranges})
        bounds = sorted({*steps, *(bound for a, b in flat.ranges for bound in (a, b + 1))})
        spans = zip(pairwise(bounds), accumulate(steps[at] for at in bounds), strict=False)
        zeros = [(start, end - 1) for (start, end), depth in spans if depth or start in starts]
        wrong = flat_profile(flat, Source(image), zeros, whole.options)
        return replace(right, functions=wrong.functions)

    (flat,) = counters.contexts.values()
    if len({last for first, last in filled(flat) if not first}) < 2:
        return None
    trigger = "several sampled functions have a discarded copy at address 0"
    return Effect(trigger, ProfgenAlteration(raw=inverted))


def lines_of_discarded(study: Study[ProfgenReference]) -> Effect | None:
    """Discarded code competes for the unit, the function and the line of a live address."""
    image = study.reference.image
    lowest = min(_sampled_starts(study), default=None)
    if lowest is None or not study.layout.relocatable:
        return None
    modules = image.with_discarded.modules_at(lowest)
    starts = (start for module in modules for start, _, _ in module.by_address.covering(lowest))
    if all(map(image.code.holds, starts)):
        return None
    return Effect(
        f"discarded code seems to cover the address {lowest:#x}",
        ProfgenAlteration(image=_changing(lambda s: replace(s, believes_discarded=True))),
    )


def lines_of_folded(study: Study[ProfgenReference]) -> Effect | None:
    """A unit's sequences are sorted by their ends, and any of those that tie may come first."""
    debug = study.reference.image.debug
    sampled = {start: debug.module_at(start) for start in sorted(_sampled_starts(study))}
    uses = cache(lambda module: Counter(sequence.start for sequence in module.sequences()))
    shared = next((at for at, module in sampled.items() if module and uses(module)[at] > 1), None)
    if shared is None or study.reference.image.probes:
        return None
    fit = _fit_to_outcome(study)
    return Effect(
        f"several functions are folded onto the address {shared:#x}",
        ProfgenAlteration(image=_changing(lambda s: replace(s, fit=fit))),
        by_chance=True,
    )


def _sampled_starts(study: Study[ProfgenReference]) -> list[int]:
    image, counters = study.reference.image, study.reference.counters
    sampled = sampled_functions(counters, image) if counters else ()
    return [start for function in sampled for start, _ in function.ranges]


def _fit_to_outcome(study: Study[ProfgenReference]) -> Fit:
    """A sequence gains for each sampled instruction whose line has a count in the tool's output."""
    reference, runs = study.reference, study.outcome.runs if study.outcome else {}
    outputs = (runs[s].output for s in (Stage.RAW, Stage.FINAL) if s in runs)
    output, image = next(filter(None, outputs), None), reference.image
    if output is None or reference.counters is None:
        return lambda sequence, look_up: int(
            look_up(sequence.start) != image.frames_at(sequence.start)
        )
    table = output.table(unhasher(reference.raw) if output.has_hashed_names else str)
    written = {
        (e.innermost, e.place) for e, count in table.items() if e.kind is Kind.BODY and count
    }
    spans = Counter(span for each in reference.counters.contexts.values() for span in each.ranges)
    sampled = [i.address for span, _ in flatten(spans) for i in image.code.between(*span)]

    def is_written(frame: Frame) -> bool:
        location = discriminators.decode(
            frame.location, image.flow_sensitive, image.probe_marks
        ).location
        return (frame.function, str(location)) in written

    def fit(sequence: RowSequence, look_up: LineLookup) -> int:
        inside = sampled[bisect_left(sampled, sequence.start) : bisect_left(sampled, sequence.end)]
        return sum(is_written(frame) for address in inside for frame in look_up(address)[-1:])

    return fit


@dataclass(frozen=True, slots=True)
class _Symbolizer:
    """A line lookup with any of the three bugs."""

    looks_up_external: bool = False
    believes_discarded: bool = False
    fit: Fit | None = None
    """Breaks the ties between sequences. Without it, the first in the file wins."""

    def __call__(self, image: Image) -> LineLookup:
        credulous = _Lookup(image, self.fit, believes_discarded=True).frames_at
        ordinary: LineLookup = image.debug.frames_at
        if self.believes_discarded:
            ordinary = credulous
        elif self.fit:
            ordinary = _Lookup(image, self.fit, believes_discarded=False).frames_at
        external = credulous(EXTERNAL) if self.looks_up_external else ()
        return lambda address: external if address == EXTERNAL else ordinary(address)


def _changing(change: Callable[[_Symbolizer], _Symbolizer]) -> Callable[[Reading], Reading]:
    """The bugs add up: each changes the symbolizer that another may have put in."""

    def changed(reading: Reading) -> Reading:
        lines = reading.lines if isinstance(reading.lines, _Symbolizer) else _Symbolizer()
        return replace(reading, lines=change(lines))

    return changed


class _Lookup:
    """LLVM's way to a line: only the first sequence that ends after the address is tried."""

    def __init__(self, image: Image, fit: Fit | None, *, believes_discarded: bool) -> None:
        self._image, self._fit, self._believes_discarded = image, fit, believes_discarded
        self._all_pieces = cache(_all_pieces)
        self._by_end = cache(self._sorted_sequences)
        self._winner = cache(self._break_tie)

    def frames_at(self, address: int) -> Frames:
        image = self._image
        module = (image.with_discarded if self._believes_discarded else image.debug).module_at(
            address
        )
        if module is None:
            return ()
        index = bisect_right(self._by_end(module), address, key=_end)
        return self._frames(module, self._winner(module, index), address)

    def _sorted_sequences(self, module: Module) -> Sequence[RowSequence]:
        holds = self._image.code.holds
        kept = (s for s in module.sequences() if self._believes_discarded or holds(s.start))
        return sorted(kept, key=_end)

    def _break_tie(self, module: Module, index: int) -> RowSequence | None:
        later, fit = self._by_end(module)[index:], self._fit
        tied = list(takewhile(lambda sequence: sequence.end == later[0].end, later))
        if fit is None or len(tied) < 2:
            return next(iter(tied), None)
        return max(tied, key=lambda s: fit(s, lambda address: self._frames(module, s, address)))

    def _frames(self, module: Module, sequence: RowSequence | None, address: int) -> Frames:
        pieces = self._all_pieces(module) if self._believes_discarded else module.pieces_at(address)
        scope = pieces.at(address) if pieces else None
        if scope is None:
            return ()
        row = sequence.row_at(address) if sequence and sequence.start <= address else None
        line, discriminator, _ = row or (0, 0, 0)
        return scope.frames(line, discriminator)


def _all_pieces(module: Module) -> Pieces:
    unit = module.split_unit or module.unit
    return Pieces(function for function in module.subprograms if function.unit is unit)
