"""Both tools' bugs in telling the binary from other files."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from profaudit.converters.reference import Alteration, Events
from profaudit.ledger.effect import Effect, Study, refusal
from profref.formats.detect import FileKind
from profref.model.trace import Event, Mmap

_UNMATCHED = "/unmatched"
_NO_MAPPING = (
    "No relevant mmap event is found in perf data|could not find a profile matching binary"
    "|Please rename the input binary|failed to match build-id"
)


def by_name_alone(study: Study[Any]) -> Effect | None:
    """A mapping is the binary's if its path ends in the very name on the command line."""
    needs_record = study.kind is FileKind.PERF_DATA
    return _by_name(study, lambda m: _file_name(m.path) == study.layout.names[0], needs_record)


def by_name_or_build_id(study: Study[Any]) -> Effect | None:
    """Likewise, but the line's last word is taken for the path. Where nothing has the given name,
    the name of the file that has the build id is sought."""

    def name_read(mapping: Mmap) -> str:
        return _file_name(mapping.path.rpartition(" ")[2])

    name = study.layout.names[0]
    if study.layout.build_id and name not in map(name_read, _executable(study)):
        name = next((_file_name(m.path) for m in study.mappings if m.build_id), name)
    return _by_name(study, lambda m: name_read(m) == name, True) or _space_in_path(study)


def _by_name(
    study: Study[Any], matches: Callable[[Mmap], bool], needs_record: bool
) -> Effect | None:
    mapped = _executable(study)
    mistaken = next((m for m in mapped if matches(m) != study.is_binary(m)), None)
    if mistaken is None or mistaken.path.startswith("["):
        return None

    def renamed(events: Events) -> Iterator[Event]:
        for event in events:
            if isinstance(event, Mmap):
                path = f"/{study.layout.names[0]}" if matches(event) else _UNMATCHED
                event = replace(event, path=path, build_id=None)
            yield event

    trigger = (
        f"{mistaken.path} is another build of the same name"
        if matches(mistaken)
        else f"the binary is given as {study.layout.names[0]} and mapped as {mistaken.path}"
    )
    if not needs_record or any(map(matches, mapped)):
        return Effect(trigger, Alteration(events=renamed))
    return Effect(trigger, failure=refusal(_NO_MAPPING))


def _space_in_path(study: Study[Any]) -> Effect | None:
    """Where no build id was recorded, perf2bolt takes the path's first word for one."""
    spaced = next((m for m in study.mappings if " " in m.path and not m.build_id), None)
    if spaced is None or not study.layout.build_id:
        return None
    return Effect(
        f"the path {spaced.path} has a space", failure=refusal("failed to match build-id")
    )


def _executable(study: Study[Any]) -> list[Mmap]:
    return [each for each in study.records if isinstance(each, Mmap) and each.executable]


def _file_name(path: str) -> str:
    return path.rpartition("/")[2]
