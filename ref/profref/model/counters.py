"""Range and branch counters: llvm-profgen's unsymbolized profile. Addresses are ELF addresses."""

from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from operator import itemgetter

from profref.model.profile import Context, Frame

EXTERNAL = 1
"""Stands for every address that does not start one of the binary's instructions."""

Range = tuple[int, int]
"""The first and last instruction of code that ran with no taken branch."""

Branch = tuple[int, int]
"""Source and target."""

CallSites = tuple[int, ...]
"""The addresses of the calls that led to a function, outermost first."""

CounterContext = CallSites | Context
"""Call sites where the binary has probes, source frames where it has lines; empty if unknown."""


@dataclass(slots=True)
class Counters:
    ranges: defaultdict[Range, int] = field(default_factory=lambda: defaultdict(int))
    branches: defaultdict[Branch, int] = field(default_factory=lambda: defaultdict(int))


@dataclass
class CounterProfile:
    """Counters by calling context. Unless it is context-sensitive, the only key is `()`."""

    contexts: dict[CounterContext, Counters] = field(default_factory=dict)
    context_sensitive: bool = False
    inlined: set[Context] = field(default_factory=set)
    """Source contexts whose last function ran inlined. The text format does not keep this."""
    called: set[Context] = field(default_factory=set)
    """Source contexts whose last function ran out of line. A context can be in both sets."""
    false_calls: set[tuple[Frame, str]] = field(default_factory=set)
    """A call site, and a function that stacks show right under it although it calls another."""

    @cached_property
    def all_ranges(self) -> frozenset[Range]:
        """Those of any context, once the counting is over."""
        return frozenset[Range]().union(*(each.ranges for each in self.contexts.values()))

    @cached_property
    def all_branches(self) -> frozenset[Branch]:
        return frozenset[Branch]().union(*(each.branches for each in self.contexts.values()))

    @cached_property
    def all_call_sites(self) -> frozenset[int]:
        sites = (context for context in self.contexts if context and isinstance(context[0], int))
        return frozenset[int]().union(*sites)

    @cached_property
    def all_addresses(self) -> list[int]:
        """In order: the call sites, the starts of the ranges and both ends of the branches."""
        starts = map(itemgetter(0), self.all_ranges)
        return sorted(self.all_call_sites.union(starts, *self.all_branches))
