"""What each bug does to a merge. A predictor returns None if the bug's trigger is absent."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from profaudit.compare.table import LABELS, Entry, Kind, Table
from profaudit.consumer.obstacle import UseCode
from profaudit.converters.output import Output
from profaudit.ledger.effect import refusal
from profaudit.results.check import Failure, FailureKind
from profref.formats.profile import ProfileFormat
from profref.limits import MAX_COUNT
from profref.merge import Part
from profref.model.bolt_yaml import Call, YamlBlock, YamlProfile
from profref.model.fdata import Fdata, Taken
from profref.model.profile import Profile

Parts = Iterable[Part[Any]]
Tables = Iterable[Part[Table]]


class Form(NamedTuple):
    """How one part is stored."""

    format: ProfileFormat
    is_empty: bool
    hashed_names: bool
    preinlined: bool


class MergeStudy(NamedTuple):
    forms: Sequence[Form]
    right: object
    """The right merge."""
    found: Output | None
    """None if the tool failed."""


@dataclass(frozen=True, slots=True)
class MergeEffect:
    trigger: str
    parts: Callable[[Parts], Parts] | None = None
    """How the tool takes its parts."""
    merged: Callable[[Any], Any] | None = None
    counts: Callable[[Table, Tables], Table] | None = None
    """How the merge's table changes. It is also given those of the parts."""
    obstacle: UseCode | None = None
    """What then keeps the consumer from using the file."""
    failure: Callable[[Failure], bool] | None = None
    touches_all: bool = False
    """It changes no count, but how the consumer takes every one."""


def refuses_basic_samples(study: MergeStudy) -> MergeEffect | None:
    if not isinstance(study.right, Fdata) or not study.right.basic:
        return None
    return MergeEffect("the parts have basic samples", failure=refusal("corrupted profile"))


def refuses_empty_part(study: MergeStudy) -> MergeEffect | None:
    if not isinstance(study.right, Fdata) or not any(form.is_empty for form in study.forms):
        return None
    pattern = "corrupted (entry type|execution count)|cannot mix profile with and without"
    return MergeEffect("a part has no record", failure=refusal(pattern))


def headers_out_of_order(study: MergeStudy) -> MergeEffect | None:
    if not isinstance(study.right, Fdata) or not (study.right.basic and study.right.bolted):
        return None
    trigger = "the parts have basic samples of a binary that BOLT optimized"
    fails = refusal("corrupted (entry type|execution count)")
    return MergeEffect(trigger, obstacle=UseCode.HEADER_ORDER, failure=fails)


def drops_event_names(study: MergeStudy) -> MergeEffect | None:
    if not isinstance(study.right, Fdata) or not study.right.events:
        return None
    return MergeEffect(
        "the parts name their event", merged=lambda m: replace(m, events=frozenset())
    )


def loads_among_branches(study: MergeStudy) -> MergeEffect | None:
    if not isinstance(study.right, Fdata) or not study.right.loads:
        return None
    return MergeEffect("the parts have memory records", obstacle=UseCode.BRANCH_AFTER_LOAD)


def equal_mispredictions_count_once(study: MergeStudy) -> MergeEffect | None:
    right = study.right
    if not isinstance(right, Fdata) or not any(t.mispredicted for t in right.branches.values()):
        return None

    def counts(table: Table, parts: Tables) -> Table:
        seen: defaultdict[Entry, set[int]] = defaultdict(set)
        for part in parts:
            for entry, count in part.profile.items():
                if entry.kind is Kind.MISPREDICTS:
                    seen[entry].add(count)
        return table | {entry: sum(each) for entry, each in seen.items()}

    return MergeEffect("two parts have as many mispredictions of one branch", counts=counts)


def sums_wrap(study: MergeStudy) -> MergeEffect | None:
    if isinstance(study.right, Profile):
        return None

    def counts(table: Table, parts: Tables) -> Table:
        sums = {e: 0 for e, count in table.items() if count == MAX_COUNT and e.kind not in LABELS}
        for part in parts if sums else ():
            for entry in sums:
                sums[entry] += part.weight * part.profile.get(entry, 0)
        return table | {entry: count & MAX_COUNT for entry, count in sums.items()}

    return MergeEffect("a sum does not fit in 64 bits", counts=counts)


def one_target_for_each_call(study: MergeStudy) -> MergeEffect | None:
    if not isinstance(study.right, YamlProfile):
        return None

    def parts(given: Parts) -> Iterator[Part[YamlProfile]]:
        met: set[tuple[str, int]] = set()
        for part in given:
            for weight in filter(None, (1, part.weight - 1)):
                functions = tuple(
                    replace(f, blocks={
                        n: _first_targets(b) if (f.name, n) in met else b
                        for n, b in f.blocks.items()
                    })
                    for f in part.profile.functions
                )  # fmt: skip
                met.update((f.name, number) for f in functions for number in f.blocks)
                yield Part(part.name, replace(part.profile, functions=functions), weight)

    return MergeEffect("a call has several targets", parts=parts)


def _first_targets(block: YamlBlock) -> YamlBlock:
    firsts: dict[int, tuple[Call, Taken]] = {}
    for call, taken in block.calls.items():
        firsts.setdefault(call.offset, (call, taken))
    return replace(block, calls=dict(firsts.values()))


def yaml_header_reset(study: MergeStudy) -> MergeEffect | None:
    if not isinstance(study.right, YamlProfile):
        return None
    found = study.found.value if study.found else None
    by_chance = found.hash_function if isinstance(found, YamlProfile) else ""
    return MergeEffect(
        "the parts are YAML",
        merged=lambda merged: replace(merged, depth_first=True, hash_function=by_chance),
        failure=lambda failure: failure.kind is FailureKind.WRONG_OUTPUT,
        touches_all=True,
    )


def hashes_unmarked(study: MergeStudy) -> MergeEffect | None:
    found = study.found
    if not found or found.has_hashed_names or not any(f.hashed_names for f in study.forms):
        return None
    trigger = "the parts have MD5 names, and --use-md5 was not given"
    return MergeEffect(trigger, parts=_hashes_as_names, obstacle=UseCode.UNMARKED_HASHES)


def hashes_hashed_again(study: MergeStudy) -> MergeEffect | None:
    found = study.found
    if not found or not found.has_hashed_names or not any(f.hashed_names for f in study.forms):
        return None
    return MergeEffect("a part has MD5 names, and --use-md5 was given", parts=_hashes_as_names)


def _hashes_as_names(parts: Parts) -> Parts:
    return (replace(part, profile=replace(part.profile, hashed_names=False)) for part in parts)


def text_part_clears_mark(study: MergeStudy) -> MergeEffect | None:
    is_marked = False
    for form in study.forms:
        is_marked = form.preinlined or (is_marked and form.format is not ProfileFormat.TEXT)
    if is_marked or not any(form.preinlined for form in study.forms):
        return None
    trigger = "the last text part marks no function for inlining"
    return MergeEffect(trigger, merged=lambda m: replace(m, preinlined=False), touches_all=True)
