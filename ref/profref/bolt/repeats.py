"""Some CPUs write the newest branch record twice, which inflates the profile without a sign."""

from collections.abc import Mapping

from profref.bolt.program.binary import Program
from profref.diagnostics import Diagnostics
from profref.image.arch import Kind
from profref.model.fdata import OUTSIDE, Run

_LONGEST_RUN = 1 << 20


def can_run(program: Program, start: int, end: int) -> bool:
    """Whether control can get from `start` to `end` with no taken branch."""
    if OUTSIDE in (start, end):
        return start == end
    if not 0 <= end - start <= _LONGEST_RUN:
        return False
    between = program.architecture.decode(program.elf.read(start, end - start), start)
    return all(i.kind in (Kind.PLAIN, Kind.CONDITIONAL, Kind.INVALID) for i in between)


def warn_of_repeats(repeats: Mapping[Run, int], program: Program, diagnostics: Diagnostics) -> None:
    """A tight loop repeats a record rightly. The others are counted too, as LLVM counts them."""
    impossible = sum(
        count for run, count in repeats.items() if not can_run(program, run.start, run.end or 0)
    )
    if impossible:
        diagnostics.account.tallies["impossible-repeats"] += impossible
        diagnostics.warn_share(
            "impossible-repeat",
            impossible,
            diagnostics.account.read,
            "of samples repeat their newest branch, although its target cannot fall through to "
            "its source. The CPU recorded it twice, so the count of that branch is too high.",
        )
