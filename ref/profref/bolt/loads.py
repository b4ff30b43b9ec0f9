"""Memory samples: which instruction read which object."""

from collections import Counter
from collections.abc import Mapping
from itertools import accumulate
from typing import NamedTuple

from profref.bolt.program.binary import Program
from profref.bolt.program.flow import Analysis
from profref.model.fdata import Edge, Location


class Loads(NamedTuple):
    counts: dict[Edge, int]
    unnamed: set[str]
    """Functions that read data of the binary's outside any sized symbol. BOLT makes up names for
    such data, some from a hash, and we do not."""


def name_loads(loads: Mapping[tuple[int, int], int], analysis: Analysis, keep_heap: bool) -> Loads:
    if not loads:
        return Loads({}, set())
    counts: Counter[Edge] = Counter()
    unnamed = set()
    objects = _Objects(analysis.program)
    for (address, data), count in loads.items():
        function = analysis.function_at(address)
        if not function:
            continue
        target = objects.around(data)
        if not target and analysis.program.section_at(data):
            unnamed.add(function.name)
            target = objects.after_label(data)
        elif not target and keep_heap:
            target = Location("", data)
        if target:
            counts[Edge(Location(function.name, address - function.address), target)] += count
    return Loads(dict(counts), unnamed)


class _Objects:
    """An object goes by the first name at its start."""

    def __init__(self, program: Program) -> None:
        self._program = program
        self._ends = [named.symbol.address + named.symbol.size for named in program.symbols]
        self._furthest = list(accumulate(self._ends, max))

    def around(self, address: int) -> Location | None:
        """The innermost symbol whose size takes in `address`."""
        index = self._program.symbol_before(address)
        if index < 0 or self._furthest[index] <= address:
            return None
        while self._ends[index] <= address:
            index -= 1
        return self._within(self._program.symbols[index].symbol.address, address)

    def after_label(self, address: int) -> Location | None:
        """A symbol with no size extends to the next one in its section."""
        index = self._program.symbol_before(address)
        if index < 0:
            return None
        label, _, section, _, _ = self._program.symbols[index]
        is_unsized = self._furthest[index] <= label.address
        if is_unsized and section == self._program.section_at(address):
            return self._within(label.address, address)
        return None

    def _within(self, start: int, address: int) -> Location:
        first = self._program.symbols[self._program.symbol_before(start - 1) + 1]
        return Location(first.names[0], address - start)
