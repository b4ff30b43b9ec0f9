"""From counts by address to counts by function and offset: the rules of fdata."""

from collections import Counter
from dataclasses import dataclass, field
from itertools import pairwise
from operator import attrgetter
from typing import NamedTuple

from profref.bolt.program.flow import Analysis
from profref.bolt.program.functions import Function
from profref.bolt.program.graph import Graph
from profref.image.bat import Table
from profref.model.fdata import Aggregate, Arrival, Run, Taken, add_taken


class Place(NamedTuple):
    """An offset into a function as it was before BOLT optimized it; with none, an address."""

    function: Function | None
    offset: int = 0


@dataclass(slots=True)
class Edges:
    counts: dict[tuple[Place, Place], Taken] = field(default_factory=dict)
    runs: int = 0
    mismatched: int = 0
    """Runs that the function's code does not allow, or whose function has no graph."""
    out_of_range: int = 0
    """Runs with an end in unknown code."""
    lost_after_self_calls: int = 0
    """Fall-throughs that ran, and that perf2bolt leaves out: see `_from_inside`."""
    fallen_to_start: Counter[Place] = field(default_factory=Counter)
    """By source. A block that BOLT added can have the original offset 0."""

    bytes_run: Counter[Function] = field(default_factory=Counter)

    def add(self, source: Place, target: Place, taken: Taken) -> None:
        add_taken(self.counts, (source, target), taken)


def count_edges(aggregate: Aggregate, analysis: Analysis, *, exact: bool = False) -> Edges:
    edges = Edges()
    returns = returns_in(aggregate, analysis)
    for run, taken in aggregate.runs.items():
        is_return = run.source in returns
        if isinstance(run.source, int) and (analysis.dialect.returns_are_edges or not is_return):
            add_branch(edges, run.source, run.start, taken, analysis)
        if run.end is not None:
            add_run(edges, run, run.end, taken.times, is_return, analysis, exact)
    return edges


def returns_in(aggregate: Aggregate, analysis: Analysis) -> set[int | Arrival]:
    sources = {run.source for run in aggregate.runs if isinstance(run.source, int)}
    return {Arrival.BY_RETURN, *aggregate.returns, *filter(analysis.is_return, sources)}


def count_places(aggregate: Aggregate, analysis: Analysis) -> Counter[Place]:
    """Basic samples, by place. Those in unknown code are left out."""
    places: Counter[Place] = Counter()
    for address, count in aggregate.hits.items():
        place = locate(address, analysis)
        if place.function:
            places[place] += count
    return places


def locate(address: int, analysis: Analysis, *, is_source: bool = False) -> Place:
    function = analysis.function_at(address)
    if not function:
        return Place(None, address)
    offset = address - function.address
    if table := _bat_table(function, analysis):
        offset = table.source(offset) if is_source else table.target(offset)
    return Place(original(function, analysis), offset)


def _bat_table(function: Function, analysis: Analysis) -> Table | None:
    bat = analysis.program.bat
    return bat.tables.get(function.address) if bat else None


def original(function: Function, analysis: Analysis) -> Function:
    """A fragment that BOLT split off reports as the function that it came from."""
    bat = analysis.program.bat
    parent = bat.parents.get(function.address) if bat else None
    return (analysis.function_at(parent) if parent else None) or function


def add_branch(edges: Edges, source: int, target: int, taken: Taken, analysis: Analysis) -> None:
    """A taken branch is an edge as recorded, whatever the code holds there."""
    ends = locate(source, analysis, is_source=True), locate(target, analysis)
    if ends[0].function or ends[1].function:
        edges.add(*ends, taken)


def add_run(
    edges: Edges, run: Run, end: int, count: int, is_return: bool, analysis: Analysis, exact: bool
) -> None:
    edges.runs += count
    function, last_function = analysis.function_at(run.start), analysis.function_at(end)
    if not function or not last_function:
        edges.out_of_range += count
        return
    after_call = is_return and analysis.dialect.returns_mark_call_continuations
    steps = None
    if function is last_function:
        edges.bytes_run[original(function, analysis)] += count * (end - run.start)
        steps = _fall_throughs(function, run, end, after_call, analysis)
    if steps is None:
        edges.mismatched += count
        return
    if is_return and _from_inside(function, run):
        as_if_outside = _fall_throughs(
            function, run._replace(source=Arrival.BY_RETURN), end, after_call, analysis
        )
        if exact:
            steps = as_if_outside or steps
        edges.lost_after_self_calls += count * (len(as_if_outside or ()) > len(steps))
    owner, taken = original(function, analysis), Taken(count)
    for source, target in steps:
        if exact and target == 0:
            continue
        edges.add(Place(owner, source), Place(owner, target), taken)
        if target == 0:
            edges.fallen_to_start[Place(owner, source)] += count


def _fall_throughs(
    function: Function, run: Run, end: int, after_call: bool, analysis: Analysis
) -> list[tuple[int, int]] | None:
    """The offsets of the edges that a run crosses. None if it cannot be followed."""
    base = function.address
    if table := _bat_table(function, analysis):
        # One byte back from a return's target is the call, which may be in the block before.
        return table.fall_throughs(run.start - after_call - base, end - base)
    if run.start > end:
        return None
    if function.is_stub:
        return []
    graph, simple = analysis.flow(function)
    if not graph or not (simple or analysis.dialect.fall_throughs_in_any_graph):
        return None
    first, last = graph.number_at(run.start), graph.number_at(end)
    if first is None or last is None:
        return None
    if continues_call(function, graph, first, run, after_call):
        first -= 1
    crossed = list(pairwise(graph.blocks[first : last + 1]))
    if not all(block.leads_to_next for block, _ in crossed):
        return None
    return [(block.last.address - base, later.start - base) for block, later in crossed]


def continues_call(
    function: Function, graph: Graph, number: int, run: Run, after_call: bool
) -> bool:
    """Whether the run began by coming back from a call that ends the block before.

    No record shows that edge. An entry point or a landing pad has other ways in from outside,
    so there the branch must be known to be a return.
    """
    block = graph.blocks[number]
    if number == 0 or run.start != block.start or _from_inside(function, run):
        return False
    previous = graph.blocks[number - 1]
    may_return = after_call or not (block.is_entry or block.is_landing_pad)
    return may_return and previous.ends_in_call and block.start in previous.successors


def _from_inside(function: Function, run: Run) -> bool:
    """To perf2bolt, such a branch ends no call, even if it is the return from a recursive one."""
    return (
        run.source in function if isinstance(run.source, int) else run.source is Arrival.FROM_INSIDE
    )


def sampled_addresses(aggregate: Aggregate) -> set[int]:
    """The addresses that make BOLT decode a function."""
    starts, sources = (map(attrgetter(end), aggregate.runs) for end in ("start", "source"))
    recorded = [source for source in set(sources) if isinstance(source, int)]
    return {*starts, *recorded, *aggregate.hits, *(address for address, _ in aggregate.loads)}
