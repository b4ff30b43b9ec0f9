"""llvm-profgen's bugs with sound layouts of a binary, in its file and in memory."""

import copy
import signal
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice, pairwise, takewhile

from profaudit.check.profgen import ProfgenReference
from profaudit.explain.effect import Effect, Events, Scene, crash, refusal
from profref.addrspace import mappings
from profref.image.arch import Instruction
from profref.image.binary import Image
from profref.image.code import Code
from profref.image.probes import ProbeTable
from profref.model.layout import page_start
from profref.model.trace import Comm, Event, Mmap


def small_pages_only(scene: Scene[ProfgenReference]) -> Effect | None:
    """A mapping must start at the 4 KiB page of a segment. A larger page starts earlier."""
    if scene.reference.options.kernel:
        return None
    segments = scene.layout.code_segments
    offsets = {page_start(segment.file_offset) for segment in segments}
    for mapping in scene.mappings:
        if mapping.file_offset not in offsets and any(
            mappings.shows_start(mapping, segment) for segment in segments
        ):
            is_first = mapping.file_offset < min(offsets)
            return Effect(
                f"the mapping at {mapping.start:#x} starts more than 4 KiB before its segment",
                failure=refusal("File offset not found" if is_first else "Segment not loaded by"),
            )
    return None


def base_from_later_segment(scene: Scene[ProfgenReference]) -> Effect | None:
    """Any mapping at the first code segment's file offset is taken for a new load."""
    layout = scene.layout
    first, *later = layout.code_segments
    offset = page_start(first.file_offset)
    twin = next((each for each in later if page_start(each.file_offset) == offset), None)
    if twin is None or not scene.mappings:
        return None

    def reloaded(events: Events) -> Iterator[Event]:
        for event in events:
            if not isinstance(event, Mmap) or not scene.is_binary(event):
                yield event
            elif event.file_offset == offset:
                size = max(s.address + s.memory_size for s in layout.code_segments) - layout.base
                # `exec` keeps the reference from seeing the rest of the earlier load in it.
                yield from (Comm(event.pid, "", by_exec=True), replace(event, size=size))

    trigger = f"the code segments at {first.address:#x} and {twin.address:#x} share a file page"
    return Effect(trigger, events=reloaded)


def sections_taken_as_sorted(scene: Scene[ProfgenReference]) -> Effect | None:
    """Instructions are listed in the order of the section table, and found by binary search."""
    sections = scene.reference.image.code.sections
    late = next((b for a, b in pairwise(sections) if b.address < a.address), None)
    if late is None:
        return None
    listing = _Listing(scene.reference.image.code)

    def lose_neighbours(image: Image) -> None:
        vars(image.code).update(before=listing.before, after=listing.after)

    def lose_ranges(twin: Image) -> None:
        twin.code = copy.copy(twin.code)
        vars(twin.code)["between"] = listing.between
        if right := twin.probes:
            twin.probes = copy.copy(right)
            vars(twin.probes)["of"] = lambda functions: listing.searching(right.of(functions))

    trigger = f"the section table lists {late.name} after code at a higher address"
    return Effect(trigger, image=lose_neighbours, symbolizer=lose_ranges)


class _Listing:
    def __init__(self, code: Code) -> None:
        self._all = [i for s in code.sections for i in code.between(s.address, s.end - 1)]
        self._addresses = [instruction.address for instruction in self._all]

    def before(self, address: int) -> Instruction | None:
        index = bisect_left(self._addresses, address)
        return self._all[index - 1] if index else None

    def after(self, address: int) -> Instruction | None:
        return next(islice(self._from(address), 1, None), None)

    def between(self, first: int, last: int) -> list[Instruction]:
        return list(takewhile(lambda each: each.address <= last, self._from(first)))

    def searching(self, right: ProbeTable) -> ProbeTable:
        """The probes of a range are found instruction by instruction."""
        table = copy.copy(right)
        vars(table).update(
            at=right.at,
            in_range=lambda *span: [p for i in self.between(*span) for p in right.at(i.address)],
        )
        return table

    def _from(self, address: int) -> Iterator[Instruction]:
        start = bisect_left(self._addresses, address)
        return map(self._all.__getitem__, range(start, len(self._all)))


def symbol_before_its_section(scene: Scene[ProfgenReference]) -> Effect | None:
    """Decoding starts at each symbol of a code section, even one far before the section."""
    image = scene.reference.image
    sections = {section.number: section for section in image.code.sections}
    for symbol in image.elf.symbols:
        section = sections.get(symbol.section)
        if section and section.address - symbol.address > section.offset:
            trigger = f"{symbol.name} belongs to {section.name}, but lies far before it"
            return Effect(trigger, failure=crash(signal.SIGSEGV, signal.SIGBUS))
    return None
