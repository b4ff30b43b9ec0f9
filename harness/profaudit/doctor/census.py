"""Watch a trace's events on their way into the reference, and see what becomes of each sample.

The reference pulls one event at a time. When it asks for the next, its account shows what it did
with the last. So `doctor` has no rule of its own for which samples are used.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace

from profaudit.converters.reference import Alteration, Events, Reference
from profaudit.doctor.code import Code
from profaudit.doctor.examination import INCONSISTENT_MMAP, OTHER_BUILD, Examination, SetAside
from profaudit.doctor.origins import Origin, Origins
from profref.addrspace.placement import code_addresses
from profref.diagnostics import Account, Diagnostics, Drop, InputError
from profref.formats.trace import Trace, open_trace
from profref.model.trace import Event, Mmap, Sample

USED = "used"

Correction = Callable[[Events], Events]
"""Makes the events what they would be without a fault that has been found."""


class Census:
    """One conversion under observation. It goes on where the reference alone would stop.

    Raises only if the binary cannot be opened, or the trace cannot be read. With `hide_files`,
    the reference gets no mmap record, so that it holds back no sample.
    """

    def __init__(
        self,
        reference: Reference,
        code: Code,
        correction: Correction = iter,
        *,
        hide_files: bool = False,
    ) -> None:
        self.origins = Origins()
        self.fates: defaultdict[Origin, Counter[str]] = defaultdict(Counter)
        self.held_back: Counter[Origin] = Counter()
        """Samples whose fate the reference decided only at the end of the trace."""
        self._reference, self._correction, self._hide_files = reference, correction, hide_files
        self._twin = reference.placer(
            Trace.of((), Diagnostics(), reference.case.trace), Diagnostics()
        )
        self._set_aside: list[SetAside] = []
        self._dropped: Counter[Drop] = Counter()
        self._finished = False

        watched, refusal = reference.altered(Alteration(reader=self._watch)), None
        try:
            watched.compute(watched.product)
        except InputError as error:
            if not self._finished or error.path != str(reference.case.trace):
                raise
            refusal = error
        self.examination = Examination(watched, code, refusal, self._set_aside)

    def _watch(self, diagnostics: Diagnostics) -> Iterator[Event]:
        reader = Diagnostics()
        for event in self._reference.as_identified(self._correction(self._read(reader))):
            if isinstance(event, Sample):
                yield from self._sample(event, diagnostics)
            else:
                yield from self._record(event, diagnostics.account)
        if damaged := reader.account.dropped[Drop.DAMAGED]:
            self.fates[Origin(None, None)][Drop.DAMAGED] += damaged
        reader.account.read = damaged  # The reference has counted the rest.
        diagnostics.add(reader)
        self._finished = True

    def _read(self, diagnostics: Diagnostics) -> Iterator[Event]:
        """A recording with records but no samples is a patient. A file with neither is no trace."""
        case, is_recording = self._reference.case, False
        try:
            for event in open_trace(
                case.trace, diagnostics, salvage=case.salvage, need_branches=False
            ):
                is_recording = True
                yield event
        except InputError as error:
            if not (is_recording and error.code == "no-samples"):
                raise

    def _record(self, event: Event, account: Account) -> Iterator[Event]:
        self.origins.apply(event)
        if isinstance(event, Mmap) and event.executable:
            if self._twin.is_other_build(event):
                self._set_aside.append(SetAside(event, OTHER_BUILD))
                event = replace(event, path="/another build")
            if self._hide_files:
                return
        try:
            self._twin.apply(event)
        except InputError as error:
            assert isinstance(event, Mmap)
            self._set_aside.append(SetAside(event, INCONSISTENT_MMAP, error.message))
            return
        yield event
        if self.held_back and self._twin.mapped:
            for origin, weight in self.held_back.items():
                self.fates[origin][Drop.OTHER_PROCESS] += weight
            self.held_back.clear()
            self._dropped = account.dropped.copy()

    def _sample(self, sample: Sample, diagnostics: Diagnostics) -> Iterator[Event]:
        origin, account = self.origins.of(sample), diagnostics.account
        if self._set_aside and (reason := self._why_set_aside(sample)):
            self.fates[origin][reason] += sample.weight
            account.read += sample.weight
            assert diagnostics.excerpt
            diagnostics.excerpt.add(sample, None)
            return
        before = account.used
        yield sample
        rest = sample.weight - (account.used - before)
        if rest < sample.weight:
            self.fates[origin][USED] += sample.weight - rest
        if rest:
            drops = account.dropped - self._dropped
            self._dropped += drops
            self.fates[origin].update(drops)
            if not drops:
                self.held_back[origin] += rest

    def _why_set_aside(self, sample: Sample) -> str | None:
        """Where the right build is mapped too, the reference tells the two apart by itself."""
        for mapping, reason, _ in self._set_aside:
            applies = sample.pid in (None, mapping.pid) or mapping.pid < 0
            inside = (0 <= a - mapping.start < mapping.size for a in code_addresses(sample))
            if applies and not (reason == OTHER_BUILD and self._twin.mapped) and any(inside):
                return reason
        return None
