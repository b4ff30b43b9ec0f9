"""Allow lists: the known divergences that a user has decided to live with."""

from collections.abc import Iterator
from difflib import get_close_matches
from pathlib import Path

from profaudit.check.versioned import read_tables
from profaudit.findings import ledger
from profref.diagnostics import InputError, Notice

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


def unknown_ids(allow: frozenset[str]) -> Iterator[Notice]:
    """An id that the ledger lacks allows nothing. It is a slip, or from another release."""
    for name in sorted(allow - ledger().keys()):
        guess = "".join(f"; did you mean {n}?" for n in get_close_matches(name, ledger(), 1))
        yield Notice("unknown-id", f"the allowed id {name!r} is not in the ledger{guess}")
