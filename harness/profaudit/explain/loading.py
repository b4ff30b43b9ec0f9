"""llvm-profgen's bugs in telling which samples are the binary's, and where it was loaded."""

from collections.abc import Iterator
from dataclasses import replace

from profaudit.check.profgen import ProfgenReference
from profaudit.explain.effect import Effect, Events, Scene, refusal
from profref.addrspace import mappings
from profref.formats.detect import FileKind
from profref.model.layout import Layout, page_start
from profref.model.trace import KERNEL_PID, Event, Fork, Mmap, Sample

_ANY_PID = 1


def one_address_space(scene: Scene[ProfgenReference]) -> Effect | None:
    """The binary's latest mapping, in whichever process, applies to every sample."""
    records = scene.history.records
    pids = {e.pid for e in records if isinstance(e, Mmap | Fork)} - {KERNEL_PID}
    if not scene.mappings or scene.reference.options.kernel:
        return None
    if len(pids) < 2 and not scene.takes_turns:
        return None
    wanted = scene.reference.options.pid
    family = {m.pid for m in scene.mappings if wanted in (None, m.pid)}
    for record in records:
        if isinstance(record, Fork) and record.parent in family and not wanted:
            family.add(record.pid)

    def merged(events: Events) -> Iterator[Event]:
        for event in events:
            if isinstance(event, Mmap) and scene.is_binary(event) and wanted in (None, event.pid):
                yield replace(event, pid=wanted or _ANY_PID)
            elif isinstance(event, Sample) and (
                scene.kind is not FileKind.PERF_DATA or event.pid in family
            ):
                yield event._replace(pid=wanted or _ANY_PID)

    return Effect("the trace has more than one address space", events=merged)


def own_mappings_only(scene: Scene[ProfgenReference]) -> Effect | None:
    """Of perf.data, only the processes that have an mmap record of the binary are read."""
    if scene.kind is not FileKind.PERF_DATA or scene.reference.options.kernel:
        return None
    own = {mapping.pid for mapping in scene.mappings}
    if not own or scene.history.sampled_pids <= {*own, None}:
        return None
    if (wanted := scene.reference.options.pid) and wanted not in own:
        trigger = f"process {wanted} has no mmap record of the binary"
        return Effect(trigger, failure=refusal("No relevant mmap event is found in perf data"))
    return Effect(
        "some processes have samples, but no mmap record of the binary",
        events=lambda events: (e for e in events if not isinstance(e, Sample) or e.pid in own),
    )


def last_load_only(scene: Scene[ProfgenReference]) -> Effect | None:
    """Addresses are rebased at the end, so the samples of earlier loads fall outside the code."""
    first = scene.layout.code_segments[0]
    starts = [m.start for m in scene.mappings if mappings.shows_start(m, first)]
    if len(set(starts)) < 2:
        return None

    def of_last_load(events: Events) -> Iterator[Event]:
        start = scene.layout.base
        for event in events:
            if isinstance(event, Mmap) and scene.is_binary(event):
                start = event.start if mappings.shows_start(event, first) else start
            if start == starts[-1] or not isinstance(event, Sample):
                yield event

    return Effect(f"the binary is loaded at {len(set(starts))} addresses", events=of_last_load)


def parts_measured_from_base(scene: Scene[ProfgenReference]) -> Effect | None:
    """A mapping that starts inside a later segment is measured from the first segment."""
    if len(scene.layout.code_segments) < 2:
        return None
    part = next((m for m in scene.mappings if _is_part_of_later_segment(m, scene.layout)), None)
    if part is None:
        return None
    return Effect(
        f"the mapping at {part.start:#x} starts inside a later code segment",
        failure=refusal("Segment not loaded by consecutive mmaps"),
    )


def _is_part_of_later_segment(mapping: Mmap, layout: Layout) -> bool:
    offsets = [page_start(segment.file_offset) for segment in layout.code_segments]
    return mapping.file_offset > offsets[1] and mapping.file_offset not in offsets
