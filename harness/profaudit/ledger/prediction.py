"""Ask the predictors which bugs a case may set off, and rerun the reference with them."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from importlib import import_module
from typing import Any, NamedTuple

from profaudit.converters.reference import Outcome, Reference
from profaudit.ledger.effect import Effect, Study
from profaudit.ledger.entries import Entry, ledger
from profaudit.tools import ToolKind
from profref.diagnostics import ProfrefError

Predictor = Callable[[Study[Any]], Effect | None]


class Suspect(NamedTuple):
    entry: Entry
    effect: Effect


def predictor_of(entry: Entry, kind: ToolKind) -> Predictor:
    module, _, function = entry.predictor_for(kind).rpartition(".")
    predictor: Predictor = getattr(import_module(f"{__package__}.{module}"), function)
    return predictor


def suspects(reference: Reference, outcome: Outcome) -> list[Suspect]:
    """The bugs that this version may have, and whose trigger is present in some recording."""
    kind, version = reference.kind, reference.llvm_version
    entries = [each for each in ledger().values() if each.may_affect(kind, version)]
    if not reference.case.others:
        return triggered(Study(reference, outcome), entries)
    studies = (Study(part, outcome) for part in reference.parts)
    found = [{entry.id: effect for entry, effect in triggered(s, entries)} for s in studies]
    effects = ((entry, [each.get(entry.id) for each in found]) for entry in entries)
    return [Suspect(entry, _on_all(each)) for entry, each in effects if any(each)]


def _on_all(effects: Sequence[Effect | None]) -> Effect:
    """One bug's effect on a conversion of several recordings, from that on each."""
    present = [each for each in effects if each]
    alterations = tuple(each.alteration if each else None for each in effects)
    first = next(filter(None, alterations), None)
    return replace(
        present[0],
        alteration=first and replace(first, by_recording=alterations),
        failure=next((each.failure for each in present if each.failure), None),
    )


def triggered(study: Study[Any], entries: Iterable[Entry]) -> list[Suspect]:
    """A predictor may read more of the binary than the reference did. What it cannot read, it
    cannot predict, and that must not change a verdict."""
    found = []
    for entry in entries:
        with suppress(ProfrefError):
            if entry.predictor and (effect := predictor_of(entry, study.reference.kind)(study)):
                found.append(Suspect(entry, effect))
    return found


def predict(reference: Reference, effects: Iterable[Effect]) -> Reference:
    """The conversion of a tool with these bugs. Its stages raise where that tool would refuse."""
    return reference.altered(*(effect.alteration for effect in effects if effect.alteration))
