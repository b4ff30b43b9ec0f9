"""Probe profiles: counts by pseudo probe, a marker that clang leaves in each block and call."""

from collections import defaultdict
from itertools import pairwise
from typing import cast

from profref.image.binary import Image
from profref.image.probes import Probe, ProbeNode, ProbeTable
from profref.model.counters import CallSites, CounterProfile, Counters, Range
from profref.model.profile import (
    Attribute,
    Context,
    Frame,
    FunctionProfile,
    Location,
    Profile,
    leaf_frame,
)
from profref.profgen import functions
from profref.profgen.gaps import ProbeGaps
from profref.profgen.options import Options
from profref.profgen.ranges import flatten
from profref.profgen.recursion import CallingFrames
from profref.profgen.tail_calls import TailCalls

ENTRY_PROBE = 1
_WAS_INLINED = Attribute.WAS_INLINED


def inline_chain(node: ProbeNode) -> list[ProbeNode]:
    """`node` and those that it is inlined into, outermost first.

    A call whose probe was lost has index 0. It cannot be named, so the chain ends there.
    """
    chain = [node]
    while chain[-1].parent is not None and chain[-1].call_site != 0:
        chain.append(chain[-1].parent)
    return chain[::-1]


def location_of(probe: Probe) -> Location:
    return Location(probe.index, probe.discriminator)


def flat_profile(counters: Counters, image: Image, probes: ProbeTable, options: Options) -> Profile:
    """One profile for each function. Copies of a probe add up: each is a copy of its block."""
    profile = Profile(probe_based=True)
    zeros = functions.ranges_to_zero_fill(counters, image, options)
    counts: defaultdict[ProbeNode, list[tuple[Probe, int]]] = defaultdict(list)
    for span, count in flatten(counters.ranges, zeros):
        for probe in probes.in_range(*span):
            counts[probe.node].append((probe, count))
    for node, counted in counts.items():
        total = sum(count for _, count in counted)
        for function in _enclosing_profiles(profile, node):
            function.total += total
        for probe, count in counted:
            function.add_body(location_of(probe), count)
            if probe.index == ENTRY_PROBE:
                function.head += count

    for (source, target), count in counters.branches.items():
        callee = functions.callee_at(target, image)
        if callee and (call := probes.call_at(source)):
            caller = _enclosing_profiles(profile, call.node)[-1]
            caller.add_call(Location(call.index), callee, count)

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


class ContextProfiler:
    """One profile for each calling context, where an inlined call is a call like any other."""

    calling_frames = CallingFrames
    tail_calls = TailCalls

    def __init__(
        self, counters: CounterProfile, image: Image, probes: ProbeTable, options: Options
    ) -> None:
        self.profile = Profile(context_sensitive=True, probe_based=True)
        self._counters = cast("dict[CallSites, Counters]", counters.contexts)
        self._image = image
        self._probes = probes
        self._options = options
        self._gaps = ProbeGaps(image, counters)
        infers = options.infer_missing_frames and options.dialect.infers_missing_frames
        self._tail_calls = self.tail_calls(
            counters.all_branches if infers else (), image, options.max_search_depth
        )

    def run(self) -> Profile:
        for sites, counters in self._counters.items():
            self.add(sites, counters)
        return self.profile

    def add(self, sites: CallSites, counters: Counters) -> None:
        """Block probes count the ranges that hold them; call probes count their branches."""
        blocks: defaultdict[ProbeNode, list[tuple[Location, int]]] = defaultdict(list)
        for span, count in counters.ranges.items():
            for node, location in self.blocks_in(span) if count else ():
                blocks[node].append((location, count))
        callers: dict[ProbeNode, CallingFrames] = {}

        for node, counts in blocks.items():
            context, function = self.enter(sites, node, callers)
            # Zeros go to the inlined functions that were sampled, and not to the others: those
            # may be hot in this context after another round of inlining.
            body = function.body = self.zeros_of(node) | function.body
            for location, count in counts:
                body[location] += count
                function.total += count
                if location.line == ENTRY_PROBE:
                    self.count_entries(context, function, node, count)

        for (source, target), count in counters.branches.items():
            if call := self.call_at(source):
                _, function = self.enter(sites, call.node, callers)
                function.add_body(self.location(call.index, 0), count)
                function.total += count
                if callee := self.callee_at(target):
                    function.add_call(self.location(call.index, call.discriminator), callee, count)

    def location(self, index: int, discriminator: int) -> Location:
        return Location(index, discriminator)

    def call_at(self, address: int) -> Probe | None:
        return self._probes.call_at(address)

    def callee_at(self, target: int) -> str | None:
        return functions.callee_at(target, self._image)

    def blocks_in(self, span: Range) -> list[tuple[ProbeNode, Location]]:
        blocks = (probe for probe in self._probes.in_range(*span) if not probe.is_call)
        return [(probe.node, self.location(probe.index, probe.discriminator)) for probe in blocks]

    def zeros_of(self, node: ProbeNode) -> dict[Location, int]:
        return {self.location(probe.index, probe.discriminator): 0 for probe in node.probes}

    def inliners_of(self, node: ProbeNode) -> tuple[Context, bool]:
        """The inlined calls that lead to `node`, and whether they reach the outermost function."""
        chain = inline_chain(node)
        frames = tuple(
            Frame(caller.name, Location(callee.call_site)) for caller, callee in pairwise(chain)
        )
        return frames, chain[0].parent is None

    def frames_of_call(self, site: int) -> tuple[Context, bool]:
        """The frames of a call, inlined ones included, and whether none is missing."""
        call = self.call_at(site)
        if call is None:
            return (), False
        inliners, complete = self.inliners_of(call.node)
        return (*inliners, Frame(call.node.name, Location(call.index))), complete

    def frames_of(self, sites: CallSites) -> Context:
        """A call with no probe cannot be named, so the context starts after the last such."""
        frames: Context = ()
        for more, complete in map(self.frames_of_call, sites):
            frames = frames + more if complete else more
        return frames

    def enter(
        self, sites: CallSites, node: ProbeNode, callers: dict[ProbeNode, CallingFrames]
    ) -> tuple[Context, FunctionProfile]:
        """The context and the profile of a node, when it runs under these calls.

        `callers` keeps their frames by top-level function: the tail calls on the way depend on it.
        """
        inliners, complete = self.inliners_of(node)
        if (top := node.top) not in callers:
            restored = self._tail_calls.restore(sites, address := node.probes[0].address)
            if self._options.exact:
                restored = self._gaps.whole_part(restored, address)
            callers[top] = self.calling_frames(self.frames_of(restored), self._options)
        known = callers[top] if complete else CallingFrames((), self._options)
        context = known.context(inliners, node.name)
        function = self.profile.at(context)
        function.checksum = node.checksum
        if node.parent is not None:
            function.mark(_WAS_INLINED)
        return context, function

    def count_entries(
        self, context: Context, function: FunctionProfile, node: ProbeNode, count: int
    ) -> None:
        """Inlining removed the call's probe, so the callee's entry count stands for it."""
        function.head += count
        if node.parent is not None and len(context) > 1:
            name, site = context[-2]
            inliner = self.profile.at((*context[:-2], leaf_frame(name)))
            inliner.checksum = node.parent.checksum
            inliner.add_body(site, count)
            inliner.add_call(site, node.name, count)
            inliner.total += count
