"""Code that a program has copied to anonymous memory, to have it on huge pages.

If that was before perf attached, no mmap record says whose code it is. The branches do.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

from profaudit.doctor.code import Code
from profaudit.doctor.origins import Origins
from profref.addrspace import mappings
from profref.model.layout import Layout, page_start
from profref.model.trace import Event, Mmap, Sample

_MOST_FAILURES = 8
"""A JIT compiler has hundreds of anonymous mappings. The busiest are searched first."""
_RECORDS_ENOUGH = 4096


def find_remaps(samples: Iterable[tuple[Mmap | None, Sample]], code: Code) -> dict[Mmap, int]:
    """The bias of each anonymous mapping that holds the binary's code. Each sample comes with the
    mapping that it was taken in."""
    records: defaultdict[Mmap, Counter[tuple[int, int]]] = defaultdict(Counter)
    for mapping, sample in samples:
        if mapping and mappings.is_anonymous(mapping) and len(records[mapping]) < _RECORDS_ENOUGH:
            inside = range(mapping.start, mapping.start + mapping.size)
            ends = (each[:2] for each in sample.branches)
            records[mapping].update(e for e in ends if e[0] in inside and e[1] in inside)
    found: dict[Mmap, int] = {}
    failures = 0
    for mapping, own in sorted(records.items(), key=lambda each: -each[1].total()):
        # Each process of one program copies the same part of it.
        like_others = {mapping.start - other.start + bias for other, bias in found.items()}
        bias = code.first_fitting(own, sorted(like_others))
        if bias is None and own and failures < _MOST_FAILURES:
            bias = code.first_fitting(own, code.biases_that_hold(own))
            failures += bias is None
        if bias is not None:
            found[mapping] = bias
    return found


def with_mappings(events: Iterable[Event]) -> Iterator[tuple[Mmap | None, Sample]]:
    origins = Origins()
    for event in events:
        if isinstance(event, Sample):
            yield origins.mapping_of(event), event
        else:
            origins.apply(event)


def restored(
    events: Iterable[Event], remaps: Mapping[Mmap, int], layout: Layout
) -> Iterator[Event]:
    """The events, with the file's own mapping in place of each copy."""
    segment = layout.code_segments[0]
    for event in events:
        if isinstance(event, Mmap) and event in remaps:
            event = replace(
                event,
                start=layout.base + remaps[event],
                size=segment.address + segment.file_size - layout.base,
                file_offset=page_start(segment.file_offset),
                path=layout.names[0],
                build_id=None,
                writable=False,
            )
        yield event
