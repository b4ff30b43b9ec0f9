"""perf2bolt's bugs in finding where the binary was loaded."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace

from profaudit.converters.perf2bolt import BoltAlteration, Perf2boltReference
from profaudit.converters.reference import Alteration, Events
from profaudit.ledger.effect import Effect, Study, refusal
from profref.addrspace import mappings
from profref.bolt import owners
from profref.formats.detect import FileKind
from profref.model.fdata import OUTSIDE, Aggregate, Run, Taken, add_taken
from profref.model.layout import Segment
from profref.model.trace import KERNEL_PID, Comm, Event, Fork, Mmap, Sample

BoltStudy = Study[Perf2boltReference]


def unslid_kernel(study: BoltStudy) -> Effect | None:
    """The kernel's run-time addresses are taken for ELF addresses."""
    slide = study.diagnostics.first("kernel-slide")
    if not slide or study.reference.options.preaggregated:
        return None

    def without_slide(events: Events) -> Iterator[Event]:
        return (e for e in events if not (isinstance(e, Mmap) and e.pid == KERNEL_PID))

    trigger = f"the kernel is slid by {slide.facts['slide']:#x} (KASLR)"
    return Effect(trigger, Alteration(events=without_slide))


def first_mapping_only(study: BoltStudy) -> Effect | None:
    """Only the addresses in a process's first mapping of the binary are rebased."""
    layout = study.layout
    if not layout.relocatable or not study.mappings:
        return None
    first = study.mappings[0]
    if sum(mapping.pid == first.pid for mapping in study.mappings) < 2:
        return None
    start = first.start - mappings.load_after(first, None, layout).bias
    return Effect(
        f"the binary has more code than the mapping at {first.start:#x}",
        BoltAlteration(
            aggregate=_moving(
                lambda address: address if 0 <= address - start < first.size else OUTSIDE
            )
        ),
    )


def first_segment_in_page(study: BoltStudy) -> Effect | None:
    """A mapping is taken for the first segment that starts in its file page, code or not."""
    layout = study.layout
    if not layout.relocatable or not study.mappings:
        return None
    mapping = study.mappings[0]
    segments = zip(layout.segments, study.reference.program.elf.alignments, strict=True)
    taken = next((s for s, align in segments if _starts_near(s, mapping, align or 1)), None)
    if taken is None or taken.executable:
        return None
    error = mappings.load_after(mapping, None, layout).bias - mappings.implied_bias(mapping, taken)
    trigger = f"the code shares its file page with the segment at {taken.address:#x}"
    return (
        Effect(trigger, BoltAlteration(aggregate=_moving(lambda address: address + error)))
        if error
        else None
    )


def _starts_near(segment: Segment, mapping: Mmap, alignment: int) -> bool:
    return segment.file_offset // alignment == mapping.file_offset // alignment


def one_load_for_life(study: BoltStudy) -> Effect | None:
    """Each pid has one load for the whole recording, whenever the samples were taken."""
    loads = _loads_by_pid(study)
    reloaded = sum(len(loads[pid]) for pid in {m.pid for m in study.mappings}) < len(study.mappings)
    if not (reloaded or study.takes_turns):
        return None

    def timeless(events: Events) -> Iterator[Event]:
        yield from (replace(mapping, pid=pid) for pid, load in loads.items() for mapping in load)
        yield from (e for e in events if isinstance(e, Sample) and e.pid in (None, *loads))

    return Effect(
        "a process has more than one address space in its life", Alteration(events=timeless)
    )


def _loads_by_pid(study: BoltStudy) -> dict[int, list[Mmap]]:
    """A pid's first load. One without takes its parent's, unless it ever calls `exec`."""
    loads: dict[int, list[Mmap]] = {}
    for mapping in study.mappings:
        load = loads.setdefault(mapping.pid, [])
        first = mappings.load_after(load[0], None, study.layout) if load else None
        if first is None or mappings.continues(mapping, first, study.layout):
            load.append(mapping)
    own = set(loads)
    for record in study.records:
        if isinstance(record, Fork) and record.parent in loads:
            loads.setdefault(record.pid, loads[record.parent])
        elif isinstance(record, Comm) and record.by_exec and record.pid not in own:
            loads.pop(record.pid, None)
    return loads


