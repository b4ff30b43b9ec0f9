"""clang's sample profiles as tables."""

from collections.abc import Callable, Iterator

from profaudit.compare.table import Entry, Kind, Table
from profref.model.profile import Frame, FunctionProfile, Profile, context_text, guid

Rename = Callable[[str], str]

_PROPERTIES = ("context_sensitive", "probe_based", "preinlined", "flow_sensitive", "hashed_names")


def profile_table(profile: Profile, rename: Rename = str) -> Table:
    table: Table = {}
    for key, function in profile.functions.items():
        frames = tuple(Frame(rename(frame.function), frame.location) for frame in key)
        context = context_text(frames) if profile.context_sensitive else ""
        for entry, count in _entries(function, frames[-1].function, context, rename):
            table[entry] = table.get(entry, 0) + count
    for name in _PROPERTIES:
        if getattr(profile, name):
            table[property_entry(name)] = 1
    for symbol in profile.symbols or ():
        table[Entry(Kind.SYMBOL, place=symbol)] = 1
    return table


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
            yield Entry(Kind.BODY, name, str(location), "", context, inlined), count
        for location, targets in function.calls.items():
            for callee, count in targets.items():
                yield Entry(Kind.CALL, name, str(location), rename(callee), context, inlined), count
        for location, callees in function.inlinees.items():
            for callee, inlinee in callees.items():
                pending.append((inlinee, (*inlined, f"{location}: {rename(callee)}")))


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
