"""Frames that a stack lacks: that of a function which made a tail call, or kept no frame pointer.

With lines, LLVM takes such a stack as it is, and so counts calls that never happened. With
probes it puts some frames back, and nests the callee under the wrong call where it cannot.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import pairwise
from operator import itemgetter
from typing import cast

from profref.image.binary import Image
from profref.model.counters import CallSites, CounterProfile, Counters
from profref.model.profile import Frame, Location
from profref.profgen.indirect_calls import IndirectCalls
from profref.profgen.source import Source


class Gaps:
    """A call's target is the function that must come next on the stack."""

    def __init__(self, source: Source, contexts: Sequence[tuple[CallSites, Counters]]) -> None:
        self._source = source
        self._indirect = IndirectCalls(contexts, source.image, self._owner)
        self._seen: dict[tuple[int, str], bool] = {}
        steps: set[tuple[int, int]] = set()
        for sites, _ in contexts:
            steps.update(pairwise(sites))
        self._gaps = {step for step in steps if self.lies_between(step[0], self._owner(step[1]))}

    def lies_between(self, site: int, function: str) -> bool:
        """Whether one does, if a stack has `function` right under the call at `site`."""
        if (site, function) not in self._seen:
            call = self._source.image.code.at(site)
            if call and call.target is not None:
                called = self._owner(call.target)
                differs = called.partition(".")[0] != function.partition(".")[0]
                self._seen[site, function] = bool(called and function) and differs
            else:
                self._seen[site, function] = self._indirect.is_beyond(site, function)
        return self._seen[site, function]

    def whole_part(self, sites: CallSites) -> CallSites:
        """The calls under the innermost gap."""
        after = (depth for depth, step in enumerate(pairwise(sites), 1) if step in self._gaps)
        return sites[max(after, default=0) :]

    def false_calls(self) -> set[tuple[Frame, str]]:
        """Of all that were asked about. A line can hold several calls, so one may be true."""
        calls: dict[bool, set[tuple[Frame, str]]] = {True: set(), False: set()}
        for (site, function), is_gap in self._seen.items():
            calls[is_gap].update((frame, function) for frame in self._source.frames_at(site)[-1:])
        return calls[True] - calls[False]

    def _owner(self, address: int) -> str:
        frames = self._source.frames_at(address)
        return frames[0].function if frames else ""


class ProbeGaps:
    """With probes, a gap stays where the tail calls across it are not known, or not unique."""

    def __init__(self, image: Image, counters: CounterProfile) -> None:
        self._image = image
        self._counters = counters
        self._contexts = cast("dict[CallSites, Counters]", counters.contexts).items()
        self._indirect = IndirectCalls(self._contexts, image, image.functions.at)

    def lies_between(self, site: int, address: int) -> bool:
        """A call of code with no probes, such as a linker's stub, says nothing of the source."""
        call, probes = self._image.code.at(site), self._image.probes
        reached = self._image.functions.at(address)
        if not (call and probes and reached):
            return False
        if call.target is None:
            return self._indirect.is_beyond(site, reached)
        called = self._image.functions.range_at(call.target)
        return called is not None and called.function is not reached and probes.any_in(called)

    def whole_part(self, sites: CallSites, address: int) -> CallSites:
        steps = enumerate(pairwise((*sites, address)), 1)
        return sites[max((depth for depth, step in steps if self.lies_between(*step)), default=0) :]

    def false_calls(self) -> set[tuple[Frame, str]]:
        """Those that the contexts would show if no tail call were restored.

        The inlined copies of one call can have different targets, so one of them may be true.
        """
        starts: defaultdict[int, set[int]] = defaultdict(set)
        steps: set[tuple[int, int]] = set()
        for sites, counted in self._contexts:
            if sites:
                starts[sites[-1]].update(map(itemgetter(0), counted.ranges))
                steps.update(pairwise(sites))
        for site, addresses in starts.items():
            steps.update((site, part.start) for part in self._image.functions.ranges_at(addresses))
        gaps = {step for step in steps if self.lies_between(*step)}
        if not gaps:
            return set()
        return self._calls(gaps) - self._calls((steps | self._counters.all_branches) - gaps)

    def _calls(self, steps: Iterable[tuple[int, int]]) -> set[tuple[Frame, str]]:
        probes, range_at = self._image.probes, self._image.functions.range_at
        return {
            (Frame(call.node.name, Location(call.index)), callee)
            for site, address in steps
            if probes and (call := probes.call_at(site)) and (part := range_at(address))
            if (callee := probes.first_owner(part))
        }
