"""Where an indirect call leads. The code does not tell, so the sampled branches must."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from functools import cached_property

from profref.image.arch import Kind
from profref.image.binary import Image
from profref.model.counters import CallSites, Counters

_JUMPS = (Kind.JUMP, Kind.CONDITIONAL, Kind.INDIRECT_JUMP)
_JUMPS_PER_CALL = 9
"""With more, under a tenth of a function's counts belong to the call."""


class IndirectCalls:
    def __init__(
        self,
        contexts: Iterable[tuple[CallSites, Counters]],
        image: Image,
        function_at: Callable[[int], Hashable],
    ) -> None:
        self._contexts = contexts
        self._image = image
        self._function_at = function_at

    def is_beyond(self, site: int, function: Hashable) -> bool:
        """Whether tail calls, far more often than the call itself, enter `function` under it.

        Samples can miss a call that lasts long, so it is not enough that none shows the call.
        """
        calls, jumps = self._entries
        return jumps[site, function] > _JUMPS_PER_CALL * calls[site, function]

    @cached_property
    def _entries(self) -> tuple[Counter[tuple[int, Hashable]], Counter[tuple[int, Hashable]]]:
        """By call site and function: how often the call entered it, and a jump under the call."""
        code, function_at = self._image.code, self._function_at
        contexts = list(self._contexts)
        found = map(code.at, {sites[-1] for sites, _ in contexts if sites})
        indirect = {call.address for call in found if call and call.target is None}
        calls, jumps = Counter[tuple[int, Hashable]](), Counter[tuple[int, Hashable]]()
        for sites, counters in contexts:
            is_under = bool(sites) and sites[-1] in indirect
            for (source, target), count in counters.branches.items():
                if source in indirect:
                    calls[source, function_at(target)] += count
                elif is_under and (branch := code.at(source)) and branch.kind in _JUMPS:
                    goal = function_at(target)
                    if goal and goal != function_at(source):
                        jumps[sites[-1], goal] += count
        return calls, jumps