def unrebased_loads(study: BoltStudy) -> Effect | None:
    """The instruction of a memory sample keeps its run-time address, which is in no function."""
    if not study.layout.relocatable or not study.reference.aggregate.loads:
        return None
    return Effect(
        "a position-independent binary has memory samples",
        BoltAlteration(aggregate=lambda aggregate: replace(aggregate, loads={})),
    )


def call_chains_unparsed(study: BoltStudy) -> Effect | None:
    """perf is not told to hide call chains, and no branch sample that has one is read."""
    return None if study.reference.options.basic else _nothing_read_with_stacks(study)


def basic_call_chains_unparsed(study: BoltStudy) -> Effect | None:
    """The same for basic samples, whose parser is another, and was not mended with that one."""
    return _nothing_read_with_stacks(study) if study.reference.options.basic else None


def _nothing_read_with_stacks(study: BoltStudy) -> Effect | None:
    if not study.has_stacks:
        return None
    return Effect(
        "the samples have call stacks",
        BoltAlteration(aggregate=lambda _: Aggregate()),
        failure=refusal("expected hexadecimal number"),
    )


def own_id_taken_for_another(study: BoltStudy) -> Effect | None:
    """An id must equal a library's as text. In a program, any id is another file's."""
    if not study.diagnostics.account.tallies["own-build-ids"]:
        return None
    wanted = owners.library_id(study.reference.elf)
    alteration = BoltAlteration(is_ours=lambda build_id: build_id == wanted)
    return Effect("some addresses have the binary's own build id", alteration)


def type_runs_into_next_branch(study: BoltStudy) -> Effect | None:
    """The type is read up to a slash, and perf 6.1 prints none before the next branch's.

    So that branch is lost, and the type is not `RET`. After a sample's last branch, the next is
    another sample's, which is then read as the rest of this one.
    """
    options = study.reference.options
    if options.basic or options.preaggregated or study.kind is FileKind.PERF_TEXT:
        return None
    pids = set(_loads_by_pid(study))

    def halved(events: Events) -> Iterator[Event]:
        begun: Sample | None = None
        for event in events:
            if not isinstance(event, Sample) or not event.branches:
                yield event
                continue
            for _ in range(event.weight):
                if not begun and pids and event.pid not in (None, *pids):
                    continue
                rest = event.branches[1:] if begun else event.branches
                kept = tuple(branch._replace(type=0) for branch in rest[::2])
                first = begun or event._replace(branches=(), weight=1)
                begun = first._replace(branches=first.branches + kept)
                if len(rest) % 2 == 0:
                    yield begun
                    begun = None

    return Effect(
        "the tool's perf may print no speculation field after a branch's type, as 6.1 does",
        Alteration(events=halved),
        failure=refusal("malformed field"),
        by_chance=True,
    )


def _moving(move: Callable[[int], int]) -> Callable[[Aggregate], Aggregate]:
    """Applies `move` to each code address of the binary."""

    def moved(address: int) -> int:
        return address if address == OUTSIDE else move(address)

    def apply(aggregate: Aggregate) -> Aggregate:
        runs: dict[Run, Taken] = {}
        for (source, start, end), taken in aggregate.runs.items():
            source = moved(source) if isinstance(source, int) else source
            run = Run(source, moved(start), None if end is None else moved(end))
            add_taken(runs, run, taken)
        hits: Counter[int] = Counter()
        for address, count in aggregate.hits.items():
            hits[moved(address)] += count
        return replace(aggregate, runs=runs, hits=hits)

    return apply
