"""Restoring the frames that tail calls take off the stack.

If `a` calls `b` and `b` jumps to `c`, the stack shows `a` above `c`. When the sampled tail calls
lead from `b` to `c` in exactly one way, the frames on that way are put back.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import islice

from profref.image.arch import Instruction, Kind
from profref.image.binary import Image
from profref.image.functions import Function
from profref.model.counters import Branch, CallSites

_MAY_ENTER = frozenset({Kind.CALL, Kind.JUMP, Kind.INDIRECT_JUMP})


class TailCalls:
    def __init__(self, branches: Iterable[Branch], image: Image, max_depth: int) -> None:
        self._image = image
        self._max_depth = max_depth
        self._callees: defaultdict[int, set[Function]] = defaultdict(set)
        self._jumps: defaultdict[Function, set[tuple[int, Function]]] = defaultdict(set)
        self._jumpers: defaultdict[Function, set[Function]] = defaultdict(set)
        for source, target in branches:
            self._note(source, target)

    def restore(self, sites: CallSites, address: int) -> CallSites:
        """The call sites that led to `address`, with the tail calls between them."""
        restored: list[int] = []
        for site, reached in zip(sites, (*sites[1:], address), strict=False):
            restored.append(site)
            restored += self.between(site, reached)
        return tuple(restored)

    def _note(self, source: int, target: int) -> None:
        instruction = self._image.code.at(source)
        if instruction is None or instruction.kind not in _MAY_ENTER:
            return
        origin, goal = map(self._image.functions.range_at, (source, target))
        if origin is None or goal is None:
            return
        if instruction.kind is Kind.CALL:
            self._callees[source].add(goal.function)
        elif origin.function is not goal.function and self._may_leave(instruction, origin.function):
            self._jumps[origin.function].add((source, goal.function))
            self._jumpers[goal.function].add(origin.function)

    def _may_leave(self, jump: Instruction, function: Function) -> bool:
        """By the code, whatever the trace says. A conditional jump is not taken for a tail call."""
        if jump.kind is not Kind.JUMP or jump.target is None:
            return jump.kind is Kind.INDIRECT_JUMP
        part = self._image.functions.range_at(jump.target)
        return part is not None and part.function is not function

    def between(self, site: int, address: int) -> CallSites:
        """The tail calls from the call at `site` to the function at `address`, if unique."""
        part = self._image.functions.range_at(address)
        callees = self._callees.get(site, ())
        if part is None or part.function in callees:
            return ()
        ways = (way for callee in callees for way in self._ways(callee, part.function))
        first_two = list(islice(ways, 2))
        return first_two[0] if len(first_two) == 1 else ()

    def _ways(self, start: Function, goal: Function) -> Iterator[CallSites]:
        """Every chain of tail calls from `start` to `goal` that visits no function twice."""
        pending: list[tuple[Function, CallSites, frozenset[Function]]] = [(start, (), frozenset())]
        while pending:
            function, way, visited = pending.pop()
            if function is goal:
                yield way
                continue
            visited |= {function}
            # Only steps that can still arrive are taken, so the search never wanders.
            viable = self._within_reach(goal, self._max_depth - len(way) - 1, visited)
            for jump, callee in self._jumps.get(function, ()):
                if callee in viable:
                    pending.append((callee, (*way, jump), visited))

    def _within_reach(
        self, goal: Function, steps: int, avoiding: frozenset[Function]
    ) -> set[Function]:
        """The functions from which at most `steps` tail calls lead to `goal`."""
        reached: set[Function] = set()
        frontier = {goal}
        while frontier and steps >= 0:
            reached |= frontier
            frontier = {f for g in frontier for f in self._jumpers.get(g, ())} - reached - avoiding
            steps -= 1
        return reached
