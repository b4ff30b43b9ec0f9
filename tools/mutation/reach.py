"""Which tests run which lines. It is measured once, on the copy with no mutant in it."""

import json
import os
import subprocess
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import coverage

from mutation import host
from mutation.mutants import PACKAGES, REFERENCE, Mutant, MutationError, save

ON_IMPORT = "import"

# The tests of the three packages that need no external tool. Other tests can only kill more.
_PYTEST = (
    *(f"tests/unit/{package}" for package in PACKAGES),
    *(f"tests/property/test_{name}*.py" for name in PACKAGES),
)

Lines = dict[str, dict[str, list[int]]]
"""By file, then by test."""


@dataclass
class Reach:
    lines: Lines
    lit: list[str]

    def tests_for(self, mutant: Mutant) -> list[str]:
        """The tests that can notice `mutant`, the most specific first."""
        if mutant.change is None:
            return sorted(self.lit, key=lambda test: mutant.hint not in test)
        by_test = self.lines.get(mutant.path, {})
        found = {test for test, lines in by_test.items() if any(n in mutant.lines for n in lines)}
        if ON_IMPORT in found:
            # A constant or a default may be read from anywhere in its package.
            package = f"{REFERENCE}/{mutant.change.file.partition('/')[0]}/"
            found = {t for file in self.lines if file.startswith(package) for t in self.lines[file]}
        sharing = Counter(line for lines in by_test.values() for line in lines)

        def specificity(test: str) -> float:
            """High for a test that runs lines near the mutant that few others run."""
            lines = by_test.get(test, ())
            return sum(1 / (sharing[n] * (10 + abs(n - mutant.lines[0]))) for n in lines)

        return sorted(sorted(found - {ON_IMPORT}), key=specificity, reverse=True)


def measure(copy: Path) -> Reach:
    """Also proves that every test passes on the copy, and that it is the copy that they run."""
    saved = copy.with_name("reach.json")
    lit = sorted(path.relative_to(copy).as_posix() for path in copy.glob("tests/lit/**/*.test"))
    if not saved.exists():
        print("Measuring which tests run which lines ...", file=sys.stderr)
        outcomes, lines = host.in_host(copy, lambda: _run_everything(lit))
        if failed := [test for test, passed in outcomes.items() if not passed]:
            raise MutationError(f"with no mutant, {', '.join(failed)} fail: {host.log_of(copy)}")
        seen = {test for by_test in lines.values() for test in by_test}
        if seen.isdisjoint(lit) or seen <= {*lit, ON_IMPORT}:
            raise MutationError("the tests do not run the copy of the reference")
        for package in PACKAGES:
            # A test that only reads a constant runs no line, and is still one of its package's.
            tests = (test for test in outcomes if test.startswith(f"tests/unit/{package}/"))
            lines.setdefault(f"{REFERENCE}/{package}/__init__.py", {}).update(
                {test: [] for test in tests}
            )
        save(saved, json.dumps(lines).encode())
    return Reach(json.loads(saved.read_text()), lit)


def _run_everything(lit: list[str]) -> tuple[host.Outcomes, Lines]:
    _require_children_to_import_the_copy()
    include = [f"{Path.cwd()}/{REFERENCE}/{package}/*" for package in PACKAGES]
    with TemporaryDirectory() as folder:
        # Commands that a pytest test starts read this, through coverage's start-up hook.
        settings = Path(folder, "settings")
        settings.write_text(
            f"[run]\ndata_file={folder}/data\nparallel=true\ninclude={','.join(include)}\n"
            "context=${MUTATE_TEST}\ndisable_warnings=no-data-collected,already-imported\n"
        )

        @contextmanager
        def watch(test: str) -> Iterator[None]:
            os.environ.update(MUTATE_TEST=test, COVERAGE_PROCESS_START=str(settings))
            tracer = coverage.Coverage(config_file=str(settings))
            try:
                with tracer.collect():
                    yield
            finally:
                del os.environ["COVERAGE_PROCESS_START"]
                tracer.save()

        with watch(ON_IMPORT):
            host.import_reference(f"{REFERENCE}/__init__.py")
        outcomes = host.run_lit(lit, watch, stop_early=False)
        files = [str(path) for pattern in _PYTEST for path in sorted(Path().glob(pattern))]
        outcomes |= host.run_pytest(files, watch, stop_early=False)
        return outcomes, _read(Path(folder))


def _require_children_to_import_the_copy() -> None:
    command = [sys.executable, "-P", "-c", "import profref; print(profref.__path__[0])"]
    found = subprocess.check_output(command, text=True, timeout=120).strip()
    if Path(found) != Path(REFERENCE).resolve():
        raise MutationError(f"a new Python process imports {found}, not the copy")


def _read(folder: Path) -> Lines:
    found: defaultdict[str, defaultdict[str, set[int]]] = defaultdict(lambda: defaultdict(set))
    for path in folder.glob("data.*"):
        data = coverage.CoverageData(str(path))
        data.read()
        for test in data.measured_contexts():
            for file in data.measured_files():
                name = Path(file).relative_to(Path.cwd()).as_posix()
                found[name][test].update(data.lines(file) or ())
    return {
        file: {test: sorted(lines) for test, lines in by_test.items() if lines}
        for file, by_test in found.items()
    }
