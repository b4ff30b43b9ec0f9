"""The words of a verdict, and of the three answers that it rests on."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from profaudit.results.check import (
    Answer,
    Cause,
    Combination,
    Judgement,
    Obstacle,
    ObstacleKind,
    Question,
    Reply,
    Samples,
    Size,
    Stage,
    StageResult,
    State,
    Verdict,
)
from profaudit.text import counted, function_name, percent

_PRODUCTS = {
    Stage.COUNTERS: "the counters",
    Stage.RAW: "the raw profile",
    Stage.FINAL: "the profile",
    Stage.YAML: "the YAML",
    Stage.STATISTICS: "the statistics line",
    Stage.TRUTH: "the comparison with ground truth",
}
_DECIDED_BY = {Verdict.BAD_RECORDING: Question.RECORDING, Verdict.UNUSABLE_PROFILE: Question.USE}
_COMBINATIONS = {
    Combination.JOINT: "one conversion of all the recordings",
    Combination.MERGED: "the merge of one conversion of each recording",
    Combination.EITHER: "one conversion of all the recordings, or the merge of one each",
}
_HOT_NAMED = 3

SEVERAL_STEPS = Cause(
    "several-steps",
    "if the profile is a merge, any one conversion or the merge may be at fault",
    "judge each part with `check`, and the merge with `check-merge`",
)


def worded(judgement: Judgement, samples: Samples | None = None) -> Judgement:
    """With its summary, and the text of each answer."""
    conversion = _conversion(judgement)
    answers = tuple(
        replace(each, text=_answer_text(each, conversion, samples or Samples()))
        for each in judgement.answers
    )
    deciding = _DECIDED_BY.get(judgement.verdict)
    summary = next((each.text for each in answers if each.question is deciding), conversion)
    return replace(judgement, answers=answers, summary=summary)


def doctor_summary(samples: Samples, problems: Sequence[Cause]) -> str:
    summary = f"{samples.used:,} of {counted(samples.read, 'sample')} used"
    codes = ", ".join(problem.code for problem in problems)
    return f"{summary}; {counted(len(problems), 'problem')}: {codes}" if problems else summary


def miscounted_recordings(times: Iterable[tuple[str, int]]) -> Iterator[Cause]:
    """From how many times the profile holds each."""
    for name, count in times:
        if not count:
            remedy = "convert each recording and merge them; given two inputs, "
            remedy += "llvm-profgen keeps only the last, and so does perf2bolt before LLVM 23"
            yield Cause("recording-dropped", f"the profile lacks all of {name}", remedy)
        elif count > 1:
            remedy = "if that is meant, check each conversion, and the merge with `check-merge`"
            yield Cause("recording-repeated", f"the profile counts {name} {count} times", remedy)


def size_text(size: Size) -> str:
    if size.empties:
        return "loses 100% of the weight"
    lost = size.lost_hot_functions
    names = ", ".join(map(function_name, lost[:_HOT_NAMED])) + ", ..." * (len(lost) > _HOT_NAMED)
    costs = f"{counted(len(lost), 'hot function')} ({names})" if lost else "no hot function"
    share = percent(size.moved_percent / 100)
    return f"moves {counted(size.moved, 'count')}, {share} of the weight, and costs {costs}"


def _answer_text(answer: Answer, conversion: str, samples: Samples) -> str:
    if answer.question is Question.CONVERSION:
        return conversion
    if answer.causes:
        return answer.causes[0].text
    if answer.question is Question.USE:
        is_yes = answer.reply is Reply.YES
        return "it loads, and its names fit the binary" if is_yes else "there is no profile to use"
    if answer.reply is Reply.UNKNOWN:
        return "the input has no branches to hold against the binary"
    if not samples.read:
        return "the input's branches fit the binary"
    return f"{samples.used:,} of {counted(samples.read, 'sample')} used, and they fit the binary"


def _conversion(judgement: Judgement) -> str:
    first, obstacle = judgement.first_divergence, judgement.obstacle
    answer = judgement.answer(Question.CONVERSION)
    reply = answer.reply if answer else Reply.UNKNOWN
    if obstacle and (reply is Reply.UNKNOWN or obstacle.kind is ObstacleKind.UNRESPONSIVE):
        return _obstacle(obstacle, judgement)
    ids = ", ".join(each.id for each in judgement.findings if each.followed == (first is None))
    if first is None:
        if reply is Reply.NO:
            return f"{judgement.subject} miscounts as LLVM does (known bug: {ids})"
        return _agreement(judgement)
    text = _divergence(judgement, first) + f" (known bug: {ids})" * bool(ids)
    return f"{text}; that is allowed" if reply is Reply.YES else text


def _obstacle(obstacle: Obstacle, judgement: Judgement) -> str:
    match obstacle.kind:
        case ObstacleKind.UNVERIFIED:
            worst = judgement.unverified[0]
            return (
                f"{percent(judgement.unverified_percent / 100)} of the counts are in functions "
                f"that cannot be verified ({function_name(worst.function)}: {worst.reason}); "
                f"--max-unverified allows {obstacle.limit:g}%"
            )
        case ObstacleKind.EMPTY if obstacle.stage is Stage.TRUTH:
            return "nothing to compare with the ground truth"
        case ObstacleKind.EMPTY:
            return "nothing to compare: the profile is empty, and so is the reference's"
        case ObstacleKind.NOT_JUDGED if obstacle.stage is Stage.TRUTH:
            return f"cannot judge by the ground truth: {obstacle.reason}"
        case ObstacleKind.NOT_JUDGED if obstacle.stage:
            agreed = [_PRODUCTS[s.stage] for s in judgement.stages if s.state is State.AGREE]
            verified = f" (verified: {' and '.join(agreed)})" if agreed else ""
            return f"cannot judge {_PRODUCTS[obstacle.stage]}: {obstacle.reason}{verified}"
    return obstacle.reason


def _agreement(judgement: Judgement) -> str:
    stages = [s.stage.value for s in judgement.stages if s.state is State.AGREE]
    where = f" at {counted(len(stages), 'stage')} ({', '.join(stages)})" if len(stages) > 1 else ""
    but = counted(len(judgement.unverified), "function")
    if judgement.combination:
        where += f", as {_COMBINATIONS[judgement.combination]}"
    where += f", but for {but} not verified" if judgement.unverified else ""
    if any(note.code == "hashes-not-verified" for note in judgement.notes):
        return f"{judgement.subject} matches the reference{where}; some hashes were not verified"
    return f"{judgement.subject} matches the reference exactly{where}"


def _divergence(judgement: Judgement, first: StageResult) -> str:
    subject, comparison = judgement.subject, first.comparison
    if failures := [each.failure for each in judgement.stages if each.failure]:
        return f"{subject} {failures[-1].text}"
    if first.stage is Stage.TRUTH:
        return f"{subject} differs from what ran: {first.reason}"
    assert comparison
    if comparison.expected_weight and not comparison.actual_weight:
        return (
            f"{subject} has no counts at the {first.stage} stage, "
            f"where the reference has {comparison.expected_weight:,}"
        )
    worst = comparison.functions[0].function
    return (
        f"{subject} differs from the reference in {_PRODUCTS[first.stage]}: "
        f"{comparison.differing:,} of {counted(comparison.compared, 'entry', 'entries')}"
    ) + (f", the most in {function_name(worst)}" if worst else "")
