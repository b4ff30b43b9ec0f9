"""All flows of a run on one clock, as perf would order their records and samples.

Each thread has a core of its own, and takes one branch at each tick. Nothing waits, so the order
does not depend on how the host scheduled the threads.
"""

import heapq
from collections import defaultdict
from collections.abc import Iterator

from profaudit.truth.execution import Execution, Origin
from profaudit.truth.sampling import Sample, Sampling, samples
from profaudit.truth.steps import Mapping


class Begin:
    """The flow's origin says how."""


class End:
    """Of a thread."""


Event = Begin | Mapping | Sample | End
_Timed = tuple[int, Execution, Event]


def timeline(execution: Execution, sampling: Sampling) -> Iterator[tuple[Execution, Event]]:
    flows = list(execution.flows())
    starts, ends = _schedule(flows)
    threads = (
        {flow.tid: flow for flow in flows}.values() if execution.exit_status is not None else ()
    )
    # At one tick, a parent's events come before its children's, and a process ends last.
    exits: list[_Timed] = [(ends[flow.tid], flow, End()) for flow in reversed(list(threads))]
    streams = [_events(flow, starts[id(flow)], sampling) for flow in flows]
    announced: dict[int, dict[Mapping, Execution | None]] = {}
    merged = heapq.merge(*streams, sorted(exits, key=_tick), key=_tick)
    for _, flow, event in merged:
        if isinstance(event, Begin) and flow.origin is Origin.EXEC:
            announced[flow.pid] = {}
        elif isinstance(event, Begin) and flow.origin is Origin.FORK and flow.parent:
            announced[flow.pid] = dict.fromkeys(announced[flow.parent.pid])
        elif isinstance(event, Mapping):
            first = announced[flow.pid].setdefault(event.timeless(), flow)
            if first is not flow:
                continue  # It was inherited, or another thread came to it first.
        yield flow, event


def _tick(timed: _Timed) -> int:
    return timed[0]


def _schedule(flows: list[Execution]) -> tuple[dict[int, int], dict[int, int]]:
    """When each flow starts, by its identity, and when each thread ends, by its id.

    An exec comes after all that ran in the old address space, and a process outlasts its threads.
    """
    starts: dict[int, int] = {}
    ends: defaultdict[int, int] = defaultdict(int)
    waiting = [flows[0]]
    for leader in waiting:
        parent = leader.parent
        start = starts[id(parent)] + leader.born if parent else 0
        starts[id(leader)] = max(start, ends[leader.pid])
        space = [leader]
        for flow in space:
            end = starts[id(flow)] + len(flow.history)
            for task in (flow.pid, flow.tid):
                ends[task] = max(ends[task], end)
            for child in flow.children:
                starts[id(child)] = starts[id(flow)] + child.born
                is_new_space = child.origin in (Origin.EXEC, Origin.FORK)
                (waiting if is_new_space else space).append(child)
    return starts, ends


def _events(flow: Execution, start: int, sampling: Sampling) -> Iterator[_Timed]:
    yield start, flow, Begin()
    own: Iterator[Mapping | Sample] = heapq.merge(
        flow.mappings, samples(flow, sampling), key=lambda event: event.time
    )
    yield from ((start + event.time, flow, event) for event in own)
