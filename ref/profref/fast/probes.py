"""`profgen.probes` for contexts. Many of them share each range, branch and caller."""

from profref.fast.remember import remembered
from profref.fast.symbolizing import CallingFrames
from profref.image.binary import Image
from profref.image.probes import ProbeNode, ProbeTable
from profref.model.counters import Branch, CallSites, CounterProfile, Counters, Range
from profref.model.profile import Context, FunctionProfile, Location
from profref.profgen import probes, recursion, tail_calls
from profref.profgen.options import Options

_Blocks = tuple[ProbeNode, list[Location], list[Location]]
"""A node, a row of its blocks in a range, and those of them that are its entry."""
_Call = tuple[ProbeNode, Location, Location, str | None]
"""A node, where the call is counted, where its target is, and the callee."""


class TailCalls(tail_calls.TailCalls):
    between = remembered(tail_calls.TailCalls.between)

    def restore(self, sites: CallSites, address: int) -> CallSites:
        has_gap = self._jumps and any(map(self.between, sites, (*sites[1:], address)))
        return super().restore(sites, address) if has_gap else sites


class ContextProfiler(probes.ContextProfiler):
    calling_frames = CallingFrames
    tail_calls = TailCalls

    location = remembered(probes.ContextProfiler.location)
    zeros_of = remembered(probes.ContextProfiler.zeros_of)
    inliners_of = remembered(probes.ContextProfiler.inliners_of)
    frames_of_call = remembered(probes.ContextProfiler.frames_of_call)

    def __init__(
        self, counters: CounterProfile, image: Image, table: ProbeTable, options: Options
    ) -> None:
        super().__init__(counters, image, table, options)
        self._blocks = {span: self._group_blocks(span) for span in sorted(counters.all_ranges)}
        self._calls = {branch: self._find_call(branch) for branch in counters.all_branches}
        self._frames: dict[CallSites, Context] = {(): ()}

    def add(self, sites: CallSites, counters: Counters) -> None:
        callers: dict[ProbeNode, recursion.CallingFrames] = {}
        contexts: dict[ProbeNode, Context] = {}
        entered: dict[ProbeNode, FunctionProfile] = {}
        entries: dict[ProbeNode, int] = {}
        blocks, calls = self._blocks, self._calls
        for span, count in counters.ranges.items():
            for node, locations, entry_blocks in blocks[span] if count else ():
                function = entered.get(node)
                if function is None:
                    contexts[node], function = self.enter(sites, node, callers)
                    function.body = self.zeros_of(node) | function.body
                    entered[node] = function
                body = function.body
                for location in locations:
                    body[location] += count
                    function.total += count
                if entry_blocks:
                    entries[node] = entries.get(node, 0) + count * len(entry_blocks)
        for node, count in entries.items():
            self.count_entries(contexts[node], entered[node], node, count)
        for branch, count in counters.branches.items():
            if call := calls[branch]:
                node, location, site, callee = call
                function = entered.get(node) or self.enter(sites, node, callers)[1]
                function.add_body(location, count)
                function.total += count
                if callee:
                    function.add_call(site, callee, count)

    def frames_of(self, sites: CallSites) -> Context:
        frames = self._frames.get(sites)
        if frames is None:
            outer = self._frames.get(sites[:-1])
            more, complete = self.frames_of_call(sites[-1])
            frames = outer + more if complete and outer is not None else super().frames_of(sites)
            self._frames[sites] = frames
        return frames

    def _group_blocks(self, span: Range) -> list[_Blocks]:
        groups: list[_Blocks] = []
        for probe in self._probes.in_range(*span):
            if probe.is_call:
                continue
            if not groups or groups[-1][0] is not probe.node:
                groups.append((probe.node, [], []))
            location = self.location(probe.index, probe.discriminator)
            groups[-1][1].append(location)
            if location.line == probes.ENTRY_PROBE:
                groups[-1][2].append(location)
        return groups

    def _find_call(self, branch: Branch) -> _Call | None:
        call = self.call_at(branch[0])
        if call is None:
            return None
        places = self.location(call.index, 0), self.location(call.index, call.discriminator)
        return call.node, *places, self.callee_at(branch[1])
