"""Which function called which: the call targets of a sample profile."""

from collections import Counter
from collections.abc import Collection
from itertools import pairwise

from profaudit.oracle.relation import Relation, Violation
from profaudit.truth.truthfile import Truth
from profref.image.binary import Image
from profref.model.profile import Profile


def judge_call_targets(
    truth: Truth, image: Image, profile: Profile, excused: Collection[tuple[str, str]] = ()
) -> Relation:
    """A profile of lines names no call that never happened, in the source or in the machine code.

    The counts are not compared: with contexts, LLVM estimates those of the calls that it infers.
    """
    happened = {_pair(*call) for call in excused}
    for step in truth.steps:
        sources, targets = image.frames_at(step.instructions[-1]), image.frames_at(step.target)
        if sources and targets:
            happened.add(_pair(sources[-1].function, targets[0].function))
    named: Counter[tuple[str, str]] = Counter()
    for top in profile.functions.values():
        for function in top.walk():
            for callees in function.calls.values():
                for callee, count in callees.items():
                    named[_pair(function.name, callee)] += count
    if named.keys() - happened:
        happened |= _inlined_calls(image, truth)
    violations = tuple(
        Violation(f"calls from {caller} to {callee}", 0, count)
        for (caller, callee), count in named.most_common()
        if count and (caller, callee) not in happened
    )
    weight = sum(count for call, count in named.items() if call in happened)
    return Relation("call targets", len(named), weight, violations)


def _inlined_calls(image: Image, truth: Truth) -> set[tuple[str, str]]:
    parts = {image.functions.range_at(step.instructions[-1]) for step in truth.steps}
    calls = set()
    for part in filter(None, parts):
        for instruction in image.code.between(part.start, part.end - 1):
            frames = image.frames_at(instruction.address)
            calls |= {_pair(outer.function, inner.function) for outer, inner in pairwise(frames)}
    return calls


def _pair(caller: str, callee: str) -> tuple[str, str]:
    """Without suffixes, which a function's parts and its names in a profile do not share."""
    return caller.partition(".")[0], callee.partition(".")[0]
