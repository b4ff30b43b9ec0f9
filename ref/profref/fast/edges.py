"""`bolt.edges.count_edges`, on arrays.

A run that plainly falls through one function only marks its first and last block, so its cost does
not grow with the blocks that it crosses. Every other run, and every odd branch, goes to the rule.
"""

from collections.abc import Iterable, Mapping
from itertools import chain, compress, filterfalse, repeat
from operator import attrgetter, is_not
from typing import Any

import numpy as np

from profref.bolt import edges as rules
from profref.bolt.edges import Edges, Place
from profref.fast.array_memo import Array, Numbers
from profref.fast.pairs import paired, sums
from profref.fast.plain_functions import Analysis, Blocks, Mask, Numbered, addresses_of
from profref.image.arch import Kind
from profref.model.fdata import Aggregate, Arrival, Run, Taken
from profref.model.tuples import many, shared

_MOST = 2**62
"""Sums that stay below this are safe in an array."""


class _Blocks:
    """Those of the simple functions, numbered by address."""

    def __init__(self, functions: Numbered, analysis: Analysis) -> None:
        plain = analysis.plain
        flows = map(analysis.flow, filterfalse(plain.functions.__contains__, functions.all))
        blocks = [block for graph, simple in flows if graph and simple for block in graph.blocks]
        others = Blocks(
            addresses_of(map(attrgetter("start"), blocks)),
            addresses_of(map(attrgetter("last.address"), blocks)),
            np.fromiter(map(attrgetter("leads_to_next"), blocks), np.bool_),
            np.zeros(len(blocks), np.bool_),
        )
        order = np.concatenate([plain.blocks.starts, others.starts]).argsort()
        both: Iterable[Any] = zip(plain.blocks, others, strict=True)
        self.starts, self.lasts, leads_to_next, ends_in_call = Blocks._make(
            np.concatenate(each)[order] for each in both
        )
        self.owners = functions.holding(self.starts)
        self.is_plain = order < len(plain.blocks.starts)
        self.follows_call = np.roll(ends_in_call & leads_to_next, 1)
        """Known only of the blocks of plain functions."""
        self.chains = (~leads_to_next).cumsum() - ~leads_to_next
        """Control can fall from a block to a later one that has the same number here."""

    def holding(self, addresses: Array) -> Numbers:
        """Right only for the addresses in a simple function."""
        return self.starts.searchsorted(addresses, side="right") - 1


class _Runs:
    """As columns."""

    def __init__(self, runs: Mapping[Run, Taken]) -> None:
        sources, starts, ends = zip(*runs, strict=True)
        self.all = list(runs)
        self.has_source = np.fromiter(map(isinstance, sources, repeat(int)), np.bool_)
        self.has_end = np.fromiter(map(is_not, ends, repeat(None)), np.bool_)
        self.sources, self.ends = np.zeros((2, len(runs)), np.uint64)
        self.sources[self.has_source] = addresses_of(compress(sources, self.has_source.tolist()))
        self.ends[self.has_end] = addresses_of(compress(ends, self.has_end.tolist()))
        self.starts = addresses_of(starts)
        self.taken = np.fromiter(chain.from_iterable(runs.values()), np.int64).reshape(-1, 2)


def count_edges(aggregate: Aggregate, analysis: Analysis, *, exact: bool = False) -> Edges:
    most = sum(chain.from_iterable(aggregate.runs.values()))
    longest = max((each.size for each in analysis.sampled), default=0)
    if not analysis.program.bat and 0 < most * longest < _MOST:
        functions = Numbered(analysis.sampled)
        if len((blocks := _Blocks(functions, analysis)).starts):
            return _Counting(aggregate, analysis, functions, blocks).edges(exact)
    return rules.count_edges(aggregate, analysis, exact=exact)


