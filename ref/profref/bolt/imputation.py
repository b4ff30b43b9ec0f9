"""`--impute-trace-fall-through`: guess the run after a branch that has none recorded."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace

from profref.bolt.program.binary import Program
from profref.image.arch import Kind
from profref.model.fdata import OUTSIDE, Aggregate, Run, Taken, add_taken


def impute_runs(aggregate: Aggregate, program: Program) -> Aggregate:
    """The guess is the mean length of the runs recorded after the same branch."""
    lengths: Counter[Run] = Counter()
    counts: Counter[Run] = Counter()
    for run, taken in aggregate.runs.items():
        if run.end is not None:
            branch = run._replace(end=None)
            counts[branch] += taken.times
            if run.end != OUTSIDE:
                lengths[branch] += (run.end - run.start) * taken.times
    runs: dict[Run, Taken] = {}
    for run, taken in aggregate.runs.items():
        if run.end is None and run.start != OUTSIDE:
            total = lengths[run] % 2**64
            length = total // counts[run] if total else _least_length(program, run.start)
            run = run._replace(end=(run.start + length) % 2**64)
        add_taken(runs, run, taken)
    return replace(aggregate, runs=runs)


def doubtful_starts(aggregate: Aggregate) -> Iterator[int]:
    """Of guesses that rest on addresses outside the binary. An aggregate has one for them all, but
    perf2bolt keeps a recording's apart, and even measures runs up to them."""
    ends: defaultdict[Run, set[int]] = defaultdict(set)
    for run in aggregate.runs:
        if run.end is not None:
            ends[run._replace(end=None)].add(run.end)
    for run in ends.keys() & aggregate.runs.keys():
        if OUTSIDE in ends[run] or (run.source == OUTSIDE and len(ends[run]) > 1):
            yield run.start


def _least_length(program: Program, start: int) -> int:
    """One byte, unless the first instruction always leaves."""
    first = program.instruction_at(start)
    return int(first is not None and first.kind in (Kind.PLAIN, Kind.CONDITIONAL))
