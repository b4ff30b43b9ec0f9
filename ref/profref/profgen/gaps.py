"""Frames that a stack lacks: that of a function which made a tail call, or kept no frame pointer.

With lines, LLVM takes such a stack as it is, and so counts calls that never happened.
"""

from collections.abc import Iterable
from itertools import pairwise

from profref.model.counters import CallSites
from profref.model.profile import Frame
from profref.profgen.source import Source


class Gaps:
    """Only a direct call tells which function must come next."""

    def __init__(self, source: Source, stacks: Iterable[CallSites]) -> None:
        self._source = source
        self._seen: dict[tuple[int, str], bool] = {}
        steps: set[tuple[int, int]] = set()
        for sites in stacks:
            steps.update(pairwise(sites))
        self._gaps = {step for step in steps if self.lies_between(step[0], self._owner(step[1]))}

    def lies_between(self, site: int, function: str) -> bool:
        """Whether one does, if a stack has `function` right under the call at `site`."""
        if (site, function) not in self._seen:
            call = self._source.image.code.at(site)
            called = self._owner(call.target) if call and call.target is not None else ""
            differs = called.partition(".")[0] != function.partition(".")[0]
            self._seen[site, function] = bool(called and function) and differs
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
