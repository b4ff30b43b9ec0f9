"""Both tools' bugs in telling the binary from other files."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from profaudit.explain.effect import Effect, Events, Scene, refusal
from profaudit.tools import ToolKind
from profref.formats.detect import FileKind
from profref.model.trace import Event, Mmap

_UNMATCHED = "/unmatched"
_NO_MAPPING = (
    "No relevant mmap event is found in perf data|could not find a profile matching binary"
    "|Please rename the input binary|failed to match build-id"
)


def by_name_alone(scene: Scene[Any]) -> Effect | None:
    """A mapping is the binary's if its path ends in the very name on the command line."""
    mapped = [e for e in scene.history.records if isinstance(e, Mmap) and e.executable]
    name = _name_sought(scene, mapped)

    def matches(mapping: Mmap) -> bool:
        return _name_read(mapping, scene.reference.kind) == name

    mistaken = next((m for m in mapped if matches(m) != scene.is_binary(m)), None)
    if mistaken is None or mistaken.path.startswith("["):
        return _space_in_path(scene)

    def renamed(events: Events) -> Iterator[Event]:
        for event in events:
            if isinstance(event, Mmap):
                path = f"/{scene.layout.names[0]}" if matches(event) else _UNMATCHED
                event = replace(event, path=path, build_id=None)
            yield event

    trigger = (
        f"{mistaken.path} is another build of the same name"
        if matches(mistaken)
        else f"the binary is given as {scene.layout.names[0]} and mapped as {mistaken.path}"
    )
    reads_text = scene.reference.kind is ToolKind.PROFGEN and scene.kind is not FileKind.PERF_DATA
    if reads_text or any(map(matches, mapped)):
        return Effect(trigger, events=renamed)
    return Effect(trigger, failure=refusal(_NO_MAPPING))


def _space_in_path(scene: Scene[Any]) -> Effect | None:
    """Where no build id was recorded, perf2bolt takes the path's first word for one."""
    spaced = next((m for m in scene.mappings if " " in m.path and not m.build_id), None)
    if spaced is None or scene.reference.kind is ToolKind.PROFGEN or not scene.layout.build_id:
        return None
    return Effect(f"the path {spaced.path} has a space", refusal("failed to match build-id"))


def _name_sought(scene: Scene[Any], mapped: list[Mmap]) -> str:
    """Where nothing has the given name, perf2bolt takes the one that has the build id."""
    given = scene.layout.names[0]
    names = {_name_read(mapping, scene.reference.kind) for mapping in mapped}
    if scene.reference.kind is ToolKind.PROFGEN or given in names or not scene.layout.build_id:
        return given
    return next((m.path.rpartition("/")[2] for m in scene.mappings if m.build_id), given)


def _name_read(mapping: Mmap, tool: ToolKind) -> str:
    """perf2bolt takes the last word of the line for the path."""
    path = mapping.path.rpartition(" ")[2] if tool is ToolKind.PERF2BOLT else mapping.path
    return path.rpartition("/")[2]
