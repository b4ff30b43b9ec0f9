"""perf2bolt's bugs in finding where the binary was loaded."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace

from profaudit.check.perf2bolt import Perf2boltReference
from profaudit.explain.effect import Effect, Events, Scene
from profref.addrspace import mappings
from profref.model.fdata import OUTSIDE, Aggregate, Run, Taken, add_taken
from profref.model.layout import Segment
from profref.model.trace import KERNEL_PID, Comm, Event, Fork, Mmap, Sample

BoltScene = Scene[Perf2boltReference]


def unslid_kernel(scene: BoltScene) -> Effect | None:
    """The kernel's run-time addresses are taken for ELF addresses."""
    slide = scene.reference.warning("kernel-slide")
    if not slide or scene.reference.options.preaggregated:
        return None

    def without_slide(events: Events) -> Iterator[Event]:
        return (e for e in events if not (isinstance(e, Mmap) and e.pid == KERNEL_PID))

    return Effect(slide.partition(";")[0], events=without_slide)


def first_mapping_only(scene: BoltScene) -> Effect | None:
    """Only the addresses in a process's first mapping of the binary are rebased."""
    layout = scene.layout
    if not layout.relocatable or not scene.mappings:
        return None
    first = scene.mappings[0]
    if sum(mapping.pid == first.pid for mapping in scene.mappings) < 2:
        return None
    start = first.start - mappings.load_after(first, None, layout).bias
    return Effect(
        f"the binary has more code than the mapping at {first.start:#x}",
        aggregate=_moving(
            lambda address: address if 0 <= address - start < first.size else OUTSIDE
        ),
    )


def first_segment_in_page(scene: BoltScene) -> Effect | None:
    """A mapping is taken for the first segment that starts in its file page, code or not."""
    layout = scene.layout
    if not layout.relocatable or not scene.mappings:
        return None
    mapping = scene.mappings[0]
    segments = zip(layout.segments, scene.reference.program.elf.alignments, strict=True)
    taken = next((s for s, align in segments if _starts_near(s, mapping, align or 1)), None)
    if taken is None or taken.executable:
        return None
    error = mappings.load_after(mapping, None, layout).bias - mappings.implied_bias(mapping, taken)
    trigger = f"the code shares its file page with the segment at {taken.address:#x}"
    return Effect(trigger, aggregate=_moving(lambda address: address + error)) if error else None


def _starts_near(segment: Segment, mapping: Mmap, alignment: int) -> bool:
    return segment.file_offset // alignment == mapping.file_offset // alignment


def one_load_for_life(scene: BoltScene) -> Effect | None:
    """Each pid has one load for the whole recording, whenever the samples were taken."""
    loads = _loads_by_pid(scene)
    reloaded = sum(len(loads[pid]) for pid in {m.pid for m in scene.mappings}) < len(scene.mappings)
    if not (reloaded or scene.takes_turns):
        return None

    def timeless(events: Events) -> Iterator[Event]:
        yield from (replace(mapping, pid=pid) for pid, load in loads.items() for mapping in load)
        yield from (e for e in events if isinstance(e, Sample) and e.pid in (None, *loads))

    return Effect("a process has more than one address space in its life", events=timeless)


def _loads_by_pid(scene: BoltScene) -> dict[int, list[Mmap]]:
    """A pid's first load. One without takes its parent's, unless it ever calls `exec`."""
    loads: dict[int, list[Mmap]] = {}
    for mapping in scene.mappings:
        load = loads.setdefault(mapping.pid, [])
        first = mappings.load_after(load[0], None, scene.layout) if load else None
        if first is None or mappings.continues(mapping, first, scene.layout):
            load.append(mapping)
    own = set(loads)
    for record in scene.history.records:
        if isinstance(record, Fork) and record.parent in loads:
            loads.setdefault(record.pid, loads[record.parent])
        elif isinstance(record, Comm) and record.by_exec and record.pid not in own:
            loads.pop(record.pid, None)
    return loads


def unrebased_loads(scene: BoltScene) -> Effect | None:
    """The instruction of a memory sample keeps its run-time address, which is in no function."""
    if not scene.layout.relocatable or not scene.reference.aggregate.loads:
        return None
    return Effect(
        "a position-independent binary has memory samples",
        aggregate=lambda aggregate: replace(aggregate, loads={}),
    )


def call_chains_unparsed(scene: BoltScene) -> Effect | None:
    """perf is not told to hide call chains, and no branch sample that has one is read."""
    return None if scene.reference.options.basic else _nothing_read_with_stacks(scene)


def basic_call_chains_unparsed(scene: BoltScene) -> Effect | None:
    """The same for basic samples, whose parser is another, and was not mended with that one."""
    return _nothing_read_with_stacks(scene) if scene.reference.options.basic else None


def _nothing_read_with_stacks(scene: BoltScene) -> Effect | None:
    if not scene.history.has_stacks:
        return None
    return Effect("the samples have call stacks", aggregate=lambda _: Aggregate())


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
