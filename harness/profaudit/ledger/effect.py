"""What a predictor is given, and what it gives back."""

import re
import signal
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Generic, TypeVar

from profaudit.converters.output import Output
from profaudit.converters.reference import Alteration, Outcome, Reference
from profaudit.results.check import Failure, FailureKind
from profref.addrspace import mappings
from profref.formats.detect import TRACES, FileKind, detect
from profref.model.excerpt import Excerpt
from profref.model.trace import Comm, Event, Fork, Mmap, Sample

R = TypeVar("R", bound=Reference)


@dataclass(frozen=True, slots=True)
class Effect:
    """What a bug does to one case."""

    trigger: str
    """What sets the bug off in this case, for the report."""
    alteration: Alteration | None = None
    failure: Callable[[Failure], bool] | None = None
    """Accepts the ways in which the bug makes the tool fail."""
    undefined: bool = False
    """If the tool does not fail, its final profile can be anything. Such a profile is never a
    known divergence, as nothing predicts it; the bug is only named as its likely cause."""
    by_chance: bool = False
    """The tool may also get it right, and only its output tells."""
    erratic: bool = False
    """It strikes in every run, but what comes of it differs from run to run."""
    in_run: "Callable[[Output], Effect] | None" = None
    """For a bug that reads stray memory: its effect in the run that wrote this output."""


class Study(Generic[R]):
    """One case and its right conversion, with what several predictors want to know of it."""

    def __init__(self, reference: R, outcome: Outcome | None = None) -> None:
        self.reference = reference
        self.layout = reference.elf.layout
        self.outcome = outcome
        """What the tool gave, if it ran. Only for values that a bug leaves undefined."""
        self.diagnostics = reference.diagnostics
        excerpt = self.diagnostics.excerpt or Excerpt()
        self.records = excerpt.records
        """Every event of the trace that is not a sample."""
        kept = (*excerpt.placed.kept.values(), *excerpt.unplaced.kept.values())
        self.some_samples: list[Sample] = [each.sample for each in kept]
        self.has_stacks = any(sample.stack for sample in self.some_samples)

    @cached_property
    def kind(self) -> FileKind:
        return detect(self.reference.case.trace)

    def events(self) -> Iterator[Event]:
        """Reads the trace again. Counters and pre-aggregated input have no events."""
        if self.kind in TRACES or self.kind is FileKind.UNKNOWN:
            yield from self.reference.open_trace()

    @cached_property
    def mappings(self) -> list[Mmap]:
        """The executable mappings of the binary."""
        return [e for e in self.records if isinstance(e, Mmap) and self.is_binary(e)]

    @cached_property
    def takes_turns(self) -> bool:
        """Whether a process that has the binary has another address space at another time."""
        pids = {mapping.pid for mapping in self.mappings}
        met: set[int] = set()
        for record in self.records:
            if isinstance(record, Comm) and record.by_exec and record.pid in met:
                return True
            if isinstance(record, Fork):
                met.add(record.pid)
            elif isinstance(record, Mmap) and record.executable and record.pid in pids:
                met.add(record.pid)
                if not self.is_binary(record) and record.start in self._starts:
                    return True
        return False

    @cached_property
    def _starts(self) -> set[int]:
        return {mapping.start for mapping in self.mappings}

    def is_binary(self, mapping: Mmap) -> bool:
        return mapping.executable and mappings.is_of(mapping, self.layout)


def refusal(pattern: str) -> Callable[[Failure], bool]:
    """The tool exits with an error or aborts, and what it prints matches `pattern`."""
    return lambda failure: (
        failure.kind in (FailureKind.ERROR, FailureKind.CRASH)
        and bool(re.search(pattern, failure.log))
    )


def crash(*signals: signal.Signals) -> Callable[[Failure], bool]:
    return lambda failure: failure.kind is FailureKind.CRASH and failure.status in signals
