"""The words for what is wrong with a merge, or with its parts."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from profaudit.results.check import Cause, Verdict
from profaudit.results.merge import MergePart, MergeResult
from profaudit.text import counted, function_name
from profref.merge import Conflict, Mixture

_NAMED = 3
_ONE_BUILD = "merge only the profiles of one build"
_ALIKE = "convert all the recordings with one tool and the same flags"

_MIXTURES = {
    Mixture.PROBES: ("{first} counts probes, and {second} lines", _ONE_BUILD),
    Mixture.CONTEXTS: ("{first} has calling contexts, and {second} has none", _ALIKE),
    Mixture.DISCRIMINATORS: (
        "{first} has flow-sensitive discriminators, and {second} is not marked so",
        f"{_ONE_BUILD}; if they are, and only text cannot say so, give `-- --profile-isfs`",
    ),
    Mixture.CHECKSUM: ("{first} and {second} have different checksums for {functions}", _ONE_BUILD),
    Mixture.BASIC: ("{first} has basic samples, and {second} branches", "merge one kind only"),
    Mixture.BOLTED: (
        "{first} is of a binary that BOLT optimized, and {second} is not",
        "llvm-bolt reads the two differently: merge one kind only",
    ),
    Mixture.BLOCK_ORDER: ("{first} numbers blocks depth-first, and {second} by address", _ALIKE),
    Mixture.HASH_FUNCTION: ("{first} and {second} use different hash functions", _ALIKE),
    Mixture.SHAPE: ("{first} and {second} have different code for {functions}", _ONE_BUILD),
    Mixture.NUMBERING: ("{first} and {second} number {functions} differently", _ONE_BUILD),
}

ASSUMED_FLAGS = Cause(
    "assumed-flags",
    "no weights of these parts give the profile",
    "check that it has no other part, and give the tool's flags after `--`",
)
DIFFERENT_BUILD_IDS = Cause(
    "different-build-ids", "the parts name different build ids", "check that they are of one build"
)


def summary(result: MergeResult) -> str:
    subject, comparison = result.subject, result.comparison
    merge = f"the merge of the {counted(len(result.parts), 'part')}"
    ids = ", ".join(each.id for each in result.findings)
    known = f" (known bug: {ids})" * bool(ids) + "; that is allowed" * result.allowed
    if result.verdict is Verdict.AGREE:
        verb = "gives" if result.command else "is"
        return f"{subject} {verb} {merge}, in all its counts"
    if result.problems:
        more = len(result.problems) - 1
        return result.problems[0].text + f" (and {counted(more, 'more problem')})" * bool(more)
    if result.verdict is Verdict.INCONCLUSIVE:
        return "nothing to compare: no part has a count"
    if result.failure:
        return f"{subject} {result.failure.text}{known}"
    assert comparison
    if not comparison.differing:
        return f"{subject}: the counts are right, but the file cannot be used{known}"
    if not comparison.actual_weight:
        return f"{subject} has no counts, where {merge} has {comparison.expected_weight:,}{known}"
    entries = counted(comparison.compared, "entry", "entries")
    return f"{subject} differs from {merge} in {comparison.differing:,} of {entries}{known}"


def part_text(part: MergePart) -> str:
    text = f"{part.name}: {counted(part.counts, 'count')}"
    text += f", weight {part.weight:,}" * (part.weight != 1)
    return text if part.found_weight is None else f"{text}; found with weight {part.found_weight:,}"


def conflict_causes(conflicts: Iterable[Conflict]) -> tuple[Cause, ...]:
    """One for each kind of conflict, which names the first pair of parts."""
    by_kind: defaultdict[Mixture, defaultdict[tuple[str, str], list[str]]]
    by_kind = defaultdict(lambda: defaultdict(list))
    for each in conflicts:
        by_kind[each.mixture][each.first, each.second].append(function_name(each.function))
    causes = []
    for mixture, pairs in by_kind.items():
        (first, second), functions = next(iter(pairs.items()))
        text, remedy = _MIXTURES[mixture]
        text = text.format(first=first, second=second, functions=_some(functions))
        text += f"; likewise {counted(len(pairs) - 1, 'more pair')} of parts" * (len(pairs) > 1)
        causes.append(Cause(mixture.value, text, remedy))
    return tuple(causes)


def weight_causes(parts: Sequence[MergePart]) -> tuple[Cause, ...]:
    causes = []
    for part in parts:
        if part.found_weight == 0:
            causes.append(Cause("part-dropped", f"the merge lacks all of {part.name}"))
        elif part.found_weight is not None:
            code = "part-repeated" if part.found_weight > part.weight else "part-underweighted"
            found, due = (counted(n, "time") for n in (part.found_weight, part.weight))
            causes.append(Cause(code, f"the merge counts {part.name} {found}, not {due}"))
    return tuple(causes)


def saturation(counts: int) -> Cause:
    text = f"{counted(counts, 'sum')} reached 2^64 - 1, and stayed there"
    return Cause("saturated", text, "smaller weights keep the ratios between hot counts")


def empty_parts(names: Sequence[str]) -> Cause:
    return Cause("empty-part", f"no counts in {_some(names)}", "check the conversion of each")


def repeated_parts(names: Sequence[str]) -> Cause:
    return Cause("repeated-part", f"given more than once, and counted each time: {_some(names)}")


def different_events(events: Iterable[str]) -> Cause:
    text = f"the parts are samples of different events ({', '.join(sorted(events))})"
    return Cause("different-events", text, "their counts may not be on one scale")


def _some(names: Sequence[str]) -> str:
    names = list(dict.fromkeys(names))
    return ", ".join(names[:_NAMED]) + f" and {len(names) - _NAMED:,} more" * (len(names) > _NAMED)
