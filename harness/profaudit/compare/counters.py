"""Range and branch counters as tables."""

from collections.abc import Callable

from profaudit.compare.sample_profile import property_entry
from profaudit.compare.table import Entry, Kind, Table
from profref.model.counters import EXTERNAL, CounterContext, CounterProfile
from profref.model.profile import Frame, context_text

_EXTERNAL = "external"


def counters_table(
    counters: CounterProfile, function_at: Callable[[int], str] = lambda _: ""
) -> Table:
    """`function_at` only groups the entries. A branch from outside belongs to its target."""
    table: Table = {}
    for key, each in counters.contexts.items():
        context = _context_text(key)
        for (first, last), count in each.ranges.items():
            place = f"{_address_text(first)}-{_address_text(last)}"
            table[Entry(Kind.RANGE, function_at(first), place, "", context)] = count
        for (source, target), count in each.branches.items():
            function = function_at(target if source == EXTERNAL else source)
            ends = _address_text(source), _address_text(target)
            table[Entry(Kind.BRANCH, function, *ends, context)] = count
    if table and counters.context_sensitive:
        table[property_entry("context_sensitive")] = 1
    return table


def entry_addresses(entry: Entry) -> tuple[int, int]:
    """The two ends of a range or a branch."""
    ends = entry.place.split("-") if entry.kind is Kind.RANGE else (entry.place, entry.target)
    start, end = (EXTERNAL if text == _EXTERNAL else int(text, 16) for text in ends)
    return start, end


def _address_text(address: int) -> str:
    return _EXTERNAL if address == EXTERNAL else hex(address)


def _context_text(context: CounterContext) -> str:
    frames = tuple(frame for frame in context if isinstance(frame, Frame))
    sites = (_address_text(site) for site in context if isinstance(site, int))
    return context_text(frames) or " @ ".join(sites)