class _Counting:
    def __init__(
        self, aggregate: Aggregate, analysis: Analysis, functions: Numbered, blocks: _Blocks
    ) -> None:
        self._aggregate, self._analysis = aggregate, analysis
        self._functions, self._blocks = functions, blocks
        self._runs = runs = _Runs(aggregate.runs)
        self._senders = np.where(runs.has_source, functions.holding(runs.sources), -1)
        self._owners = functions.holding(runs.starts)
        self._firsts, self._lasts = blocks.holding(runs.starts), blocks.holding(runs.ends)
        self._is_at_block = blocks.starts[self._firsts] == runs.starts
        self._returns = self._find_returns()

    def edges(self, exact: bool) -> Edges:
        runs, analysis = self._runs, self._analysis
        is_edge = runs.has_source & (analysis.dialect.returns_are_edges | ~self._returns)
        is_inside = (self._senders >= 0) & (self._owners >= 0)
        is_plain = self._find_plain_runs()
        edges = Edges(self._plain_edges(is_edge & is_inside, is_plain))
        self._add_lengths(edges, is_plain)

        odd = is_edge & ~is_inside
        for source, target, taken in zip(
            runs.sources[odd].tolist(),
            runs.starts[odd].tolist(),
            runs.taken[odd].tolist(),
            strict=True,
        ):
            rules.add_branch(edges, source, target, Taken(*taken), analysis)
        for number in np.flatnonzero(runs.has_end & ~is_plain).tolist():
            run, count = runs.all[number], int(runs.taken[number, 0])
            is_return = bool(self._returns[number]) or run.source is Arrival.BY_RETURN
            rules.add_run(edges, run, int(runs.ends[number]), count, is_return, analysis, exact)
        return edges

    def _find_returns(self) -> Mask:
        runs, analysis, kind = self._runs, self._analysis, Kind.RETURN
        functions, plain = self._functions.all, analysis.plain
        has_graph = [f in plain.functions or analysis.flow(f).graph is not None for f in functions]
        unplain = filterfalse(plain.functions.__contains__, compress(functions, has_graph))
        bodies = map(analysis.program.body, unplain)
        known = [each.address for body in bodies for each in body.branches if each.kind is kind]
        known += plain.returns.tolist()
        is_known = np.array([*has_graph, False])[self._senders]
        others = filter(analysis.is_return, set(runs.sources[runs.has_source & ~is_known].tolist()))
        stated = addresses_of([*others, *self._aggregate.returns])
        found: Mask = is_known & np.isin(runs.sources, addresses_of(known)) | np.isin(
            runs.sources, stated
        )
        return found & runs.has_source

    def _find_plain_runs(self) -> Mask:
        runs, blocks, owners, firsts = self._runs, self._blocks, self._owners, self._firsts
        is_plain: Mask = runs.has_source & runs.has_end & (runs.taken[:, 0] > 0)
        is_plain &= (runs.starts <= runs.ends) & (owners == self._functions.holding(runs.ends))
        is_plain &= (owners == blocks.owners[firsts]) & (blocks.starts[firsts] <= runs.starts)
        is_plain &= blocks.chains[firsts] == blocks.chains[self._lasts]
        # A return from itself, or an arrival at a later block, may continue a call.
        is_own = self._senders == owners
        is_at_later_block = self._is_at_block & (runs.starts != self._functions.starts[owners])
        is_plain &= ~np.where(
            blocks.is_plain[firsts],
            is_own & self._returns & self._is_at_block & blocks.follows_call[firsts],
            np.where(is_own, self._returns, is_at_later_block),
        )
        return is_plain

    def _plain_edges(self, is_branch: Mask, is_run: Mask) -> dict[tuple[Place, Place], Taken]:
        runs, blocks = self._runs, self._blocks
        changes = np.zeros((len(blocks.starts), 2), np.int64)
        is_from_outside = self._senders != self._owners
        continues_call = self._is_at_block & blocks.follows_call[self._firsts] & is_from_outside
        np.add.at(changes[:, 0], (self._firsts - continues_call)[is_run], runs.taken[is_run, 0])
        np.subtract.at(changes[:, 0], self._lasts[is_run], runs.taken[is_run, 0])
        passes = changes.cumsum(axis=0)
        left = np.flatnonzero(passes[:, 0])
        ends = runs.sources[is_branch], blocks.lasts[left], runs.starts[is_branch]
        addresses, numbers = np.unique(
            np.concatenate([*ends, blocks.starts[left + 1]]), return_inverse=True
        )
        sources, targets, taken = sums(
            paired(*numbers.astype(np.uint64).reshape(2, -1)),
            np.concatenate([runs.taken[is_branch], passes[left]]),
        )
        place = self._places(addresses).__getitem__
        pairs = zip(map(place, sources.tolist()), map(place, targets.tolist()), strict=True)
        return dict(zip(pairs, shared(Taken, *taken.T.tolist()), strict=True))

    def _places(self, addresses: Array) -> list[Place]:
        functions = self._functions
        numbers = functions.holding(addresses)
        offsets = addresses - functions.starts[numbers]
        return many(Place, map(functions.all.__getitem__, numbers.tolist()), offsets.tolist())

    def _add_lengths(self, edges: Edges, is_run: Mask) -> None:
        runs, functions = self._runs, self._functions.all
        counts, lengths = runs.taken[is_run, 0], (runs.ends - runs.starts)[is_run].view(np.int64)
        totals = np.zeros(len(functions), np.int64)
        np.add.at(totals, self._owners[is_run], counts * lengths)
        edges.bytes_run.update(dict(zip(functions, totals.tolist(), strict=True)))
        edges.runs += int(counts.sum())
