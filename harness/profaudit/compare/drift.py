"""How far the weight has moved between source functions, wherever their code now lies.

Inlining moves a function's counts into its callers' records, and splitting moves them under other
symbols, so two builds put one workload's counts in different places. Here each count goes back to
the function that it was written in.
"""

import re
from collections import Counter
from dataclasses import dataclass
from functools import cache

from profaudit.compare.table import WEIGHTS, Entry, Kind, Table
from profref.image.names import unsuffixed
from profref.model.profile import Attribute

MOVES_KEPT = 50

_LOCAL_MARK = re.compile(r"(?:/.*)?/\d+$|(?:(?:/.*)?/\d+)?\(\*\d+\)$")


@dataclass(frozen=True, slots=True)
class Move:
    """A source function's share of each profile's weight, from 0 to 1."""

    function: str
    before: float
    after: float


@dataclass(frozen=True, slots=True)
class Drift:
    overlap: float
    """From 0 to 1: the sum, over all source functions, of the smaller of its two shares."""
    moves: tuple[Move, ...] = ()
    """The largest, largest first."""


def drift(before: Table, after: Table) -> Drift | None:
    """None if a profile has no count in a named function."""
    old, new = _weights(before), _weights(after)
    old_total, new_total = old.total(), new.total()
    if not old_total or not new_total:
        return None
    shared = sum(min(count * new_total, new[name] * old_total) for name, count in old.items())
    moves = [
        Move(name, old[name] / old_total, new[name] / new_total)
        for name in old | new
        if old[name] * new_total != new[name] * old_total
    ]
    moves.sort(key=lambda move: (-abs(move.after - move.before), move.function))
    return Drift(shared / (old_total * new_total), tuple(moves[:MOVES_KEPT]))


@cache
def source_name(name: str) -> str:
    """Without what llvm-bolt adds to a local name, and the suffixes of parts and clones."""
    return unsuffixed(_LOCAL_MARK.sub("", name))


def _weights(table: Table) -> Counter[str]:
    copies = {
        (entry.function, entry.inlined)
        for entry, value in table.items()
        if entry.kind is Kind.ATTRIBUTES
        and entry.inlined
        and value & Attribute.DUPLICATED_INTO_BASE
    }

    def is_copy(entry: Entry) -> bool:
        """The function's own record has these counts too."""
        depths = range(1, len(entry.inlined) + 1)
        return any((entry.function, entry.inlined[:depth]) in copies for depth in depths)

    weights: Counter[str] = Counter()
    for entry, count in table.items():
        if count and entry.kind in WEIGHTS and entry.function and not (copies and is_copy(entry)):
            weights[source_name(entry.innermost)] += count
    return weights
