"""Put the three questions to what a tool gave, and come to one verdict."""

from collections.abc import Sequence
from dataclasses import replace

from profaudit.check.allow import unknown_ids
from profaudit.check.causes import causes_of_divergence
from profaudit.check.combining import best_reference
from profaudit.check.judge import judge
from profaudit.check.miscounts import with_followed_miscounts
from profaudit.check.recording import RecordingReview
from profaudit.check.use import judge_use
from profaudit.converters.case import Settings
from profaudit.converters.reference import Outcome, Reference
from profaudit.converters.runner import drop_in_command
from profaudit.report.notes import in_plain_words
from profaudit.report.verdicts import worded
from profaudit.results.check import (
    Answer,
    Judgement,
    ObstacleKind,
    Question,
    Reply,
    Samples,
    Verdict,
)
from profref.diagnostics import Notice

_OF_OTHER_CODE = ("code-mismatch", "slide")
_REPLIES = {0: Reply.YES, 1: Reply.NO, 3: Reply.UNKNOWN}


def verdict_on(
    reference: Reference, outcome: Outcome, settings: Settings
) -> tuple[Judgement, Samples]:
    settings.step("comparing")
    reference, combination = best_reference(reference, outcome)
    judgement = replace(_judge_conversion(reference, outcome, settings), combination=combination)
    samples = reference.samples()
    if not settings.conversion_only:
        review = RecordingReview(reference, settings)
        samples = replace(samples, own_counts_kept=review.percent_kept)
        judgement = _with_other_answers(judgement, reference, outcome, review)
    notes = in_plain_words((*judgement.notes, *unknown_ids(settings.allow)))
    return worded(replace(judgement, notes=notes), samples), samples


def _judge_conversion(reference: Reference, outcome: Outcome, settings: Settings) -> Judgement:
    judgement = judge(reference, outcome, settings)
    if judgement.first_divergence:
        from profaudit.check.findings import with_findings

        judgement = with_findings(judgement, reference, outcome, settings)
    if settings.truth:
        from profaudit.oracle.stage import with_truth

        judgement = with_truth(judgement, reference, outcome, settings, settings.truth)
    if not settings.conversion_only:
        judgement = with_followed_miscounts(judgement, reference, settings)
    if judgement.exit_status == 1:
        causes = causes_of_divergence(judgement, reference, outcome, settings)
        judgement = replace(judgement, causes=causes)
    answer = Answer(Question.CONVERSION, _REPLIES[judgement.exit_status])
    return replace(judgement, answers=(answer,))


def _with_other_answers(
    judgement: Judgement,
    reference: Reference,
    outcome: Outcome,
    review: RecordingReview,
) -> Judgement:
    recording, (conversion,) = review.answer, judgement.answers
    use, use_notes = judge_use(reference, outcome)
    hazards = review.hazards if conversion.reply is not Reply.YES else ()
    causes = (*recording.causes, *judgement.causes, *hazards, *use.causes)
    is_mended_by_reference = recording.reply is not Reply.NO and (
        conversion.reply is Reply.NO or any(run.obstacle for run in outcome.runs.values())
    )
    exact = any(finding.followed for finding in judgement.findings)
    judgement = replace(
        judgement,
        answers=(recording, conversion, use),
        causes=causes,
        notes=_merged(judgement.notes, [*review.notes, *use_notes], {c.code for c in causes}),
        mend=drop_in_command(reference, exact=exact) if is_mended_by_reference else "",
    )
    # A divergence keeps its verdict, which gates match on. So do two empty profiles of this binary.
    is_vacuous = judgement.obstacle and judgement.obstacle.kind is ObstacleKind.EMPTY
    is_misplaced = any(cause.code in _OF_OTHER_CODE for cause in recording.causes)
    if conversion.reply is Reply.NO or (is_vacuous and not is_misplaced):
        return judgement
    if recording.reply is Reply.NO:
        return replace(judgement, verdict=Verdict.BAD_RECORDING, allowed=False)
    if use.reply is Reply.NO:
        return replace(judgement, verdict=Verdict.UNUSABLE_PROFILE, allowed=False)
    return judgement


def _merged(
    warnings: Sequence[Notice], notes: list[Notice], causes: set[str]
) -> tuple[Notice, ...]:
    """A note says more than the reference's warning of the same code, and a cause more still."""
    codes = {note.code for note in notes}
    rest = (warning for warning in warnings if warning.code not in codes)
    return (*(note for note in notes if note.code not in causes), *rest)
