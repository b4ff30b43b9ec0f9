"""Allow lists: the known divergences that a user has decided to live with."""

from pathlib import Path

from profaudit.check.versioned import read_tables
from profref.diagnostics import InputError

VERSION = 1

_REMEDY = (
    'write `version = 1`, then for each divergence `[[allow]]`, `id = "..."`, `reason = "..."`'
)


def read_allow_list(path: Path) -> frozenset[str]:
    """The ids that the file allows. An unknown key is refused: it may be meant as a condition."""
    entries = read_tables(path, "allow list", VERSION, "allow", _REMEDY)
    if not isinstance(entries, list) or not all(map(_has_id, entries)):
        raise InputError(path, "each [[allow]] table needs an id", remedy=_REMEDY)
    if unknown := {key for entry in entries for key in entry} - {"id", "reason"}:
        raise InputError(path, f"unknown key {min(unknown)!r}", remedy=_REMEDY)
    return frozenset(entry["id"] for entry in entries)


def _has_id(entry: object) -> bool:
    return isinstance(entry, dict) and isinstance(entry.get("id"), str)
