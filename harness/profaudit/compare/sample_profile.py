"""clang's sample profiles as tables."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import replace
from functools import cache, lru_cache

from profaudit.compare.table import Entry, Kind, Table
from profref.model.profile import Frame, FunctionProfile, Location, Profile, guid

Rename = Callable[[str], str]

_PROPERTIES = ("context_sensitive", "probe_based", "preinlined", "flow_sensitive", "hashed_names")

# Most entries are body counts, and a large profile has millions.
_new, _BODY, _text = tuple.__new__, Kind.BODY, lru_cache(1 << 16)(Location.__str__)


def profile_table(profile: Profile, rename: Rename = str) -> Table:
    table: Table = {}
    caller_text = cache(lambda frame: str(Frame(rename(frame.function), frame.location)))
    for key, function in profile.functions.items():
        name = rename(key[-1].function)
        context = (
            " @ ".join([*map(caller_text, key[:-1]), name]) if profile.context_sensitive else ""
        )
        for entry, count in _entries(function, name, context, rename):
            table[entry] = table.get(entry, 0) + count
    for name in _PROPERTIES:
        if getattr(profile, name):
            table[property_entry(name)] = 1
    for symbol in profile.symbols or ():
        table[Entry(Kind.SYMBOL, place=symbol)] = 1
    return table


def profile_size(profile: Profile) -> tuple[int, int]:
    """The length and the weight of its table, without making it."""
    entries = len(profile_table(replace(profile, functions={}))) + len(profile.functions)
    weight = 0
    for record in profile.functions.values():
        for function in record.walk():
            entries += 1 + bool(function.checksum) + bool(function.attributes) + len(function.body)
            entries += sum(map(len, function.calls.values()))
            weight += sum(function.body.values())
    return entries, weight


def function_weights(
    profile: Profile, false_calls: Collection[tuple[Frame, str]] = ()
) -> Counter[str]:
    """Inlined code counts for the function that it came from. clang never reaches what is nested
    under one of the `false_calls`, which the source lacks."""
    weights: Counter[str] = Counter()
    waiting = list(reversed(profile.functions.values()))
    while waiting:
        function = waiting.pop()
        if weight := sum(function.body.values()):
            weights[function.name] += weight
        for site, callees in function.inlinees.items():
            caller = Frame(function.name, site)
            waiting += (each for each in callees.values() if (caller, each.name) not in false_calls)
    return weights


def property_entry(name: str) -> Entry:
    return Entry(Kind.PROPERTY, place=name.replace("_", "-"))


def _entries(
    record: FunctionProfile, name: str, context: str, rename: Rename
) -> Iterator[tuple[Entry, int]]:
    yield Entry(Kind.HEAD, name, context=context), record.head  # No format stores an inlinee's.
    pending: list[tuple[FunctionProfile, tuple[str, ...]]] = [(record, ())]
    while pending:
        function, inlined = pending.pop()
        yield Entry(Kind.TOTAL, name, "", "", context, inlined), function.total
        if function.checksum:
            yield Entry(Kind.CHECKSUM, name, "", "", context, inlined), function.checksum
        if function.attributes:
            yield Entry(Kind.ATTRIBUTES, name, "", "", context, inlined), int(function.attributes)
        for location, count in function.body.items():
            yield _new(Entry, (_BODY, name, _text(location), "", context, inlined)), count
        for location, targets in function.calls.items():
            for callee, count in targets.items():
                yield Entry(Kind.CALL, name, str(location), rename(callee), context, inlined), count
        for location, callees in function.inlinees.items():
            for callee, inlinee in callees.items():
                pending.append((inlinee, (*inlined, f"{location}: {rename(callee)}")))


def with_attributes_of_any_part(merged: Table, found: Table, parts: Iterable[Table]) -> Table:
    """A merge keeps the attributes of the first part that has a record, and the parts may have been
    merged in any order. So those of `found` are right if some part has them."""
    marks = {e for table in (merged, found) for e in table if e.kind is Kind.ATTRIBUTES}
    differing = {entry for entry in marks if merged.get(entry) != found.get(entry)}
    right = {
        entry
        for part in (parts if differing else ())
        for entry in differing
        if entry._replace(kind=Kind.TOTAL) in part and part.get(entry) == found.get(entry)
    }
    if not right:
        return merged
    kept = {entry: value for entry, value in merged.items() if entry not in right}
    return kept | {entry: found[entry] for entry in right if entry in found}


def unhasher(known: Profile) -> Rename:
    """Turn the names of an MD5 profile back into those that `known` spells out."""
    names = set() if known.hashed_names else set(_names(known))
    by_hash = {str(guid(name)): name for name in names}
    return lambda name: by_hash.get(name, name)


def _names(profile: Profile) -> Iterator[str]:
    for key, record in profile.functions.items():
        yield from (frame.function for frame in key)
        for function in record.walk():
            yield function.name
            for callees in function.calls.values():
                yield from callees
