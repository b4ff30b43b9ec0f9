"""The size of each miscount of llvm-profgen's that the reference follows.

Most checks pass, and must stay quick. So the sizes come from the conversion's own tallies and
profiles, and not from a second, exact conversion.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterator

from profaudit.compare.thresholds import lost_hot
from profaudit.converters.sizes import size_of
from profaudit.results.check import Size
from profref.diagnostics import Diagnostics
from profref.model.counters import CounterProfile
from profref.model.profile import Frame, Profile


def context_miscounts(
    counters: CounterProfile | None,
    raw: Profile,
    final: Profile,
    unnested: Callable[[], Profile],
    diagnostics: Diagnostics,
) -> Iterator[tuple[str, Size]]:
    """`unnested` makes the final profile again, with its contexts apart."""
    tallies = diagnostics.account.tallies
    recursion = [each.facts for each in diagnostics.warnings if each.code == "lost-in-recursion"]
    twice, invented = tallies["calls-credited-twice"], tallies["tail-calls-invent-calls"]
    if not (twice or invented or recursion):
        return
    right = _weights(raw)
    if twice:
        yield "calls-credited-twice", size_of(twice, right.total())
    if invented and counters:
        written, applied = _weights(final), _weights(final, counters.false_calls)
        moved = max(invented, written.total() - applied.total())
        lost = lost_hot(written, applied, rescaled=False)
        yield "tail-calls-invent-calls", size_of(moved, written.total(), lost)
    if recursion:
        part, whole = (sum(facts[key] for facts in recursion) for key in ("part", "whole"))
        # Nesting takes the counts of call sites from a caller too, and that is no loss.
        suspects = lost_hot(right, _weights(final), rescaled=False)
        lost = lost_hot(right, _weights(unnested()), rescaled=False) if suspects else ()
        yield "lost-in-recursion", size_of(part, whole, lost)


def _weights(profile: Profile, false_calls: Collection[tuple[Frame, str]] = ()) -> Counter[str]:
    """By function. clang never reaches what is nested under a call that the source lacks."""
    weights: Counter[str] = Counter()
    waiting = list(profile.functions.values())
    while waiting:
        function = waiting.pop()
        weights[function.name] += sum(function.body.values())
        for site, callees in function.inlinees.items():
            caller = Frame(function.name, site)
            waiting += (each for each in callees.values() if (caller, each.name) not in false_calls)
    return weights
