"""What is a matter of degree: lost counts, few samples, a low density."""

from collections.abc import Iterable, Iterator
from math import prod

from profaudit.converters.case import Limits
from profaudit.doctor.examination import Examination
from profaudit.doctor.symptom import Gravity, Symptom
from profaudit.text import counted, percent
from profref.diagnostics import Drop

HANDFUL = 16
MANY = 30
THIN = 0.1
"""A recording is thin if it has many samples, and only a handful and this share are usable."""

_LONGER = "record for longer, or with a shorter period (`-c`), while the binary is at work"


def loss_of(symptoms: Iterable[Symptom]) -> float:
    """The share of the binary's own counts that the profile lacks. The causes are independent."""
    return 1 - prod(1 - each.loss for each in symptoms)


def with_shortfalls(exam: Examination, symptoms: list[Symptom], limits: Limits) -> list[Symptom]:
    """A fault explains its own losses, so a shortfall is told only where there is none."""
    if any(each.gravity is Gravity.PROBLEM for each in symptoms):
        return symptoms
    if exam.is_empty:
        return symptoms if any(s.is_problem for s in symptoms) else _nothing_usable(exam, symptoms)
    if 100 * (loss := loss_of(symptoms)) > limits.max_loss:
        worst = max(symptoms, key=lambda each: each.loss)
        symptoms = [s._replace(gravity=Gravity.PROBLEM) if s is worst else s for s in symptoms]
        text = (
            f"the profile lacks {percent(loss)} of the binary's own counts; "
            f"--max-loss allows {limits.max_loss:g}%"
        )
        symptoms.append(Symptom(Gravity.PROBLEM, "counts-lost", text))
    return [*symptoms, *_too_few(exam, limits), *_too_sparse(exam, limits)]


def _too_few(exam: Examination, limits: Limits) -> Iterator[Symptom]:
    account = exam.account
    used = account.used
    wanted = (
        account.read - account.dropped[Drop.BEYOND_MAX_SAMPLES] - account.dropped[Drop.OTHER_PID]
    )
    if limits.min_samples is not None:
        if not exam.is_recording:
            text = "--min-samples cannot be met: the input holds counts, and no samples"
            yield Symptom(Gravity.PROBLEM, "few-samples", text, "give the recording itself")
        elif used < limits.min_samples:
            text = f"{counted(used, 'sample')} used; --min-samples asks for {limits.min_samples:,}"
            yield Symptom(Gravity.PROBLEM, "few-samples", text, _LONGER)
    elif exam.is_recording and used < HANDFUL and wanted >= MANY and used <= THIN * wanted:
        text = f"the profile rests on only {used} of {counted(wanted, 'sample')}"
        yield Symptom(Gravity.PROBLEM, "few-samples", text, _LONGER)


def _too_sparse(exam: Examination, limits: Limits) -> Iterator[Symptom]:
    if limits.min_density is None:
        return
    density = exam.reference.density
    if density is None:
        text = "--min-density cannot be met: this kind of output has no density"
        yield Symptom(Gravity.PROBLEM, "low-density", text, "leave the option out")
    elif density < limits.min_density:
        text = f"the density is {density:.1f}; --min-density asks for {limits.min_density:g}"
        yield Symptom(Gravity.PROBLEM, "low-density", text, _LONGER)


def _nothing_usable(exam: Examination, symptoms: list[Symptom]) -> list[Symptom]:
    """Losses that are harmless by themselves have left nothing."""
    text, remedy = "the profile would be empty", "record a run that spends time in the binary"
    if exam.account.used and any(s.gravity is Gravity.LOSS for s in symptoms):
        remedy = "the binary did run, so mend the losses above"
    if exam.refusal:
        text, remedy = exam.refusal.message, exam.refusal.remedy
    graver = (
        s._replace(gravity=Gravity.PROBLEM) if s.gravity is Gravity.LOSS else s
        for s in sorted(symptoms, key=lambda each: -each.loss)
    )
    return [*graver, Symptom(Gravity.PROBLEM, "nothing-usable", text, remedy)]
