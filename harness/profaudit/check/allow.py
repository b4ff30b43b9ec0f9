"""Allow lists: the known divergences that a user has decided to live with."""

import tomllib
from pathlib import Path

from profref.diagnostics import InputError
from profref.formats.source import read_lines

VERSION = 1

_REMEDY = (
    'write `version = 1`, then for each divergence `[[allow]]`, `id = "..."`, `reason = "..."`'
)


def read_allow_list(path: Path) -> frozenset[str]:
    """The ids that the file allows. An unknown key is refused: it may be meant as a condition."""
    try:
        document = tomllib.loads("\n".join(read_lines(path)))
    except tomllib.TOMLDecodeError as error:
        raise InputError(path, f"not a TOML allow list: {error}", remedy=_REMEDY) from error
    if "version" not in document:
        raise InputError(path, "the allow list has no version", remedy=_REMEDY)
    if document["version"] != VERSION:
        cause = f"allow list version {document['version']!r} is not supported, only {VERSION}"
        raise InputError(path, cause, remedy="upgrade profaudit, or write `version = 1`")
    entries = document.get("allow", [])
    if not isinstance(entries, list) or not all(map(_has_id, entries)):
        raise InputError(path, "each [[allow]] table needs an id", remedy=_REMEDY)
    unknown = document.keys() - {"version", "allow"}
    unknown |= {key for entry in entries for key in entry} - {"id", "reason"}
    if unknown:
        raise InputError(path, f"unknown key {min(unknown)!r}", remedy=_REMEDY)
    return frozenset(entry["id"] for entry in entries)


def _has_id(entry: object) -> bool:
    return isinstance(entry, dict) and isinstance(entry.get("id"), str)
