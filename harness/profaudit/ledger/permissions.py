"""Both tools' bug with the mappings of data that `perf record -d` adds."""

from collections.abc import Callable, Container, Iterator
from dataclasses import replace
from typing import Any

from profaudit.converters.reference import Alteration, Events
from profaudit.ledger.effect import Effect, Study
from profref.addrspace import mappings
from profref.model.layout import page_start
from profref.model.trace import Event, Mmap, Sample
from profref.versions import Trait, has


def data_taken_for_code(study: Study[Any]) -> Effect | None:
    """A mapping's permissions go unread."""
    mistaken = [mapping for mapping in _like_code(study) if not mapping.executable]
    return _effect(mistaken, lambda events: _as_code(events, set(mistaken)))


def data_mapped_first(study: Study[Any]) -> Effect | None:
    """Likewise, where a process's first mapping of the binary decides its load."""
    if not study.layout.relocatable:
        return None
    ours, like_code = _ours(study), _like_code(study)
    keeps_one = not has(study.reference.llvm_version, Trait.SEVERAL_MAPPINGS)
    first = {mapping.pid: mapping for mapping in reversed(ours if keeps_one else like_code)}
    misled = {pid: mapping for pid, mapping in first.items() if not mapping.executable}
    mistaken = list(misled.values())
    if keeps_one:  # No code is in that mapping.
        return _effect(mistaken, lambda events: (e for e in events if not _is_sample_of(e, misled)))
    later = {mapping for mapping in ours if mapping.pid in misled} - set(mistaken)
    return _effect(
        mistaken, lambda events: _as_code((e for e in events if e not in later), set(mistaken))
    )


def _ours(study: Study[Any]) -> list[Mmap]:
    return [e for e in study.records if isinstance(e, Mmap) and mappings.is_of(e, study.layout)]


def _like_code(study: Study[Any]) -> list[Mmap]:
    code_page = page_start(study.layout.code_segments[0].file_offset)
    return [mapping for mapping in _ours(study) if mapping.file_offset == code_page]


def _is_sample_of(event: Event, pids: Container[int]) -> bool:
    """A sample with no pid is the only process's."""
    return isinstance(event, Sample) and (event.pid is None or event.pid in pids)


def _effect(mistaken: list[Mmap], events: Callable[[Events], Events]) -> Effect | None:
    if not mistaken:
        return None
    return Effect(
        f"the mapping at {mistaken[0].start:#x} is of the binary's data", Alteration(events=events)
    )


def _as_code(events: Events, mistaken: set[Mmap]) -> Iterator[Event]:
    for event in events:
        if isinstance(event, Mmap) and event in mistaken:
            event = replace(event, executable=True, writable=False)
        yield event
