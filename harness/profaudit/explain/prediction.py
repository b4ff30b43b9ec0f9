"""Rerun the reference with the effects of some bugs."""

import copy
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING, Any, TypeVar, cast

from profaudit.check.reference import Outcome, Reference
from profaudit.explain.effect import Effect, Events, Scene
from profaudit.findings import Entry, ledger
from profaudit.tools import ToolKind
from profref.diagnostics import Diagnostics, ProfrefError
from profref.model.trace import Event

if TYPE_CHECKING:
    from profaudit.check.perf2bolt import Perf2boltReference
    from profaudit.check.profgen import ProfgenReference

T = TypeVar("T")
Predictor = Callable[[Scene[Any]], Effect | None]
Suspect = tuple[Entry, Effect]


def predictor_of(entry: Entry) -> Predictor:
    module, _, function = entry.predictor.rpartition(".")
    return cast(Predictor, getattr(import_module(f"profaudit.explain.{module}"), function))


def scene_of(reference: Reference, outcome: Outcome | None = None) -> Scene[Any]:
    if reference.kind is ToolKind.PROFGEN:
        return Scene(reference, cast("ProfgenReference", reference).image.layout, outcome)
    return Scene(reference, cast("Perf2boltReference", reference).program.layout, outcome)


def suspects(scene: Scene[Any]) -> list[Suspect]:
    """The bugs that this version may have, and whose trigger is present."""
    kind, version = scene.reference.kind, scene.reference.llvm_version
    return triggered(scene, (e for e in ledger().values() if e.may_affect(kind, version)))


def triggered(scene: Scene[Any], entries: Iterable[Entry]) -> list[Suspect]:
    """A predictor may read more of the binary than the reference did. What it cannot read, it
    cannot predict, and that must not change a verdict."""
    found = []
    for entry in entries:
        with suppress(ProfrefError):
            if entry.predictor and (effect := predictor_of(entry)(scene)):
                found.append((entry, effect))
    return found


def predict(reference: Reference, effects: Sequence[Effect]) -> Reference:
    """The conversion of a tool with these bugs. ProfrefError if that tool would refuse."""
    prediction = reference
    if any(e.reading or e.events or e.image or e.program for e in effects):
        prediction = reference.with_dialect(reference.dialect)
    if any(e.reading or e.events for e in effects):
        prediction.events = _Misread(reference, effects)
    if reference.kind is ToolKind.PROFGEN:
        return _predict_profgen(cast("ProfgenReference", prediction), effects)
    return _predict_perf2bolt(cast("Perf2boltReference", prediction), effects)


@dataclass(frozen=True)
class _Misread:
    """The events as the tool takes them. They are streamed, so each iteration reads the trace."""

    reference: Reference
    effects: Sequence[Effect]

    def __iter__(self) -> Iterator[Event]:
        reading = next((e.reading for e in self.effects if e.reading), self._right_reading)
        return iter(_through(reading(), [e.events for e in self.effects]))

    def _right_reading(self) -> Events:
        return self.reference.open_trace(Diagnostics(), need_branches=False)


def _predict_profgen(prediction: "ProfgenReference", effects: Sequence[Effect]) -> Reference:
    for effect in effects:
        if effect.image:
            effect.image(prediction.image)
    for effect in effects:
        if effect.recount:
            prediction = prediction.altered(counters=effect.recount(prediction))
    if prediction.counters and any(e.counters for e in effects):
        counters = _through(prediction.counters, [e.counters for e in effects])
        prediction = prediction.altered(counters=counters)
    for effect in effects:
        if effect.symbolizer:
            prediction = prediction.altered(counters=prediction.counters)
            prediction.image = copy.copy(prediction.image)
            effect.symbolizer(prediction.image)
    if any(e.raw for e in effects):
        prediction = prediction.altered(raw=_through(prediction.raw, [e.raw for e in effects]))
    for effect in effects:
        if effect.final:
            prediction = prediction.altered(raw=prediction.raw)
            prediction.final = effect.final(prediction)
    return prediction


def _predict_perf2bolt(prediction: "Perf2boltReference", effects: Sequence[Effect]) -> Reference:
    for effect in effects:
        if effect.program:
            effect.program(prediction.program)
    aggregate = _through(prediction.aggregate, [e.aggregate for e in effects])
    prediction = prediction.altered(aggregate=aggregate)
    conversion = _through(prediction.conversion, [e.conversion for e in effects])
    prediction = prediction.altered(conversion=conversion)
    prediction.block_changes = [e.blocks for e in effects if e.blocks]
    return prediction


def _through(value: T, changes: Sequence[Callable[[T], T] | None]) -> T:
    for change in filter(None, changes):
        value = change(value)
    return value
