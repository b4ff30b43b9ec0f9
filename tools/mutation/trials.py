"""Trying mutants on a copy of one commit, with every result kept as soon as it is known."""

import fcntl
import gc
import io
import json
import pickle
import shutil
import subprocess
import tarfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from hashlib import sha256
from importlib.util import cache_from_source
from pathlib import Path

from mutation import host
from mutation.mutants import Mutant, MutationError, save
from mutation.reach import Reach

_CONVERSION_SECONDS = 10
_PYTEST_SECONDS = 60
_FIRST_ROUND = 8


@contextmanager
def copy_of(checkout: Path, revision: str, work: Path) -> Iterator[Path]:
    """The files of a commit, unpacked afresh: a run that was killed leaves its mutant behind."""
    commit = _git(checkout, "rev-parse", "--verify", f"{revision}^{{commit}}").decode().strip()
    work.mkdir(parents=True, exist_ok=True)
    with (work / "lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise MutationError(f"another run is using {work}; give this one a --work") from None
        copy = work.resolve() / commit[:12] / "copy"
        shutil.rmtree(copy, ignore_errors=True)
        with tarfile.open(fileobj=io.BytesIO(_git(checkout, "archive", commit))) as archive:
            archive.extractall(copy, filter="data")
        yield copy


def _git(checkout: Path, *arguments: str) -> bytes:
    done = subprocess.run(["git", *arguments], cwd=checkout, capture_output=True, timeout=300)
    if done.returncode:
        raise MutationError(f"git {' '.join(arguments)}: {done.stderr.decode().strip()}")
    return done.stdout


def sample_of(copy: Path, seed: int, size: int) -> tuple[list[Mutant], int]:
    """Drawn in a process of its own: syntax trees left in this one would slow every fork."""

    def draw() -> tuple[list[Mutant], int]:
        from mutation.sampling import sample

        gc.disable()
        return sample(copy, seed, size)

    saved = copy.with_name(f"sample-{seed}-{size}.pickle")
    if not saved.exists():
        save(saved, pickle.dumps(host.in_host(copy, draw)))
    drawn: tuple[list[Mutant], int] = pickle.loads(saved.read_bytes())
    return drawn


class Trials:
    """Results hold for their own commit. Those of others only say which test to try first."""

    def __init__(self, copy: Path, reach: Reach) -> None:
        self._copy = copy
        self._reach = reach
        self._results = copy.parent / "results"
        self._results.mkdir(exist_ok=True)

    def killer_of(self, mutant: Mutant, *, quick: bool) -> str | None:
        """The first test that fails, or None if the mutant survives."""
        saved = self._results / f"{mutant.name}-{sha256(mutant.content).hexdigest()[:8]}.json"
        killer, passed = _read_result(saved) if saved.exists() else (None, [])
        if killer:
            return killer
        tests = self._reach.tests_for(mutant)
        earlier = sorted(self._earlier_killers(mutant).intersection(tests))
        if quick:
            lit, unit, properties = _by_kind(tests)
            tests = [*lit[:_FIRST_ROUND], *unit, *([] if lit else properties)]
        for batch in earlier, tests:
            if not killer and (untried := [test for test in batch if test not in passed]):
                killer = self.try_on(mutant, untried)
                passed += untried
        save(saved, json.dumps([killer, [] if killer else passed]).encode())
        return killer

    def try_on(self, mutant: Mutant, tests: Sequence[str]) -> str | None:
        # Python would take bytecode for current if the size and the second were the same.
        bytecode = Path(cache_from_source(self._copy / mutant.path))
        with mutant.applied(self._copy):
            bytecode.unlink(missing_ok=True)
            try:
                work = partial(_first_failure, mutant.path, tests)
                return host.in_host(self._copy, work)
            finally:
                bytecode.unlink(missing_ok=True)

    def _earlier_killers(self, mutant: Mutant) -> set[str]:
        saved = self._copy.parents[1].glob(f"*/results/{mutant.name}-*.json")
        return {killer for killer, _ in map(_read_result, saved) if killer}


def _read_result(path: Path) -> tuple[str | None, list[str]]:
    """The test that killed a mutant, or the tests that it has passed so far."""
    killer, passed = json.loads(path.read_text())
    return killer, passed


def _by_kind(tests: Sequence[str]) -> list[list[str]]:
    kinds = ("lit", "unit", "property")
    return [[test for test in tests if test.startswith(f"tests/{kind}/")] for kind in kinds]


def _first_failure(changed: str, tests: Sequence[str]) -> str | None:
    """The likeliest lit tests, then pytest's unit tests, the other lit tests, and properties."""
    host.import_reference(changed)
    lit, unit, properties = _by_kind(tests)
    for run, seconds, batch in (
        (host.run_lit, _CONVERSION_SECONDS, lit[:_FIRST_ROUND]),
        (host.run_pytest, _PYTEST_SECONDS, unit),
        (host.run_lit, _CONVERSION_SECONDS, lit[_FIRST_ROUND:]),
        (host.run_pytest, _PYTEST_SECONDS, properties),
    ):
        outcomes = run(batch, partial(host.cpu_limit, seconds), stop_early=True) if batch else {}
        if failed := [test for test, passed in outcomes.items() if not passed]:
            return failed[0]
    return None
