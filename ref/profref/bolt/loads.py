"""Memory samples: which instruction read which object."""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from profref.bolt.program.binary import Program
from profref.bolt.program.flow import Analysis
from profref.model.fdata import Edge, Location


class Loads(NamedTuple):
    counts: dict[Edge, int]
    unnamed: set[str]
    """Functions that read data of the binary's that has no symbol. BOLT names it by a hash."""


def name_loads(loads: Mapping[tuple[int, int], int], analysis: Analysis, keep_heap: bool) -> Loads:
    counts: Counter[Edge] = Counter()
    unnamed = set()
    for (address, data), count in loads.items():
        function = analysis.function_at(address)
        if not function:
            continue
        instruction = Location(function.name, address - function.address)
        if target := object_at(analysis.program, data):
            counts[Edge(instruction, target)] += count
        elif analysis.program.section_at(data):
            unnamed.add(function.name)
        elif keep_heap:
            counts[Edge(instruction, Location("", data))] += count
    return Loads(dict(counts), unnamed)


def object_at(program: Program, address: int) -> Location | None:
    """The innermost symbol around `address`, by the first name at its start.

    A symbol with no size, if it is not inside another, extends to the next one.
    """
    section = program.section_at(address)
    if not section:
        return None
    symbols, nearest = program.symbols, program.symbol_before(address)
    earlier = (symbols[index].symbol for index in range(nearest, -1, -1))
    start = None
    for symbol in earlier:
        if symbol.address < section.address:
            break
        if address < symbol.address + max(symbol.size, 1):
            start = symbol.address
            break
    if start is None and nearest >= 0:
        last = symbols[nearest].symbol.address
        at_last = symbols[program.symbol_before(last - 1) + 1 : nearest + 1]
        if last >= section.address and not any(named.symbol.size for named in at_last):
            start = last
    if start is None:
        return None
    return Location(symbols[program.symbol_before(start - 1) + 1].names[0], address - start)
