"""llvm-profgen's bugs with sound layouts of a binary, in its file and in memory."""

import signal
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import islice, pairwise, takewhile
from operator import attrgetter

from profaudit.converters.output import Output
from profaudit.converters.profgen import ProfgenAlteration, ProfgenReference
from profaudit.converters.reference import Alteration, Events
from profaudit.ledger.effect import Effect, Study, crash, refusal
from profref.addrspace import mappings
from profref.image.arch import Instruction
from profref.image.code import Code
from profref.image.probes import ProbeTable
from profref.image.probes.tree import Probe, ProbeNode
from profref.model.counters import EXTERNAL, CounterProfile
from profref.model.layout import page_start
from profref.model.trace import Comm, Event, Mmap

_address = attrgetter("address")


def small_pages_only(study: Study[ProfgenReference]) -> Effect | None:
    """A mapping must start at the 4 KiB page of a segment. A larger page starts earlier."""
    if study.reference.options.kernel:
        return None
    segments = study.layout.code_segments
    offsets = {page_start(segment.file_offset) for segment in segments}
    for mapping in study.mappings:
        if mapping.file_offset not in offsets and any(
            mappings.shows_start(mapping, segment) for segment in segments
        ):
            is_first = mapping.file_offset < min(offsets)
            return Effect(
                f"the mapping at {mapping.start:#x} starts more than 4 KiB before its segment",
                failure=refusal("File offset not found" if is_first else "Segment not loaded by"),
            )
    return None


def base_from_later_segment(study: Study[ProfgenReference]) -> Effect | None:
    """Any mapping at the first code segment's file offset is taken for a new load."""
    layout = study.layout
    first, *later = layout.code_segments
    offset = page_start(first.file_offset)
    twin = next((each for each in later if page_start(each.file_offset) == offset), None)
    if twin is None or not study.mappings:
        return None

    def reloaded(events: Events) -> Iterator[Event]:
        for event in events:
            if not isinstance(event, Mmap) or not study.is_binary(event):
                yield event
            elif event.file_offset == offset:
                size = max(s.address + s.memory_size for s in layout.code_segments) - layout.base
                # `exec` keeps the reference from seeing the rest of the earlier load in it.
                yield from (Comm(event.pid, "", by_exec=True), replace(event, size=size))

    trigger = f"the code segments at {first.address:#x} and {twin.address:#x} share a file page"
    # The mapping of a further segment does not fit the base that has moved.
    has_third = any(mapping.file_offset > offset for mapping in study.mappings)
    failure = refusal("not loaded consecutively|not loaded by consecutive") if has_third else None
    return Effect(trigger, Alteration(events=reloaded), failure=failure)


def sections_taken_as_sorted(study: Study[ProfgenReference]) -> Effect | None:
    """Instructions are listed in the order of the section table, and found by binary search."""
    sections = study.reference.image.code.sections
    late = next((b for a, b in pairwise(sections) if b.address < a.address), None)
    if late is None:
        return None
    alteration = ProfgenAlteration(
        image=lambda reading: replace(reading, code=_LostNeighbours),
        symbolizer=lambda reading: replace(reading, code=_LostRanges, probe_table=_SearchedProbes),
    )
    return Effect(f"the section table lists {late.name} after code at a higher address", alteration)


class _LostNeighbours(Code):
    def before(self, address: int) -> Instruction | None:
        index = bisect_left(self._listing, address, key=_address)
        return self._listing[index - 1] if index else None

    def after(self, address: int) -> Instruction | None:
        return next(islice(self._from(address), 1, None), None)

    def _from(self, address: int) -> Iterator[Instruction]:
        start = bisect_left(self._listing, address, key=_address)
        return map(self._listing.__getitem__, range(start, len(self._listing)))

    @cached_property
    def _listing(self) -> list[Instruction]:
        return [i for s in self.sections for i in Code.between(self, s.address, s.end - 1)]


class _LostRanges(_LostNeighbours):
    def between(self, first: int, last: int) -> list[Instruction]:
        return list(takewhile(lambda each: each.address <= last, self._from(first)))


class _SearchedProbes(ProbeTable):
    """The probes of a range are found instruction by instruction."""

    def __init__(self, trees: Sequence[ProbeNode], code: Code) -> None:
        super().__init__(trees, code.at)
        self._code = code

    def at(self, address: int) -> Sequence[Probe]:
        return super().in_range(address, address)

    def in_range(self, first: int, last: int) -> Sequence[Probe]:
        return [
            probe for each in self._code.between(first, last) for probe in self.at(each.address)
        ]


def symbol_before_its_section(study: Study[ProfgenReference]) -> Effect | None:
    """Decoding starts at each symbol of a code section, even one far before the section."""
    image = study.reference.image
    sections = {section.number: section for section in image.code.sections}
    for symbol in image.elf.symbols:
        section = sections.get(symbol.section)
        if section and section.address - symbol.address > section.offset:
            trigger = f"{symbol.name} belongs to {section.name}, but lies far before it"
            return _stray_code(trigger, range(symbol.address, section.address))
    return None


def _stray_code(trigger: str, stray: range) -> Effect:
    """Unless the tool crashes, whatever decodes there is code. Only its counters show which."""

    def in_run(output: Output) -> Effect:
        def as_found(right: CounterProfile, _: ProfgenReference) -> CounterProfile:
            found = output.value
            if isinstance(found, CounterProfile) and _without(stray, found) == _without(
                stray, right
            ):
                return found
            return right

        return Effect(trigger, ProfgenAlteration(counters=as_found))

    failure = crash(signal.SIGSEGV, signal.SIGBUS)
    return Effect(trigger, failure=failure, erratic=True, in_run=in_run)


def _without(stray: range, profile: CounterProfile) -> Counter[object]:
    """The counts as they would be if those addresses were outside the binary."""
    counts: Counter[object] = Counter()
    for context, counters in profile.contexts.items():
        for (first, last), count in counters.ranges.items():
            if first not in stray and last not in stray:
                counts[context, "range", first, last] += count
        for (source, target), count in counters.branches.items():
            if target not in stray:
                counts[context, "branch", EXTERNAL if source in stray else source, target] += count
    return counts
