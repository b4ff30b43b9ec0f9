"""The whole of `profaudit reduce`, but for writing the result."""

import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from profaudit.check.audit import check_tool
from profaudit.converters import converter, reference_for
from profaudit.converters.case import Case, Settings
from profaudit.reduce import passes
from profaudit.reduce.problem import Candidate, OutOfTimeError, Problem, case_of, readings
from profaudit.reduce.symptom import Symptom, symptom_of
from profaudit.results.check import CheckResult, FailureKind, Stage, State
from profaudit.text import counted
from profaudit.tools import Tool
from profref.diagnostics import ProfrefError, UnsupportedError

HANG_SECONDS = 5.0
"""Each trial that keeps a hang waits this long, unless --timeout says otherwise."""

_WRONG = (State.DIFFER, State.FAILED)


class Size(NamedTuple):
    samples: int
    """Or lines, if the input was reduced as text."""
    branches: int
    frames: int
    flags: int

    @classmethod
    def of(cls, candidate: Candidate) -> "Size":
        samples = candidate.samples
        return cls(
            len(samples) or len(candidate.records),
            sum(len(sample.branches) for sample in samples),
            sum(len(sample.stack) for sample in samples),
            len(candidate.flags),
        )


@dataclass(frozen=True)
class Reduction:
    symptom: Symptom
    smallest: Candidate
    before: Size
    trials: int
    is_minimal: bool
    """No pass can make it smaller. False if time ran out."""

    @property
    def unit(self) -> str:
        return "sample" if self.smallest.samples else "line"


def reduce_case(
    case: Case, tool: Tool, settings: Settings, failing: CheckResult, seconds: float | None = None
) -> Reduction:
    """`failing` is the check of `case`, and has a symptom."""
    deadline = None if seconds is None else time.monotonic() + seconds
    symptom, first = symptom_of(failing.deciding), failing.deciding.first_divergence
    assert symptom and first
    if first.stage is Stage.TRUTH:
        raise UnsupportedError(
            "the tool agrees with the reference, and only the truth of the whole run differs",
            remedy="report this to profaudit's maintainers, with the binary and the recording",
        )
    quiet = replace(settings, truth=None, announce=None, allow=())
    if any(s.stage is Stage.FINAL and s.state in _WRONG for s in failing.deciding.stages):
        quiet = replace(quiet, final_only=True)  # A trial that is right then takes one run.
    if first.failure and first.failure.kind is FailureKind.HANG:
        quiet = replace(quiet, timeout=settings.timeout or HANG_SECONDS)
    with tempfile.TemporaryDirectory(prefix="profaudit-reduce-") as folder:

        def shows(candidate: Candidate) -> bool:
            settings.step(f"trying {counted(Size.of(candidate).samples, 'sample')}")
            try:
                smaller = case_of(candidate, case, Path(folder, "trace"))
                return symptom.persists_in(check_tool(smaller, tool, quiet).deciding)
            except ProfrefError:  # Too much is gone for it to be a sound input.
                return False

        for start in readings(case, _flags(case, tool)):
            problem = Problem(start, shows, deadline)
            if _takes_hold(problem) or shows(start):
                is_minimal = passes.reduce(problem)
                smallest = _readable(problem.best, tool, shows)
                return Reduction(symptom, smallest, Size.of(start), problem.trials, is_minimal)
    raise UnsupportedError(
        f"the finding ({symptom}) does not come back on a copy of the input",
        remedy="check that the tool gives the same output each time, whatever the file's name",
    )


def _takes_hold(problem: Problem) -> bool:
    """If some of the samples show the finding, that saves a trial of them all."""
    before = problem.best
    with suppress(OutOfTimeError):
        passes.thin_samples(problem)
    return problem.best is not before


def _readable(candidate: Candidate, tool: Tool, shows: Callable[[Candidate], bool]) -> Candidate:
    """A text trace and a text profile, unless the finding needs the others."""
    if readable := converter(tool.kind).readable_flags:
        others = (flag for flag in candidate.flags if not flag[0].lstrip("-").startswith("format"))
        plain = replace(candidate, flags=(*others, *((flag,) for flag in readable)))
        for other in dict.fromkeys([plain.as_text(), plain]):
            if shows(other):
                return other
    return candidate


def _flags(case: Case, tool: Tool) -> tuple[tuple[str, ...], ...]:
    """FLAGS may be a whole command line. Its files are not those of a smaller case."""
    reference = reference_for(case, tool.kind)
    flags: list[tuple[str, ...]] = []
    for word in reference.flags_without(*reference.file_flags):
        if word.startswith("-") and not word[1:].isdecimal():
            flags.append((word,))
        elif flags and not (Path(word).exists() and Path(word).samefile(case.binary)):
            flags[-1] += (word,)
    return tuple(flags)
