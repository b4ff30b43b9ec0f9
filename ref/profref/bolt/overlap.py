"""Counting a long trace on a second core, while the first studies the binary."""

from collections.abc import Callable
from pathlib import Path

from profref.bolt.program.binary import Program
from profref.diagnostics import Diagnostics
from profref.formats.source import is_stream
from profref.model.fdata import Aggregate
from profref.parallel import in_background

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
    if is_stream(path) or not path.is_file() or path.stat().st_size < SMALLEST_TRACE:
        return count(diagnostics)
    report = Diagnostics()
    with in_background(lambda: (count(report), report)) as result:
        _study(program)
        try:
            aggregate, report = result()
        finally:
            diagnostics.add(report)
    return aggregate


def _study(program: Program) -> None:
    """`program` keeps what it works out."""
    functions = [function for function in program.functions if not function.is_stub]
    if sum(function.size for function in functions) <= SMALL_PROGRAM:
        for function in functions:
            program.body(function)
