"""Every symptom of an examined recording. `doctor` and `check` judge by the same list."""

from collections.abc import Iterator, Sequence

from profaudit.converters.case import Limits
from profaudit.converters.reference import Reference
from profaudit.doctor.census import Census
from profaudit.doctor.examination import Examination
from profaudit.doctor.loading import loading_symptoms
from profaudit.doctor.pooling import pooled
from profaudit.doctor.records import branch_symptoms, drop_symptoms, recording_symptoms
from profaudit.doctor.shortfalls import with_shortfalls
from profaudit.doctor.stacks import stack_symptoms
from profaudit.doctor.symbols import symbol_symptoms
from profaudit.doctor.symptom import Symptom


def symptoms_of(whole: Reference, exams: Sequence[Examination], limits: Limits) -> list[Symptom]:
    """Each recording has its own faults. Only all together can fall short."""
    if len(exams) == 1:
        return with_shortfalls(exams[0], _own_symptoms(exams[0]), limits)
    symptoms = pooled([(exam, _own_symptoms(exam)) for exam in exams])
    if any(exam.refusal for exam in exams):
        return symptoms
    whole.compute(whole.product)
    return with_shortfalls(Examination(whole, exams[0].code), symptoms, limits)


def _own_symptoms(exam: Examination) -> list[Symptom]:
    """Reads the trace again only to look behind a fault that keeps samples from being placed."""
    symptoms, placed = [], exam
    if exam.is_recording:
        loading = loading_symptoms(exam)
        symptoms += [*recording_symptoms(exam), *loading.symptoms]
        if loading.correction:
            unwatched = exam.reference.with_dialect(exam.reference.dialect)
            placed = Census(unwatched, exam.code, loading.correction).examination
    return [*symptoms, *branch_symptoms(placed), *_build_symptoms(placed), *drop_symptoms(placed)]


def _build_symptoms(exam: Examination) -> Iterator[Symptom]:
    if image := exam.reference.source_image:
        yield from symbol_symptoms(exam, image)
    if exam.reference.uses_stacks:
        yield from stack_symptoms(exam, exam.reference.code_image)
