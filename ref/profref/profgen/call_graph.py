"""The order in which the pre-inliner visits functions: callers before callees."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterator

from profref.profgen.context_tree import Node
from profref.profgen.functions import entry_count
from profref.profgen.options import Options

Graph = dict[str, dict[str, int]]
"""Each function's callees, in name order, with how often it calls them."""


def call_count(node: Node) -> int:
    """How often a context was called: by the caller's count or its own, whichever is higher."""
    caller = node.parent.profile if node.parent else None
    if caller is None or node.profile is None:
        return 0
    site, callee = node.call
    counted = caller.calls[site].get(callee, 0) if site in caller.calls else 0
    return max(counted, entry_count(node.profile))


def top_down_order(root: Node, cold: int, options: Options) -> list[str]:
    stable = options.dialect.stable_call_graph
    graph = _call_graph(root, cold, sum) if stable else _call_graph(root, 0, max)
    order: list[str] = []
    for cycle in reversed(list(_strong_components(graph))):
        if options.sort_call_cycles:
            order += _by_heaviest_calls(cycle, graph, after_all_callers=stable)
        else:
            order += reversed(cycle)
    return order


def _call_graph(root: Node, cold: int, combine: Callable[[list[int]], int]) -> Graph:
    """Cold calls are left out: they come and go between runs, and the order would with them."""
    counts: defaultdict[str, defaultdict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for node in root.descendants_in_any_order():
        callees = counts[node.function]
        for call, callee in node.children.items():
            callees[call.callee].append(call_count(callee))
    return {
        caller: {
            callee: weight
            for callee, calls in sorted(callees.items())
            if (weight := combine(calls)) > cold or not cold
        }
        for caller, callees in sorted(counts.items())
    }


def _strong_components(graph: Graph) -> Iterator[list[str]]:
    """Tarjan's algorithm, without recursion. Callees' components come first."""
    number: dict[str, int] = {}
    lowest: dict[str, int] = {}
    unassigned: list[str] = []
    assigned: set[str] = set()
    path: list[tuple[str | None, Iterator[str]]] = [(None, iter(graph))]
    while path:
        function, callees = path[-1]
        callee = next((name for name in callees if name not in number), None)
        if callee is not None:
            number[callee] = len(number)
            unassigned.append(callee)
            path.append((callee, iter(graph[callee])))
            continue
        path.pop()
        if function is None:
            return
        reachable = (lowest.get(c, number[c]) for c in graph[function] if c not in assigned)
        lowest[function] = min([number[function], *reachable])
        if lowest[function] == number[function]:
            component = [unassigned.pop()]
            while component[-1] != function:
                component.append(unassigned.pop())
            assigned.update(component)
            yield component


def _by_heaviest_calls(cycle: list[str], graph: Graph, *, after_all_callers: bool) -> list[str]:
    """Order functions that call each other so that the heaviest calls go downwards.

    Those calls are a maximum spanning tree (Kruskal's), which is then walked breadth first. A
    function comes after the first of its callers in the tree, or after all of them.
    """
    if len(cycle) == 1:
        return cycle
    group = {function: {function} for function in cycle}
    calls = [(caller, callee) for caller in cycle for callee in graph[caller] if callee in group]
    calls.sort(key=lambda call: -graph[call[0]][call[1]])
    tree_callers: defaultdict[str, set[str]] = defaultdict(set)
    for caller, callee in calls:
        if group[caller] is not group[callee]:
            tree_callers[callee].add(caller)
            smaller, larger = sorted((group[caller], group[callee]), key=len)
            larger |= smaller
            group.update(dict.fromkeys(smaller, larger))

    ready = deque(dict.fromkeys(caller for caller, _ in calls if not tree_callers[caller]))
    order = []
    while ready:
        order.append(caller := ready.popleft())
        for callee in graph[caller]:
            if caller in tree_callers[callee]:
                tree_callers[callee] -= {caller} if after_all_callers else tree_callers[callee]
                if not tree_callers[callee]:
                    ready.append(callee)
    return order
