"""Every symptom of an examined recording. `doctor` and `check` judge by the same list."""

from collections.abc import Iterator

from profaudit.converters.case import Limits
from profaudit.doctor.census import Census
from profaudit.doctor.examination import Examination
from profaudit.doctor.loading import loading_symptoms
from profaudit.doctor.records import branch_symptoms, drop_symptoms, recording_symptoms
from profaudit.doctor.shortfalls import with_shortfalls
from profaudit.doctor.stacks import stack_symptoms
from profaudit.doctor.symbols import symbol_symptoms
from profaudit.doctor.symptom import Symptom


def symptoms_of(exam: Examination, limits: Limits) -> list[Symptom]:
    """Reads the trace again only to look behind a fault that keeps samples from being placed."""
    symptoms, placed = [], exam
    if exam.is_recording:
        loading = loading_symptoms(exam)
        symptoms += [*recording_symptoms(exam), *loading.symptoms]
        if loading.correction:
            unwatched = exam.reference.with_dialect(exam.reference.dialect)
            placed = Census(unwatched, exam.code, loading.correction).examination
    symptoms += [*branch_symptoms(placed), *_build_symptoms(placed), *drop_symptoms(placed)]
    return with_shortfalls(exam, symptoms, limits)


def _build_symptoms(exam: Examination) -> Iterator[Symptom]:
    if image := exam.reference.source_image:
        yield from symbol_symptoms(exam, image)
    if exam.reference.uses_stacks:
        yield from stack_symptoms(exam, exam.reference.code_image)
