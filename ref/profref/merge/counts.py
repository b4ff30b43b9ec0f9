"""The sum of several recordings, each counted by ELF address. One conversion goes on from there."""

from collections.abc import Iterable

from profref.merge.parts import Agreement, Merged, Mixture, Part, add_branches, add_counts
from profref.model.counters import CounterProfile, Counters
from profref.model.fdata import Aggregate, Run, Taken


def merge_counters(parts: Iterable[Part[CounterProfile]]) -> Merged[CounterProfile]:
    merged, agreement = CounterProfile(), Agreement()
    for part in parts:
        counted = part.profile
        has_counts = any(each.ranges or each.branches for each in counted.contexts.values())
        if has_counts and agreement.holds(Mixture.CONTEXTS, part.name, counted.context_sensitive):
            merged.context_sensitive = counted.context_sensitive
            merged.inlined |= counted.inlined
            merged.called |= counted.called
            merged.false_calls |= counted.false_calls
            for context, counters in counted.contexts.items():
                total = merged.contexts.setdefault(context, Counters())
                add_counts(total.ranges, counters.ranges, part.weight)
                add_counts(total.branches, counters.branches, part.weight)
    return Merged(merged, agreement.conflicts)


def merge_aggregates(aggregates: Iterable[Aggregate]) -> Aggregate:
    runs: dict[Run, Taken] = {}
    hits: dict[int, int] = {}
    loads: dict[tuple[int, int], int] = {}
    returns: frozenset[int] = frozenset()
    events: frozenset[str] = frozenset()
    for each in aggregates:
        add_branches(runs, each.runs, 1)
        add_counts(hits, each.hits, 1)
        add_counts(loads, each.loads, 1)
        returns, events = returns | each.returns, events | each.events
    return Aggregate(runs, returns, hits, loads, events)
