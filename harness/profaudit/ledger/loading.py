"""llvm-profgen's bugs in telling which samples are the binary's, and where it was loaded."""

from collections.abc import Iterator
from dataclasses import replace
from typing import TypeGuard

from profaudit.converters.profgen import ProfgenReference
from profaudit.converters.reference import Alteration, Events
from profaudit.ledger.effect import Effect, Study, refusal
from profref.addrspace import mappings
from profref.formats.detect import FileKind
from profref.model.layout import Layout, page_start
from profref.model.trace import KERNEL_PID, Event, Fork, Mmap, Sample

_ANY_PID = 1


def one_address_space(study: Study[ProfgenReference]) -> Effect | None:
    """The binary's latest mapping, in whichever process, applies to every sample."""
    records = study.records
    pids = {e.pid for e in records if isinstance(e, Mmap | Fork)} - {KERNEL_PID}
    if not study.mappings or study.reference.options.kernel:
        return None
    if len(pids) < 2 and not study.takes_turns:
        return None
    wanted = study.reference.options.pid
    family = {m.pid for m in study.mappings if wanted in (None, m.pid)}
    for record in records:
        if isinstance(record, Fork) and record.parent in family and not wanted:
            family.add(record.pid)

    def merged(events: Events) -> Iterator[Event]:
        for event in events:
            if isinstance(event, Mmap) and study.is_binary(event) and wanted in (None, event.pid):
                yield replace(event, pid=wanted or _ANY_PID)
            elif isinstance(event, Sample) and (
                study.kind is not FileKind.PERF_DATA or event.pid in family
            ):
                yield event._replace(pid=wanted or _ANY_PID)

    return Effect("the trace has more than one address space", Alteration(events=merged))


def own_mappings_only(study: Study[ProfgenReference]) -> Effect | None:
    """Of perf.data, only the processes that have an mmap record of the binary are read."""
    if study.kind is not FileKind.PERF_DATA or study.reference.options.kernel:
        return None
    own = {mapping.pid for mapping in study.mappings}
    others = {sample.pid for sample in study.some_samples}
    others |= {each.pid for each in study.records if isinstance(each, Fork) and each.parent in own}
    if not own or others <= {*own, None}:
        return None
    if (wanted := study.reference.options.pid) and wanted not in own:
        trigger = f"process {wanted} has no mmap record of the binary"
        return Effect(trigger, failure=refusal("No relevant mmap event is found in perf data"))
    return Effect(
        "some processes have samples, but no mmap record of the binary",
        Alteration(
            events=lambda events: (e for e in events if not isinstance(e, Sample) or e.pid in own)
        ),
    )


def last_load_only(study: Study[ProfgenReference]) -> Effect | None:
    """Addresses are rebased at the end, so the samples of earlier loads fall outside the code."""
    first = study.layout.code_segments[0]
    starts = [m.start for m in study.mappings if mappings.shows_start(m, first)]
    if len(set(starts)) < 2:
        return None

    def of_last_load(events: Events) -> Iterator[Event]:
        start = study.layout.base
        for event in events:
            if isinstance(event, Mmap) and study.is_binary(event):
                start = event.start if mappings.shows_start(event, first) else start
            if start == starts[-1] or not isinstance(event, Sample):
                yield event

    return Effect(
        f"the binary is loaded at {len(set(starts))} addresses", Alteration(events=of_last_load)
    )


def kernel_from_its_first_page(study: Study[ProfgenReference]) -> Effect | None:
    """The symbol that the kernel's record names is ignored."""
    layout = study.layout

    def is_misread(event: Event) -> TypeGuard[Mmap]:
        if not (isinstance(event, Mmap) and event.path.startswith(mappings.KERNEL_NAME)):
            return False
        return mappings.kernel_bias(event, layout) != event.start - layout.base

    first = next(filter(is_misread, study.records), None)
    if first is None or not study.reference.options.kernel:
        return None

    def unanchored(events: Events) -> Iterator[Event]:
        return (replace(e, path=mappings.KERNEL_NAME) if is_misread(e) else e for e in events)

    trigger = f"the record of {first.path} does not start at the kernel's first page of code"
    return Effect(trigger, Alteration(events=unanchored))


def parts_measured_from_base(study: Study[ProfgenReference]) -> Effect | None:
    """A mapping that starts inside a later segment is measured from the first segment."""
    if len(study.layout.code_segments) < 2:
        return None
    part = next((m for m in study.mappings if _is_part_of_later_segment(m, study.layout)), None)
    if part is None:
        return None
    return Effect(
        f"the mapping at {part.start:#x} starts inside a later code segment",
        failure=refusal("Segment not loaded by consecutive mmaps"),
    )


def _is_part_of_later_segment(mapping: Mmap, layout: Layout) -> bool:
    offsets = [page_start(segment.file_offset) for segment in layout.code_segments]
    return mapping.file_offset > offsets[1] and mapping.file_offset not in offsets
