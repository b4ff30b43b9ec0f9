"""Decoded probes, and the inline trees that they belong to."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from operator import attrgetter
from typing import NamedTuple


class ProbeKind(IntEnum):
    BLOCK = 0
    INDIRECT_CALL = 1
    DIRECT_CALL = 2


_BLOCK = ProbeKind.BLOCK  # Looking up a member is slow.


class Probe(NamedTuple):
    address: int
    index: int  # type: ignore[assignment]  # It hides tuple.index, which nobody needs.
    discriminator: int
    kind: ProbeKind
    node: "ProbeNode"

    @property
    def is_call(self) -> bool:
        return self.kind is not _BLOCK


@dataclass(slots=True, eq=False)
class ProbeNode:
    """A function, or one inlined copy of it."""

    name: str
    guid: int
    checksum: int
    """0 for a function that an optimizer made: it has no descriptor."""
    parent: "ProbeNode | None" = field(default=None, repr=False)
    call_site: int = 0
    """The index of the parent's probe at which it was inlined."""
    probes: list[Probe] = field(default_factory=list, repr=False)
    children: list["ProbeNode"] = field(default_factory=list, repr=False)

    @property
    def top(self) -> "ProbeNode":
        node = self
        while node.parent:
            node = node.parent
        return node

    def walk(self) -> Iterator["ProbeNode"]:
        """This node and those below it, in the section's order."""
        pending = [self]
        while pending:
            node = pending.pop()
            yield node
            pending += reversed(node.children)


class ProbeTable:
    """The probes of some trees, by address. Those at one address keep the section's order.

    Probes at addresses that `is_place` rejects are left out.
    """

    def __init__(
        self, trees: Sequence[ProbeNode], is_place: Callable[[int], object] = lambda _: True
    ) -> None:
        probes = [probe for tree in trees for node in tree.walk() for probe in node.probes]
        places = set(filter(is_place, {probe.address for probe in probes}))
        self._probes = sorted((p for p in probes if p.address in places), key=attrgetter("address"))
        self._addresses = [probe.address for probe in self._probes]
        self._calls = {probe.address: probe for probe in reversed(self._probes) if probe.is_call}

    def in_range(self, first: int, last: int) -> Sequence[Probe]:
        """Both ends are included."""
        addresses = self._addresses
        return self._probes[bisect_left(addresses, first) : bisect_right(addresses, last)]

    def at(self, address: int) -> Sequence[Probe]:
        return self.in_range(address, address)

    def call_at(self, address: int) -> Probe | None:
        return self._calls.get(address)
