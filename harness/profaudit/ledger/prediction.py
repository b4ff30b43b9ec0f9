"""Ask the predictors which bugs a case may set off, and rerun the reference with them."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from importlib import import_module
from typing import Any, NamedTuple

from profaudit.converters.reference import Reference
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


def suspects(study: Study[Any]) -> list[Suspect]:
    """The bugs that this version may have, and whose trigger is present."""
    kind, version = study.reference.kind, study.reference.llvm_version
    return triggered(study, (e for e in ledger().values() if e.may_affect(kind, version)))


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
