"""How a profile was made of several recordings: by one conversion, or by a merge of one each."""

from collections.abc import Iterator
from contextlib import suppress

from profaudit.check.miscounts import exact_if_that_agrees
from profaudit.converters.output import Output
from profaudit.converters.reference import Outcome, Reference
from profaudit.report.verdicts import miscounted_recordings
from profaudit.results.check import Cause, Combination
from profref.diagnostics import ProfrefError

_MOST_REPEATS = 16


def best_reference(reference: Reference, outcome: Outcome) -> tuple[Reference, Combination | None]:
    """The right conversion that comes nearest to the outcome."""

    def nearest(each: Reference) -> Reference:
        return exact_if_that_agrees(each.in_hash_order_of(outcome), outcome)

    if not reference.case.others:
        return nearest(reference), None
    output = outcome.runs[reference.product].output
    if outcome.tool or output is None:
        way = Combination.MERGED if reference.case.merged else Combination.JOINT
        return nearest(reference), way
    joint = nearest(reference)
    merged = nearest(reference.of_parts(reference.parts, merged=True))
    from_joint, from_merged = (_distance(each, output) for each in (joint, merged))
    if from_joint < from_merged:
        return joint, Combination.JOINT
    return merged, Combination.MERGED if from_joint > from_merged else Combination.EITHER


def wrong_recordings(reference: Reference, output: Output) -> Iterator[Cause]:
    """Those that the profile lacks or repeats, if that accounts for all of the difference."""
    from profaudit.compare.weights import weight_errors  # NumPy is slow to import.

    product, parts = reference.product, reference.parts
    tables = (part.tables(product, output)[0] for part in parts)
    errors = weight_errors(*reference.tables(product, output), tables, len(parts))
    times = [1 + error for error in errors]
    if not any(errors) or not any(times) or not all(0 <= n <= _MOST_REPEATS for n in times):
        return
    chosen = [part for part, n in zip(parts, times, strict=True) for _ in range(n)]
    for merged in True, False:
        with suppress(ProfrefError):
            if not _distance(reference.of_parts(chosen, merged=merged), output):
                names = (str(part.case.trace) for part in parts)
                yield from miscounted_recordings(zip(names, times, strict=True))
                return


def _distance(reference: Reference, output: Output) -> int:
    return reference.compare(reference.product, output).differing
