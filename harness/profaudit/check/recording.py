"""The first question: are these samples of this binary, and enough of them?"""

from functools import cached_property

from profaudit.converters.case import Settings
from profaudit.converters.reference import Reference
from profaudit.doctor.code import Code
from profaudit.doctor.examination import Examination
from profaudit.doctor.shortfalls import loss_of
from profaudit.doctor.survey import symptoms_of
from profaudit.doctor.symptom import Gravity, Symptom
from profaudit.results.check import Answer, Cause, Question, Reply
from profref.diagnostics import Notice

_SAID_BY_SAMPLES = ("outside-binary", "other-process", "other-pid", "beyond-max-samples")
"""The line that accounts for the samples has these already."""


class RecordingReview:
    """`doctor`'s symptoms, from the pass over the trace that the reference has made anyway."""

    def __init__(self, reference: Reference, settings: Settings) -> None:
        code = Code(reference.elf, reference.source_image)
        self._exams = [Examination(part, code) for part in reference.parts]
        self._max_unverified = settings.max_unverified
        self._symptoms = symptoms_of(reference, self._exams, settings.limits)

    @cached_property
    def answer(self) -> Answer:
        if problems := tuple(each.cause for each in self._symptoms if self._fails(each)):
            return Answer(Question.RECORDING, Reply.NO, causes=problems)
        is_judged = all(exam.is_recording or exam.branches for exam in self._exams)
        return Answer(Question.RECORDING, Reply.YES if is_judged else Reply.UNKNOWN)

    @property
    def hazards(self) -> tuple[Cause, ...]:
        """They may be why a tool went wrong."""
        return tuple(each.cause for each in self._symptoms if each.gravity is Gravity.HAZARD)

    @property
    def notes(self) -> list[Notice]:
        return [
            Notice(each.code, f"{each.text}; {each.remedy}" if each.remedy else each.text)
            for each in self._symptoms
            if not self._fails(each) and each.code not in _SAID_BY_SAMPLES
        ]

    @property
    def percent_kept(self) -> float:
        return 100 * (1 - loss_of(self._symptoms))

    def _fails(self, symptom: Symptom) -> bool:
        if symptom.code == "missing-dwo" and 0 < 100 * symptom.loss <= self._max_unverified:
            return False  # That is code which cannot be verified, and has a limit of its own.
        return symptom.gravity is Gravity.PROBLEM
