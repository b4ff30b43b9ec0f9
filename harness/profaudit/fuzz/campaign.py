"""Run cases until time is up, and keep one folder for each new cause."""

import itertools
import os
import re
import tempfile
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait
from dataclasses import dataclass, field
from pathlib import Path

from profaudit.fuzz.case import CaseResult, Kind, Plan, Sighting, run_case
from profaudit.results.check import Verdict
from profaudit.results.status import ExitStatus
from profref.diagnostics import InputError


@dataclass
class Group:
    """The findings that have one cause."""

    kind: Kind
    cause: str
    summary: str
    """Of the first."""
    seconds_to_first: float
    count: int = 0
    cases: list[int] = field(default_factory=list)
    saved: list[str] = field(default_factory=list)


@dataclass
class Campaign:
    plan: Plan
    output: Path
    keep: int
    """Folders for each cause."""
    allowed: frozenset[str] | None = frozenset()
    """The known bugs that pass. None for all."""
    cases: int = 0
    verdicts: Counter[Verdict] = field(default_factory=Counter)
    truth_checks: int = 0
    obstacles: Counter[str] = field(default_factory=Counter)
    groups: dict[tuple[Kind, str], Group] = field(default_factory=dict)
    started: float = field(default_factory=time.monotonic)

    @property
    def seconds(self) -> float:
        return round(time.monotonic() - self.started, 1)

    def fails(self, group: Group) -> bool:
        is_allowed = self.allowed is None or group.cause in self.allowed
        return not (group.kind is Kind.KNOWN and is_allowed)

    @property
    def exit_status(self) -> ExitStatus:
        """As for `check`, a known bug is still a wrong profile."""
        if any(map(self.fails, self.groups.values())):
            return ExitStatus.FAILED
        compared = self.verdicts.total() - self.verdicts[Verdict.INCONCLUSIVE]
        return ExitStatus.VERIFIED if compared else ExitStatus.INCONCLUSIVE

    def add(self, result: CaseResult) -> list[Group]:
        """Returns the causes that this case is the first to show."""
        self.cases += 1
        self.verdicts += result.verdicts
        self.truth_checks += result.truth_checks
        self.obstacles.update(map(_in_general, result.obstacles))
        before = len(self.groups)
        for sighting in result.sightings:
            first = Group(sighting.kind, sighting.cause, sighting.summary, self.seconds)
            group = self.groups.setdefault((sighting.kind, sighting.cause), first)
            group.count += 1
            if result.index not in group.cases:
                group.cases.append(result.index)
            if sighting.files and len(group.saved) < self.keep:
                group.saved.append(str(self._save(sighting, result.index)))
        return list(self.groups.values())[before:]

    def _save(self, sighting: Sighting, index: int) -> Path:
        """A folder appears whole, and never in place of another."""
        cause = re.sub(r"[^a-z0-9]+", "-", sighting.cause.lower())[:60].strip("-")
        name = f"{self.plan.toolchain.architecture}-{self.plan.seed}-{index}"
        parent = self.output / f"{sighting.kind}-{cause}"
        try:
            parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=parent) as scratch:
                (draft := Path(scratch, name)).mkdir()
                for file, data in sighting.files.items():
                    (draft / file).write_bytes(data)
                others = (parent / f"{name}.{number}" for number in itertools.count(2))
                paths = itertools.chain([parent / name], others)
                return draft.rename(next(path for path in paths if not path.exists()))
        except OSError as error:
            cause = f"cannot save a finding: {error.strerror}"
            raise InputError(parent, cause, remedy="choose another --output") from error


def require_writable(output: Path) -> None:
    """Before the search, not after it. The folder is made when there is something to save."""
    existing = next(each for each in (output, *output.parents) if os.path.lexists(each))
    if not existing.is_dir() or not os.access(existing, os.W_OK):
        cause = "is not a folder that can be written to"
        raise InputError(existing, cause, remedy="choose another --output")


def results(
    plan: Plan, indices: Iterable[int], executor: Executor, width: int, seconds: float | None
) -> Iterator[CaseResult]:
    """In the order of `indices`, however many run at once, so that a seed repeats a report."""
    deadline = None if seconds is None else time.time() + seconds
    waiting = iter(indices)
    started: list[Future[CaseResult]] = []
    has_result = False
    while True:
        running = [future for future in started if not future.done()]
        for index in itertools.islice(waiting, width - len(running)):
            running.append(executor.submit(run_case, plan, index, deadline))
            started.append(running[-1])
        if not started:
            return
        if not started[0].done():
            wait(running, return_when=FIRST_COMPLETED)
        while started and started[0].done():
            yield started.pop(0).result()
            has_result = True
        if deadline is not None and time.time() > deadline:
            waiting = iter(())
            # A small cluster has far more cases queued than it is running.
            started = [future for future in started if not (has_result and future.cancel())]


def _in_general(obstacle: str) -> str:
    """Without the names and numbers of one case."""
    return re.sub(r"\S*\d\S*", "*", obstacle.partition(" (")[0])[:120]
