"""How many times the samples cover the hot code."""

from collections import defaultdict

from profref.bolt.edges import Edges
from profref.bolt.program.flow import Analysis
from profref.bolt.program.functions import Function
from profref.bolt.statistics import counts_as_profiled


def density_of(edges: Edges, analysis: Analysis, cutoff: int) -> float:
    """The least density among the densest functions that make `cutoff` millionths of the branches.

    A function's density is the bytes that ran, over its size. One with none is left out.
    """
    branches: defaultdict[Function | None, int] = defaultdict(int)
    for (source, _), taken in edges.counts.items():
        branches[source.function] += taken.times
    densities = [
        (edges.bytes_run[function] % 2**64 / _size(function, analysis), count)
        for function, count in branches.items()
        if function and edges.bytes_run[function] and function.size
        if counts_as_profiled(function, analysis, decodes=True)
    ]
    left = sum(count for _, count in densities) * cutoff // 1_000_000
    density = 0.0
    for each, count in sorted(densities, reverse=True):
        if left <= 0:
            break
        density, left = each, left - count
    return density


def _size(function: Function, analysis: Analysis) -> int:
    bat = analysis.program.bat
    fragments = function.fragments if bat and function.address in bat.tables else ()
    return function.size + sum(fragment.size for fragment in fragments)
