"""Counting a long trace on a second core, while the first studies the binary."""

from collections.abc import Callable
from pathlib import Path

from profref.bolt.program.binary import Program
from profref.diagnostics import Staged
from profref.formats.source import is_stream
from profref.model.fdata import Aggregate

SMALLEST_TRACE = 1 << 25
SMALL_PROGRAM = 1 << 20
"""Bytes of code that are decoded sooner than such a trace is counted, sampled or not."""


def count_while_studying(
    path: Path, count: Callable[[], Staged[Aggregate]], program: Program
) -> Staged[Aggregate]:
    """Equals `count()`. If the copy fails, this process starts over and says why."""
    if is_stream(path) or not path.is_file() or path.stat().st_size < SMALLEST_TRACE:
        return count()
    from profref.fast.parallel import in_background

    with in_background(count) as result:
        _study(program)
        return result()


def _study(program: Program) -> None:
    """`program` keeps what it works out."""
    functions = [function for function in program.functions if not function.is_stub]
    if sum(function.size for function in functions) <= SMALL_PROGRAM:
        for function in functions:
            program.body(function)
