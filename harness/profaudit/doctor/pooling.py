"""The symptoms of several recordings as one list, in which each names its recordings."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from profaudit.doctor.examination import Examination
from profaudit.doctor.symptom import Gravity, Symptom
from profaudit.text import counted

Examined = tuple[Examination, list[Symptom]]


def pooled(recordings: Sequence[Examined]) -> list[Symptom]:
    """A fault of one recording is a fault of all. A loss counts by its recording's size."""
    whole = sum(_size(exam) for exam, _ in recordings) or 1
    alike: defaultdict[tuple[Gravity, str], list[tuple[str, Symptom, float]]] = defaultdict(list)
    for exam, symptoms in recordings:
        name, kept = str(exam.reference.case.trace), _size(exam) / whole
        for each in (*symptoms, *_adds_nothing(exam)):
            alike[each.gravity, each.code].append((name, each, kept * each.loss))
            kept *= 1 - each.loss
    found, kept = [], 1.0
    for group in alike.values():
        # `loss_of` takes each loss as a share of what the earlier ones have left.
        lost = min(sum(lost for _, _, lost in group), kept)
        name, worst, _ = max(group, key=lambda each: each[2])
        more = len({name for name, _, _ in group}) - 1
        where = name + f" (and {counted(more, 'more recording')})" * bool(more)
        found.append(worst._replace(text=f"{where}: {worst.text}", loss=kept and lost / kept))
        kept -= lost
    return [*found, *_repeats([exam for exam, _ in recordings])]


def _size(exam: Examination) -> int:
    return exam.branches.total() or exam.account.used


def _adds_nothing(exam: Examination) -> Iterator[Symptom]:
    if exam.refusal:
        yield Symptom(Gravity.PROBLEM, "nothing-usable", exam.refusal.cause, exam.refusal.remedy)
    elif exam.is_empty:
        remedy = "if the binary ran there, ask `profaudit doctor` about that recording alone"
        yield Symptom(Gravity.NOTE, "idle-recording", "it adds nothing to the profile", remedy)


def _repeats(exams: Sequence[Examination]) -> Iterator[Symptom]:
    seen = set()
    for trace in (exam.reference.case.trace for exam in exams):
        if trace.resolve() in seen:
            text = f"{trace} is given more than once, and counts each time"
            yield Symptom(Gravity.NOTE, "repeated-recording", text)
            return
        seen.add(trace.resolve())
