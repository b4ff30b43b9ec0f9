"""YAML, read piece by piece: a whole tree of its nodes takes 50 times the size of the file."""

from collections.abc import Callable, Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import Any

import yaml
from yaml import MappingEndEvent, MappingStartEvent, ScalarEvent, SequenceEndEvent

from profref.diagnostics import InputError
from profref.formats.source import read_lines

Place = tuple[str | None, ...]
"""The keys that lead to a mapping."""
ITEM = None
"""In a place: any item of a list."""
Reader = Callable[[dict[str, Any]], Any]

_DEEPEST = 16
_LINES_AT_ONCE = 4096
_Parser = getattr(yaml, "CBaseLoader", yaml.BaseLoader)


def read_document(path: Path, readers: Mapping[Place, Reader], *, remedy: str) -> Any:
    """Dicts, lists and strings. No scalar has a type: a function may be called `true` or `0x1`.

    As soon as a mapping at one of the places is complete, its reader's result replaces it.
    """
    next_event = _Parser(_Text(read_lines(path))).get_event

    def value(event: Any, place: Place) -> Any:
        if type(event) is ScalarEvent:
            return event.value
        if isinstance(event, yaml.AliasEvent) or len(place) >= _DEEPEST:
            raise _error(event, "aliases and deep nesting are not supported")
        if type(event) is not MappingStartEvent:
            items, inside = [], (*place, ITEM)
            while type(item := next_event()) is not SequenceEndEvent:
                items.append(value(item, inside))
            return items
        mapping = {}
        while type(key := next_event()) is not MappingEndEvent:
            if type(key) is not ScalarEvent or key.value in mapping:
                raise _error(key, "a key is repeated, or is no string")
            mapping[key.value] = value(next_event(), (*place, key.value))
        return readers[place](mapping) if place in readers else mapping

    try:
        documents: list[Any] = []
        while (event := next_event()) is not None:
            if isinstance(event, yaml.DocumentStartEvent):
                if documents:
                    raise _error(event, "there is a second document")
                documents.append(value(next_event(), ()))
        return documents[0] if documents else None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else None
        raise InputError(path, f"bad YAML: {error.problem}", remedy=remedy, line=line) from None
    except yaml.YAMLError as error:
        raise InputError(path, f"bad YAML: {error}", remedy=remedy) from None


def _error(event: Any, problem: str) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=event.start_mark)


class _Text:
    """Lines, as the stream that the parser reads."""

    def __init__(self, lines: Iterator[str]) -> None:
        self._lines = lines

    def read(self, _size: int = -1, /) -> bytes:
        text = "".join(f"{line}\n" for line in islice(self._lines, _LINES_AT_ONCE))
        return text.encode("utf-8", "backslashreplace")
