"""Where an indirect call leads. The code does not tell, so the sampled branches must."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from functools import cached_property

from profref.image.arch import Kind
from profref.image.binary import Image
from profref.model.counters import Branch

_JUMPS = (Kind.JUMP, Kind.CONDITIONAL, Kind.INDIRECT_JUMP)


class IndirectCalls:
    def __init__(
        self, branches: Iterable[Branch], image: Image, function_at: Callable[[int], Hashable]
    ) -> None:
        self._branches = branches
        self._image = image
        self._function_at = function_at
        self._beyond: dict[int, set[Hashable]] = {}

    def beyond(self, site: int) -> set[Hashable]:
        """The functions that the call reaches by tail calls alone.

        Samples can miss a call that lasts long, so it is not enough that none shows the call.
        """
        if site not in self._beyond:
            callees, jumps = self._sampled
            reached, frontier = set(), callees[site]
            while frontier:
                reached |= frontier
                frontier = {goal for each in frontier for goal in jumps[each]} - reached
            self._beyond[site] = reached - callees[site]
        return self._beyond[site]

    @cached_property
    def _sampled(self) -> tuple[dict[int, set[Hashable]], dict[Hashable, set[Hashable]]]:
        """The functions that each indirect call entered, and that each function jumped to."""
        callees: defaultdict[int, set[Hashable]] = defaultdict(set)
        jumps: defaultdict[Hashable, set[Hashable]] = defaultdict(set)
        for source, target in set(self._branches):
            if (branch := self._image.code.at(source)) and (goal := self._function_at(target)):
                if branch.kind is Kind.CALL and branch.target is None:
                    callees[source].add(goal)
                elif branch.kind in _JUMPS:
                    jumps[self._function_at(source)].add(goal)
        return callees, jumps
