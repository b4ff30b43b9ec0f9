"""The one freedom that llvm-profgen has.

In a context-sensitive line profile, a context that ran both inlined and out of line is marked as
whichever of the two LLVM's hash table yields first. The mark feeds the pre-inliner, so it can move
counts. Any choice of marks is right, provided that all else follows from it exactly.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, combinations, islice

from profref.model.profile import Attribute, Context, Profile

Choice = frozenset[Context]
"""The tied contexts that go without the mark. The reference's own choice is the empty one."""

SUBSETS_TRIED = 8


def best_choice(
    ties: Sequence[Context], profiles: Iterable[Profile], distance: Callable[[Choice], int]
) -> Choice:
    """A choice at no distance from the tool's output, or else the nearest that was tried."""
    tried: dict[Choice, int] = {}

    def best() -> Choice:
        return min(tried, key=tried.__getitem__)

    for choice in _candidates(ties, profiles, best):
        if choice not in tried:
            tried[choice] = distance(choice)
            if not tried[choice]:
                break
    return best()


def _candidates(
    ties: Sequence[Context], profiles: Iterable[Profile], best: Callable[[], Choice]
) -> Iterator[Choice]:
    for profile in profiles:
        if profile.context_sensitive:  # It shows the marks of those contexts that it kept.
            marks = {t: profile.functions[t].attributes for t in ties if t in profile.functions}
            yield frozenset(tie for tie in marks if Attribute.WAS_INLINED not in marks[tie])
            if len(marks) == len(ties) and not profile.preinlined:
                return
    yield frozenset()
    for tie in ties:  # Ties seldom affect each other, so keep each flip that helps.
        yield best() ^ {tie}
    subsets = chain.from_iterable(combinations(ties, size) for size in range(len(ties), 0, -1))
    yield from map(frozenset, islice(subsets, SUBSETS_TRIED))
