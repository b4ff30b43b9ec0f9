"""Which of the ledger's bugs account for what a tool did."""

from collections.abc import Iterator, Sequence
from itertools import chain, combinations, islice

from profaudit.converters.reference import BY_PRODUCTS, Outcome, Reference
from profaudit.converters.unverified import verify
from profaudit.ledger.effect import Effect
from profaudit.ledger.prediction import Suspect, predict, suspects
from profaudit.results.check import Cause, Failure, FailureKind, Stage
from profref.diagnostics import InputError, ProfrefError, UnsupportedError

COMBINATIONS_TRIED = 64


def recognise(reference: Reference, outcome: Outcome) -> Sequence[Suspect]:
    """The fewest entries of the ledger that together account for all of `outcome`, or none."""
    found = suspects(reference, outcome)
    for group in _groups(found):
        if reproduces(reference, [effect for _, effect in group], outcome):
            return _as_in_every_run(group, found, reference)
    return ()


def _as_in_every_run(
    group: Sequence[Suspect], found: Sequence[Suspect], reference: Reference
) -> Sequence[Suspect]:
    """An erratic bug may go unseen in one run, and hide the others by a crash in the next."""
    if not any(each.effect.erratic for each in found):
        return group

    def strikes(effect: Effect) -> bool:
        try:
            prediction = predict(reference, [effect])
            return any(prediction.compute(s) != reference.compute(s) for s in reference.stages)
        except ProfrefError:
            return False

    return [each for each in found if each in group or each.effect.erratic or strikes(each.effect)]


def reproduces(reference: Reference, effects: Sequence[Effect], outcome: Outcome) -> bool:
    """Whether the effects give exactly the tool's output or failure, wherever it can be judged.

    Here two empty outputs are equal: that a bug loses everything is a prediction too.
    """
    failures = _failures(reference, outcome)
    explained = [f for f in failures if any(e.failure and e.failure(f) for e in effects)]
    outputs = {stage: run.output for stage, run in outcome.runs.items() if run.output}
    if len(explained) == len(failures) and not outputs:
        return bool(failures)
    try:
        prediction = predict(reference, effects).in_hash_order_of(outcome)
        prediction.compute(prediction.product)
    except InputError as refusal:
        words = refusal.llvm_says
        return bool(words and failures) and not outputs and all(words in f.log for f in failures)
    except UnsupportedError:
        return False
    compared = bool(failures)
    for stage, output in outputs.items():
        if any(effect.in_run for effect in effects):
            of_this_run = [e.in_run(output) if e.in_run else e for e in effects]
            prediction = predict(reference, of_this_run).in_hash_order_of(outcome)
        # A bug must not widen what is unverified, or it would excuse whatever else is wrong there.
        comparison = verify(*prediction.tables(stage, output), reference.why_unverified).comparison
        if prediction.can_judge(stage, comparison):
            # The marks in the header of a profile with no function say nothing.
            is_moot = comparison.vacuous and not any(f.function for f in comparison.functions)
            if stage is Stage.STATISTICS:  # They have no weight, and follow a wrong profile.
                product = reference.product
                is_moot = prediction.compute(product) != reference.compute(product)
            if comparison.differing and not is_moot:
                return False
            compared = True
    return compared and len(explained) == len(failures)


def likely_bugs(reference: Reference, outcome: Outcome) -> Iterator[Cause]:
    """For a final profile that is wrong, after earlier stages that are right."""
    for entry, effect in suspects(reference, outcome):
        if effect.undefined:
            text = f"probably the known bug {entry.id}, whose output is arbitrary: {effect.trigger}"
            yield Cause(f"likely-bug:{entry.id}", text, entry.remedy)


def _groups(found: Sequence[Suspect]) -> Iterator[Sequence[Suspect]]:
    """Several bugs can strike at once, and a trigger need not set its bug off."""
    sizes = range(1, len(found) + 1)
    return islice(chain.from_iterable(combinations(found, n) for n in sizes), COMBINATIONS_TRIED)


def _failures(reference: Reference, outcome: Outcome) -> list[Failure]:
    """Those that count. A wrapper may refuse the flags of an earlier stage, as may an old tool."""
    return [
        run.failure
        for stage, run in outcome.runs.items()
        if run.failure
        and (
            stage in (reference.product, *BY_PRODUCTS)
            or run.failure.kind in (FailureKind.HANG, FailureKind.CRASH)
        )
    ]
