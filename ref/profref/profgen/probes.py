"""Probe profiles: counts by pseudo probe, a marker that clang leaves in each block and call."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import cache
from itertools import pairwise
from typing import cast

from profref.image.binary import Image
from profref.image.probes import Probe, ProbeNode, ProbeTable
from profref.model.counters import CallSites, CounterProfile, Counters, Range
from profref.model.profile import Attribute, Context, Frame, FunctionProfile, Location, Profile
from profref.profgen import functions
from profref.profgen.options import Options
from profref.profgen.ranges import flatten
from profref.profgen.recursion import CallingFrames
from profref.profgen.tail_calls import TailCalls

ENTRY_PROBE = 1

_shared_location = cache(Location)


def inline_chain(node: ProbeNode) -> list[ProbeNode]:
    """`node` and those that it is inlined into, outermost first.

    A call whose probe was lost has index 0. It cannot be named, so the chain ends there.
    """
    chain = [node]
    while chain[-1].parent is not None and chain[-1].call_site != 0:
        chain.append(chain[-1].parent)
    return chain[::-1]


def location_of(probe: Probe) -> Location:
    return _shared_location(probe.index, probe.discriminator)


def flat_profile(counters: Counters, image: Image, probes: ProbeTable, options: Options) -> Profile:
    """One profile for each function. Copies of a probe add up: each is a copy of its block."""
    profile = Profile(probe_based=True)
    zeros = functions.ranges_to_zero_fill(counters, image, options)
    enclosing = cache(lambda node: _enclosing_profiles(profile, node))
    for span, count in flatten(counters.ranges, zeros):
        for probe in probes.in_range(*span):
            for function in enclosing(probe.node):
                function.total += count
            function.add_body(location_of(probe), count)
            if probe.index == ENTRY_PROBE:
                function.head += count

    for (source, target), count in counters.branches.items():
        callee = functions.callee_at(target, image)
        if callee and (call := probes.call_at(source)):
            enclosing(call.node)[-1].add_call(Location(call.index), callee, count)

    for function in profile.functions.values():
        functions.raise_to_call_counts(function)
        if options.update_total_samples:
            functions.recompute_totals(function)
    return profile


def _enclosing_profiles(profile: Profile, node: ProbeNode) -> list[FunctionProfile]:
    chain: list[FunctionProfile] = []
    for link in inline_chain(node):
        if chain:
            chain.append(chain[-1].inlinee(Location(link.call_site), link.name))
        else:
            chain.append(profile.at((Frame(link.name),)))
        chain[-1].checksum = link.checksum
    return chain


def context_profile(
    counters: CounterProfile, image: Image, probes: ProbeTable, options: Options
) -> Profile:
    """One profile for each calling context, where an inlined call is a call like any other."""
    builder = _ContextProfileBuilder(counters, image, probes, options)
    for sites, counted in cast("dict[CallSites, Counters]", counters.contexts).items():
        builder.add(sites, counted)
    return builder.profile


class _ContextProfileBuilder:
    def __init__(
        self, counters: CounterProfile, image: Image, probes: ProbeTable, options: Options
    ) -> None:
        self.profile = Profile(context_sensitive=True, probe_based=True)
        self._probes = probes
        self._options = options
        branches = {branch for counted in counters.contexts.values() for branch in counted.branches}
        self._tail_calls = TailCalls(
            branches if options.infer_missing_frames else (), image, options.max_search_depth
        )
        self._call_at = cache(probes.call_at)
        self._callee_at = cache(lambda target: functions.callee_at(target, image))
        self._blocks_in = cache(self._find_blocks)
        self._inliners = cache(_inlining_frames)
        self._zeros = cache(lambda node: dict.fromkeys(map(location_of, node.probes), 0))
        self._top = cache(lambda node: node.top)
        self._call_frames = cache(self._find_call_frames)

    def add(self, sites: CallSites, counters: Counters) -> None:
        """Block probes count the ranges that hold them; call probes count their branches."""
        callers: dict[ProbeNode, CallingFrames] = {}

        @cache
        def enter(node: ProbeNode) -> tuple[Context, FunctionProfile]:
            top = self._top(node)
            if top not in callers:
                restored = self._tail_calls.restore(sites, node.probes[0].address)
                callers[top] = CallingFrames(self._frames_of(restored), self._options)
            return self._enter(callers[top], node)

        for node, counts in self._block_counts(counters.ranges).items():
            context, function = enter(node)
            # Zeros go to the inlined functions that were sampled, and not to the others: those
            # may be hot in this context after another round of inlining.
            body = function.body = self._zeros(node) | function.body
            for location, count in counts.items():
                body[location] += count
                if location.line == ENTRY_PROBE:
                    function.head += count
                    self._credit_inliner(context, node, count)
            function.total += sum(counts.values())

        for (source, target), count in counters.branches.items():
            if call := self._call_at(source):
                _, function = enter(call.node)
                function.add_body(_shared_location(call.index, 0), count)
                function.total += count
                if callee := self._callee_at(target):
                    function.add_call(location_of(call), callee, count)

    def _find_blocks(self, span: Range) -> list[tuple[ProbeNode, Location]]:
        return [(p.node, location_of(p)) for p in self._probes.in_range(*span) if not p.is_call]

    def _block_counts(self, ranges: Mapping[Range, int]) -> dict[ProbeNode, dict[Location, int]]:
        counts: defaultdict[ProbeNode, dict[Location, int]] = defaultdict(lambda: defaultdict(int))
        for span, count in ranges.items():
            for node, location in self._blocks_in(span) if count else ():
                counts[node][location] += count
        return counts

    def _find_call_frames(self, site: int) -> tuple[Context, bool]:
        """The frames of a call, inlined ones included, and whether none is missing."""
        call = self._call_at(site)
        if call is None:
            return (), False
        inliners, complete = self._inliners(call.node)
        return (*inliners, Frame(call.node.name, Location(call.index))), complete

    def _frames_of(self, sites: Iterable[int]) -> Context:
        """A call with no probe cannot be named, so the context starts after the last such."""
        frames: Context = ()
        for more, complete in map(self._call_frames, sites):
            frames = frames + more if complete else more
        return frames

    def _enter(self, callers: CallingFrames, node: ProbeNode) -> tuple[Context, FunctionProfile]:
        inliners, complete = self._inliners(node)
        context = (callers if complete else CallingFrames((), self._options)).context(
            inliners, node.name
        )
        function = self.profile.at(context)
        function.checksum = node.checksum
        if node.parent is not None:
            function.attributes |= Attribute.WAS_INLINED
        return context, function

    def _credit_inliner(self, context: Context, node: ProbeNode, count: int) -> None:
        """Inlining removed the call's probe, so the callee's entry count stands for it."""
        if node.parent is not None and len(context) > 1:
            name, site = context[-2]
            inliner = self.profile.at((*context[:-2], Frame(name)))
            inliner.checksum = node.parent.checksum
            inliner.add_body(site, count)
            inliner.add_call(site, node.name, count)
            inliner.total += count


def _inlining_frames(node: ProbeNode) -> tuple[Context, bool]:
    """The inlined calls that lead to `node`, and whether they reach the outermost function."""
    chain = inline_chain(node)
    frames = tuple(
        Frame(caller.name, Location(callee.call_site)) for caller, callee in pairwise(chain)
    )
    return frames, chain[0].parent is None
