"""The third question: will clang or llvm-bolt load the profile and apply it?"""

from collections.abc import Iterator

from profaudit.consumer import applying
from profaudit.consumer.obstacle import Consumer, Effect, Obstacle, UseCode
from profaudit.converters.output import Output
from profaudit.converters.reference import Outcome, Reference
from profaudit.report.obstacles import cause_of
from profaudit.results.check import Answer, Question, Reply, Stage
from profref.diagnostics import Notice
from profref.formats.binary_profile_layout import ProfileFormat
from profref.model.profile import Profile


def judge_use(reference: Reference, outcome: Outcome) -> tuple[Answer, list[Notice]]:
    product = outcome.runs[reference.product].output
    is_asked_for = reference.product is Stage.COUNTERS and not outcome.implied_flags
    if product is None or product.value is None or is_asked_for:
        return Answer(Question.USE, Reply.UNKNOWN), []
    obstacles = list(_obstacles(reference, outcome, product))
    causes = tuple(cause_of(each) for each in obstacles if each.fails)
    notes = (cause_of(each) for each in obstacles if not each.fails)
    return (
        Answer(Question.USE, Reply.NO if causes else Reply.YES, causes=causes),
        [Notice(note.code, f"{note.text}; {note.remedy}") for note in notes],
    )


def _obstacles(reference: Reference, outcome: Outcome, product: Output) -> Iterator[Obstacle]:
    if reference.product is Stage.COUNTERS:
        yield Obstacle(UseCode.COUNTERS, Consumer.CLANG, Effect.REFUSED)
        return
    for stage in reference.product, Stage.YAML:
        if (run := outcome.runs.get(stage)) and run.obstacle:
            yield run.obstacle
    profile, image = product.value, reference.source_image
    if isinstance(profile, Profile) and image:
        if product.format is ProfileFormat.COMPACT:
            yield Obstacle(UseCode.COMPACT, Consumer.CLANG, Effect.REFUSED, fails=False)
        yield from applying.unmarked_hashes(profile, product.format)
        on_purpose = reference.has_flag("--format")
        yield from applying.unmarked_discriminators(product.format, image, on_purpose=on_purpose)
        # The reference's profile has its names in full, however the tool's was saved.
        yield from applying.build_obstacles(reference.compute(reference.product), image)
