"""Allow lists: the known divergences that a user has decided to live with."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import date
from pathlib import Path
from typing import Any

from profaudit.converters.case import Allowance, Settings
from profaudit.results.check import Finding, Size
from profref.diagnostics import InputError, Notice

VERSION = 1

_REMEDY = (
    'write `version = 1`, then for each divergence `[[allow]]`, `id = "..."`, `reason = "..."`'
)


_KEYS: dict[str, tuple[str, Callable[[Any], bool]]] = {
    "id": ("the id of a known bug", lambda value: isinstance(value, str)),
    "reason": ("", lambda _: True),
    "max_moved": (
        "a percentage such as 0.1",
        lambda value: type(value) in (int, float) and 0 <= value <= 100,
    ),
    "expires": ("a date without quotes, such as 2030-06-30", lambda value: type(value) is date),
    "allow_empty": ("true or false", lambda value: isinstance(value, bool)),
}


def allowances(allow: Iterable[str | Allowance], file: Path | None) -> tuple[Allowance, ...]:
    given = (Allowance(each) if isinstance(each, str) else each for each in allow)
    return tuple(dict.fromkeys((*given, *(read_allow_list(file) if file else ()))))


def read_allow_list(path: Path) -> tuple[Allowance, ...]:
    """An unknown key is refused: it may be meant as a condition."""
    from profaudit.check.versioned import read_tables

    entries = read_tables(path, "allow list", VERSION, "allow", _REMEDY)
    if not isinstance(entries, list) or not all(map(_has_id, entries)):
        raise InputError(path, "each [[allow]] table needs an id", remedy=_REMEDY)
    for entry in entries:
        for key, value in entry.items():
            if key not in _KEYS:
                raise InputError(path, f"unknown key {key!r}", remedy=f"use {', '.join(_KEYS)}")
            expected, is_sound = _KEYS[key]
            if not is_sound(value):
                cause = f"`{key}` of {entry['id']!r} is {value!r}"
                raise InputError(path, cause, remedy=f"write {expected}")
    return tuple(Allowance(**{k: v for k, v in e.items() if k != "reason"}) for e in entries)


def _has_id(entry: object) -> bool:
    return isinstance(entry, dict) and isinstance(entry.get("id"), str)


def may_pass(
    findings: Sequence[Finding], whole: Size, settings: Settings
) -> tuple[bool, list[Notice]]:
    """Whether they do, and why an entry of the allow list does not hold. `whole` is their size
    together: the bugs that are not on the list share what `--tolerate` gives."""
    from profaudit.ledger import ledger

    notes, rest = [], []
    for finding in findings:
        size = finding.size or whole
        size = replace(size, empties=size.empties or whole.empties)
        entry = ledger().get(finding.id)
        names = {finding.id, entry.form_of} - {""} if entry else {finding.id}
        reasons = [_why_not(each, size) for each in settings.allow if each.id in names]
        if all(reasons):
            rest.append(size)
            notes += [Notice("not-allowed", f"{finding.id} is allowed, but {r}") for r in reasons]
    if not rest:
        return True, []
    sizes = [whole] if len(rest) == len(findings) else rest
    is_tolerated = (
        settings.tolerate is not None
        and sum(size.moved_percent for size in sizes) <= settings.tolerate
        and not any(size.empties or size.lost_hot_functions for size in sizes)
    )
    return is_tolerated, [] if is_tolerated else notes


def _why_not(allowance: Allowance, size: Size) -> str:
    if allowance.expires and date.today() > allowance.expires:
        return f"only until {allowance.expires}"
    if size.empties and not allowance.allow_empty:
        return "not to leave an empty profile or none: that takes `allow_empty = true` in a list"
    if allowance.max_moved is not None and size.moved_percent > allowance.max_moved:
        return f"to move at most {allowance.max_moved:g}% of the weight"
    return ""


def unknown_ids(allow: Sequence[Allowance]) -> Iterator[Notice]:
    """An id that the ledger lacks allows nothing. It is a slip, or from another release."""
    if not allow:
        return
    from difflib import get_close_matches

    from profaudit.ledger import ledger
    from profaudit.ledger.merges.entries import merge_ledger

    known = [*ledger(), *merge_ledger()]
    for name in sorted(each.id for each in allow if each.id not in known):
        guess = "".join(f"; did you mean {n}?" for n in get_close_matches(name, known, 1))
        yield Notice("unknown-id", f"the allowed id {name!r} is not in the ledger{guess}")
