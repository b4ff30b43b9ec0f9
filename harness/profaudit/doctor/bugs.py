"""Known bugs that a sound recording would run into."""

from collections.abc import Iterator

from profaudit.converters.reference import Reference
from profaudit.doctor.symptom import Gravity, Symptom
from profaudit.ledger import ledger
from profaudit.ledger.effect import Effect, Study
from profaudit.ledger.prediction import predict, triggered
from profref.diagnostics import ProfrefError
from profref.versions import Trait, has


def bug_symptoms(watched: Reference) -> Iterator[Symptom]:
    """They are notes: the tool is at fault, and `check` is there to fail it."""
    reference, kind = watched.as_if_unaltered(), watched.kind
    current = (e for e in ledger().values() if has(max(e.versions(kind), default=0), Trait.CURRENT))
    for entry, effect in triggered(Study(reference), current):
        if harm := _harm(reference, effect):
            affected = entry.affected(reference.kind)
            text = f"{affected} would {harm}, because {effect.trigger}"
            yield Symptom(Gravity.NOTE, f"known-bug:{entry.id}", text, entry.remedy)


def _harm(reference: Reference, effect: Effect) -> str:
    if effect.failure:
        return "fail, or get the profile wrong" if effect.undefined or effect.alteration else "fail"
    try:
        output = predict(reference, [effect]).output(reference.product)
    except ProfrefError:
        return "fail"
    comparison = reference.compare(reference.product, output)
    if not comparison.differing:
        return ""
    return "get the profile wrong" if comparison.actual_weight else "write an empty profile"
