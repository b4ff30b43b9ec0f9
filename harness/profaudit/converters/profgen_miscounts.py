"""The size of each miscount of llvm-profgen's that the reference follows.

Most checks pass, and must stay quick. So the sizes come from the conversion's own tallies and
profiles, and not from a second, exact conversion.
"""

from collections import Counter
from collections.abc import Iterator

from profaudit.compare.sample_profile import function_weights
from profaudit.compare.thresholds import lost_hot
from profaudit.converters.sizes import size_of
from profaudit.results.check import Size
from profref.diagnostics import Diagnostics
from profref.model.profile import Frame, Profile


def context_miscounts(
    false_calls: set[tuple[Frame, str]],
    raw: Profile,
    final: Profile,
    preinlined: Counter[str],
    diagnostics: Diagnostics,
) -> Iterator[tuple[str, Size]]:
    """`preinlined` has each function's weight as the pre-inliner left it. Nesting then takes the
    counts of call sites from a caller too, and that is no loss."""
    tallies = diagnostics.account.tallies
    recursion = [each.facts for each in diagnostics.warnings if each.code == "lost-in-recursion"]
    twice, invented = tallies["calls-credited-twice"], tallies["tail-calls-invent-calls"]
    if not (twice or false_calls or recursion):
        return
    right = function_weights(raw)
    if twice:
        yield "calls-credited-twice", size_of(twice, right.total())
    if false_calls:
        # Even where no count of a call is invented, the callee may be nested under it.
        written, applied = function_weights(final), function_weights(final, false_calls)
        if moved := max(invented, written.total() - applied.total()):
            lost = lost_hot(written, applied, rescaled=False)
            yield "tail-calls-invent-calls", size_of(moved, written.total(), lost)
    if recursion:
        part, whole = (sum(facts[key] for facts in recursion) for key in ("part", "whole"))
        lost = lost_hot(right, preinlined, rescaled=False)
        yield "lost-in-recursion", size_of(part, whole, lost)
