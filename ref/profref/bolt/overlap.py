"""Counting a long trace on a second core, while the first studies the binary."""

from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path

from profref.bolt.program.binary import Program
from profref.diagnostics import Diagnostics
from profref.formats.source import is_stream
from profref.model.fdata import Aggregate
from profref.parallel import forked_iter

SMALLEST_TRACE = 1 << 25
SMALL_PROGRAM = 1 << 20
"""Bytes of code that are decoded sooner than such a trace is counted, sampled or not."""


def count_while_studying(
    path: Path,
    count: Callable[[Diagnostics], Aggregate],
    program: Program,
    diagnostics: Diagnostics,
) -> Aggregate:
    """Equals `count(diagnostics)`. If the copy fails, this process starts over and says why."""

    def in_copy() -> Iterator[tuple[Aggregate, Diagnostics]]:
        report = Diagnostics()
        yield count(report), report

    is_long = not is_stream(path) and path.is_file() and path.stat().st_size >= SMALLEST_TRACE
    if is_long and (results := forked_iter(in_copy())):
        with closing(results):
            _study(program)
            for aggregate, report in results:
                diagnostics.add(report)
                return aggregate
    return count(diagnostics)


def _study(program: Program) -> None:
    """`program` keeps what it works out."""
    functions = [function for function in program.functions if not function.is_stub]
    if sum(function.size for function in functions) <= SMALL_PROGRAM:
        for function in functions:
            program.body(function)
