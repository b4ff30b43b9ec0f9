"""Known bugs that a sound recording would run into."""

from collections.abc import Iterator

from profaudit.check.reference import Reference
from profaudit.doctor.examination import Examination
from profaudit.doctor.symptom import Gravity, Symptom
from profaudit.explain.effect import Effect
from profaudit.explain.prediction import predict, scene_of, triggered
from profaudit.findings import ledger
from profref.diagnostics import ProfrefError

OLDEST_NOTED = 19
"""Bugs that were mended before this version would only be noise."""


def bug_symptoms(exam: Examination) -> Iterator[Symptom]:
    """They are notes: the tool is at fault, and `check` is there to fail it."""
    reference, scene = exam.reference, scene_of(exam.reference)
    scene.history = exam.tap.history
    current = (
        e for e in ledger().values() if max(e.versions(reference.kind), default=0) >= OLDEST_NOTED
    )
    for entry, effect in triggered(scene, current):
        if harm := _harm(reference, effect):
            affected = entry.affected(reference.kind)
            text = f"{affected} would {harm}, because {effect.trigger}"
            yield Symptom(Gravity.NOTE, f"known-bug:{entry.id}", text, entry.remedy)


def _harm(reference: Reference, effect: Effect) -> str:
    if effect.failure:
        return "fail, or get the profile wrong" if effect.undefined or effect.raw else "fail"
    try:
        output = predict(reference, [effect]).output(reference.product)
    except ProfrefError:
        return "fail"
    comparison = reference.compare(reference.product, output)
    if not comparison.differing:
        return ""
    return "get the profile wrong" if comparison.actual_weight else "write an empty profile"
