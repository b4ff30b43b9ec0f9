"""The merge of BOLT's fdata profiles."""

from collections.abc import Iterable

from profref.merge.parts import Agreement, Merged, Mixture, Part, add_branches, add_counts
from profref.model.fdata import Edge, Fdata, Location, Taken


def merge_fdata(parts: Iterable[Part[Fdata]]) -> Merged[Fdata]:
    """llvm-bolt reads the header once, for all the records, so the parts' headers must agree."""
    agreement = Agreement()
    branches: dict[Edge, Taken] = {}
    loads: dict[Edge, int] = {}
    hits: dict[Location, int] = {}
    events: frozenset[str] = frozenset()
    basic = bolted = False
    for part in parts:
        fdata = part.profile
        has_records = fdata.branches or fdata.loads or fdata.hits
        if (
            has_records
            and agreement.holds(Mixture.BASIC, part.name, fdata.basic)
            and agreement.holds(Mixture.BOLTED, part.name, fdata.bolted)
        ):
            basic, bolted = fdata.basic, fdata.bolted
            events |= fdata.events
            add_branches(branches, fdata.branches, part.weight)
            add_counts(loads, fdata.loads, part.weight)
            add_counts(hits, fdata.hits, part.weight)
    return Merged(Fdata(branches, loads, hits, basic, events, bolted), agreement.conflicts)
