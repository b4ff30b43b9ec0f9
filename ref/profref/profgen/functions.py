"""Rules about whole functions, which line and probe profiles share."""

from collections.abc import Iterable

from profref.image.binary import Image
from profref.image.functions import Function
from profref.image.names import canonical_name
from profref.model.counters import CounterProfile, Counters, Range
from profref.model.profile import FunctionProfile
from profref.profgen.options import Options


def callee_at(target: int, image: Image) -> str | None:
    """The function that a branch to `target` enters. A call, a tail call and a loop back to
    the first instruction all count; a jump to the cold part of a split function does not."""
    part = image.functions.range_at(target)
    if part is None or part.start != target or not part.is_entry:
        return None
    return canonical_name(image.functions.profile_name(part.function))


def functions_at(addresses: Iterable[int], image: Image) -> set[Function]:
    return {part.function for part in image.functions.ranges_at(addresses)}


def sampled_functions(profile: CounterProfile, image: Image) -> set[Function]:
    """The functions that hold a call site of a context, a range or an end of a branch."""
    return functions_at(profile.all_addresses, image)


def ranges_to_zero_fill(counters: Counters, image: Image, options: Options) -> list[Range]:
    """To the compiler, no count means unknown and 0 means cold. So a flat profile covers the
    whole of every function that has a sampled range."""
    if options.fill_zero_for_all_funcs:
        functions = set(image.functions.all())
    else:
        functions = functions_at((first for first, _ in counters.ranges), image)
    return [(start, end - 1) for function in functions for start, end in function.ranges]


def raise_to_call_counts(function: FunctionProfile) -> None:
    """A line ran at least as often as it called. Inlinees are left as they are."""
    for location, targets in function.calls.items():
        function.body[location] = max(function.body[location], sum(targets.values()))


def recompute_totals(function: FunctionProfile) -> None:
    """`--update-total-samples`: a total is the sum of the body and of the inlinees' totals."""
    for nested in reversed(list(function.walk())):
        inlined = (callee for callees in nested.inlinees.values() for callee in callees.values())
        nested.total = sum(nested.body.values()) + sum(callee.total for callee in inlined)


def entry_count(function: FunctionProfile) -> int:
    """How often a context was entered: its head count, or else its first line's count."""
    if function.head:
        return function.head
    line = min(function.body) if function.body else None
    site = min(function.inlinees) if function.inlinees else None
    if site is not None and (line is None or site <= line):
        count = sum(map(entry_count, function.inlinees[site].values()))
    else:
        count = 0 if line is None else function.body[line]
    return count or min(function.total, 1)
