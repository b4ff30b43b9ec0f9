"""Why a merge is wrong. Each explanation is held to give exactly what was found."""

from collections.abc import Collection, Iterable, Sequence
from itertools import chain, combinations
from typing import Any, NamedTuple

from profaudit.compare.sample_profile import with_attributes_of_any_part
from profaudit.compare.table import Table
from profaudit.compare.weights import weight_errors
from profaudit.consumer.obstacle import UseCode
from profaudit.converters.output import Output
from profaudit.converters.reference import through
from profaudit.ledger.merges import predictors
from profaudit.ledger.merges.entries import MergeEntry, merge_ledger
from profaudit.ledger.merges.predictors import MergeEffect, MergeStudy
from profaudit.merge.parts import Parts
from profaudit.results.check import Failure
from profref.merge import Part


class Culprit(NamedTuple):
    entry: MergeEntry
    effect: MergeEffect


def bugs_of_failure(parts: Parts, failure: Failure, major: int | None) -> list[Culprit]:
    """A failure says less than an output does, so the version must fit too."""
    suspects = [each for each in _suspects(parts, None) if each.entry.may_affect(major)]
    return [each for each in suspects if each.effect.failure and each.effect.failure(failure)][:1]


def bugs_of_output(
    parts: Parts, output: Output, found: Table, obstacles: Collection[UseCode]
) -> list[Culprit]:
    """The fewest that give these counts, and with them those that give the obstacles."""
    suspects = _suspects(parts, output)
    altering = [c for c in suspects if c.effect.parts or c.effect.merged or c.effect.counts]
    for group in chain.from_iterable(combinations(altering, n) for n in range(len(altering) + 1)):
        if _gives(parts, parts, [effect for _, effect in group], output, found):
            others = (c for c in suspects if c not in altering and c.effect.obstacle in obstacles)
            return [*group, *others]
    return []


def found_weights(parts: Parts, output: Output, expected: Table, found: Table) -> list[int] | None:
    """The weights with which the parts do give `found`, if there are any."""
    tables = (each.profile for each in parts.tables(output))
    errors = weight_errors(expected, found, tables, len(parts.inputs))
    weights = [each.weight + error for each, error in zip(parts.inputs, errors, strict=True)]
    if not any(errors) or not any(weights) or min(weights) < 0:
        return None
    followed = [effect for entry, effect in _suspects(parts, output) if entry.followed]
    for effects in ([], followed) if followed else ([],):
        if _gives(parts, parts.weighted(weights), effects, output, found):
            return weights
    return None


def _suspects(parts: Parts, output: Output | None) -> list[Culprit]:
    study = MergeStudy([each.form for each in parts.facts], parts.right.profile, output)
    entries = (entry for entry in merge_ledger().values() if entry.predictor)
    effects = ((entry, getattr(predictors, entry.predictor)(study)) for entry in entries)
    return [Culprit(entry, effect) for entry, effect in effects if effect]


def _gives(
    parts: Parts,
    given: Iterable[Part[Any]],
    effects: Sequence[MergeEffect],
    output: Output,
    found: Table,
) -> bool:
    given = through(given, (each.parts for each in effects))
    merged = (parts.right if given is parts else parts.family.merge(given)).profile
    table = parts.table(through(merged, (each.merged for each in effects)), output)
    for effect in effects:
        table = effect.counts(table, parts.tables(output)) if effect.counts else table
    own = (each.profile for each in parts.tables(output))
    return with_attributes_of_any_part(table, found, own) == found
