"""`bolt.edges.count_edges`, in a time that does not grow with the blocks that each run crosses.

A run that plainly falls through one function only marks its first and last block. Every other run
goes to the rule.
"""

from itertools import accumulate, pairwise

from profref.bolt import edges as rules
from profref.bolt.edges import Edges, Place
from profref.bolt.program.flow import Analysis
from profref.bolt.program.functions import Function
from profref.bolt.program.graph import Graph
from profref.formats.memo import Memo
from profref.model.fdata import Aggregate, Arrival, Taken, add_taken

_MOST_ADDRESSES = 1 << 24
_new = tuple.__new__  # Twice as fast as calling a named tuple's class.


class _Passes:
    """How often control fell out of each block of a function."""

    def __init__(self, function: Function, graph: Graph) -> None:
        self.function, self.graph = function, graph
        self.addresses = range(function.address, function.end)
        stops = (later.start not in block.successors for block, later in pairwise(graph.blocks))
        self.chains = [0, *accumulate(stops)]
        """Control can fall from a block to a later one that has the same number here."""
        self.changes = [0] * len(graph.blocks)
        self.bytes_run = 0

    def add_to(self, edges: Edges) -> None:
        function, base = self.function, self.function.address
        edges.bytes_run[function] += self.bytes_run
        counts = accumulate(self.changes)
        for (block, later), count in zip(pairwise(self.graph.blocks), counts, strict=False):
            if count:
                source = _new(Place, (function, block.last.address - base))
                target = _new(Place, (function, later.start - base))
                add_taken(edges.counts, (source, target), _new(Taken, (count, 0)))


def count_edges(aggregate: Aggregate, analysis: Analysis, *, exact: bool = False) -> Edges:
    if analysis.program.bat:
        return rules.count_edges(aggregate, analysis, exact=exact)
    edges, returns = Edges(), rules.returns_in(aggregate, analysis)
    _add_branches(edges, aggregate, analysis, returns)

    def passes_of(function: Function | None) -> _Passes | None:
        graph, simple = analysis.flow(function) if function else (None, False)
        return _Passes(function, graph) if function and graph and simple else None

    def block_at(address: int) -> tuple[_Passes | None, int]:
        passes = functions[analysis.function_at(address)]
        number = passes.graph.number_at(address) if passes else None
        return (None, 0) if number is None else (passes, number)

    functions, blocks = Memo(passes_of, _MOST_ADDRESSES), Memo(block_at, _MOST_ADDRESSES)
    marks = analysis.dialect.returns_mark_call_continuations
    for run, (count, _) in aggregate.runs.items():
        source, start, end = run
        if end is None:
            continue
        passes, first = blocks[start]
        is_return = source in returns
        if passes and count and start <= end and type(source) is int and end in passes.addresses:
            ours, last = blocks[end]
            is_inside = source in passes.addresses
            if not is_inside:
                after_call = is_return and marks
                first -= rules.continues_call(passes.function, passes.graph, first, run, after_call)
            is_plain = ours is passes and not (is_inside and is_return)
            if is_plain and passes.chains[first] == passes.chains[last]:
                passes.changes[first] += count
                passes.changes[last] -= count
                passes.bytes_run += count * (end - start)
                edges.runs += count
                continue
        rules.add_run(edges, run, end, count, is_return, analysis, exact)
    for passes in filter(None, functions.values()):
        passes.add_to(edges)
    return edges


def _add_branches(
    edges: Edges, aggregate: Aggregate, analysis: Analysis, returns: set[int | Arrival]
) -> None:
    """Many runs start with the same branch."""
    sums: dict[tuple[int | Arrival, int], tuple[int, int]] = {}
    for (source, start, _), taken in aggregate.runs.items():
        earlier = sums.get(branch := (source, start))
        sums[branch] = (earlier[0] + taken[0], earlier[1] + taken[1]) if earlier else taken
    for (source, start), summed in sums.items():
        if type(source) is int and (analysis.dialect.returns_are_edges or source not in returns):
            rules.add_branch(edges, source, start, _new(Taken, summed), analysis)
