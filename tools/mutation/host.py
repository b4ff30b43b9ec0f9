"""A process that imports one state of the copy, and runs lit and pytest tests on it."""

import gc
import importlib
import json
import os
import re
import resource
import shutil
import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

import lit.main
import pytest
from hypothesis import Phase, settings

from mutation import server
from mutation.mutants import PACKAGES, REFERENCE, MutationError

T = TypeVar("T")
Outcomes = dict[str, bool]
"""Whether each test that ran passed. A test's name is its path from the top of the copy."""
Watcher = Callable[[str], AbstractContextManager[None]]

_LIBRARIES = ("capstone", "elftools.elf.elffile", "iced_x86", "numpy", "yaml")
_STABLE_LAYERS = ("model", "formats", "image")
_MEMORY_BYTES = 4 << 30
_WALL_SECONDS = 1800
_LIT_FOLDER = re.compile(r"/(lit/.*)/Output/([^/]+\.test)\.tmp\.d")


def preload(copy: Path) -> None:
    """Make `copy` the checkout, and import once for all hosts what few mutants change."""
    sys.path[:0] = folders = [str(copy / "ref"), str(copy / "harness")]
    os.environ["PYTHONPATH"] = os.pathsep.join(folders)
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # Threads do not survive a fork.
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    sys.dont_write_bytecode = False
    for name in (*_LIBRARIES, *_modules(copy, _STABLE_LAYERS)):
        importlib.import_module(name)
    found = sys.modules["profref"].__path__[0]
    if Path(found) != copy / REFERENCE:
        raise MutationError(f"profref comes from {found}, not from the copy")
    gc.freeze()


def _modules(copy: Path, layers: Sequence[str]) -> list[str]:
    paths = (path for layer in layers for path in (copy / REFERENCE / layer).rglob("*.py"))
    return sorted(_module_name(path.relative_to(copy)) for path in paths)


def _module_name(path: Path) -> str:
    return ".".join(path.with_suffix("").parts[1:]).removesuffix(".__init__")


def in_host(copy: Path, work: Callable[[], T]) -> T:
    """Do `work` in a new process, in `copy`. It logs beside the copy."""
    context = get_context("fork")
    receiver, sender = context.Pipe(duplex=False)

    def host() -> None:
        os.setpgid(0, 0)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        _enter(copy)
        sender.send(work())

    sys.stdout.flush()
    process = context.Process(target=host)
    process.start()
    assert process.pid
    sender.close()
    try:
        if receiver.poll(_WALL_SECONDS):
            with suppress(EOFError):
                result: T = receiver.recv()
                return result
        raise MutationError(f"a step did not run to its end; see {log_of(copy)}")
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.join()


def log_of(copy: Path) -> Path:
    return copy.with_name("log")


def _enter(copy: Path) -> None:
    log = os.open(log_of(copy), os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_APPEND, 0o644)
    os.dup2(log, 1)
    os.dup2(log, 2)
    os.chdir(copy)
    resource.setrlimit(resource.RLIMIT_AS, (_MEMORY_BYTES, _MEMORY_BYTES))


def import_reference(changed: str) -> None:
    """Import it with the file `changed` as it is now. If that fails, a test will find out."""
    if _module_name(Path(changed)) in sys.modules:
        for name in [name for name in sys.modules if name.partition(".")[0] == "profref"]:
            del sys.modules[name]
    for name in _modules(Path(), (*PACKAGES, "cli")):
        with suppress(Exception):
            importlib.import_module(name)
    gc.freeze()


class _TooLong(BaseException):
    """Not an Exception, so that neither the reference nor Hypothesis carries on after it."""


@contextmanager
def cpu_limit(seconds: float, _test: str) -> Iterator[None]:
    """Time on the processor, not the clock: a busy machine must not kill mutants."""

    def stop(*_: object) -> None:
        raise _TooLong

    signal.signal(signal.SIGPROF, stop)
    signal.setitimer(signal.ITIMER_PROF, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)


def run_lit(tests: Sequence[str], watch: Watcher, *, stop_early: bool) -> Outcomes:
    """Run `tests` in order, with each conversion inside `watch(test)`."""

    def around() -> AbstractContextManager[None]:
        match = _LIT_FOLDER.search(str(Path.cwd()))
        return watch(f"tests/{match[1]}/{match[2]}") if match else nullcontext()

    # lit starts with the tests that took longest last time.
    times = (f"{len(tests) - n} {test.removeprefix('tests/')}\n" for n, test in enumerate(tests))
    Path("tests/.lit_test_times.txt").write_text("".join(times))
    with TemporaryDirectory() as scratch, server.converters(around) as converters:
        report = Path(scratch, "report.json")
        options = ["-v", "-j1", f"-o{report}", f"-Dscratch={scratch}", "-Dtimeout=600"]
        options += ["--max-failures=1"] * stop_early
        if filecheck := shutil.which("FileCheck-22"):  # It starts ten times as fast as ours.
            options.append(f"-Dfilecheck={filecheck}")
        # lit takes a moment to identify each converter that it is given.
        kinds = {"perf2bolt" if test.startswith("tests/lit/bolt/") else "profgen" for test in tests}
        sys.argv = ["lit", *options, *(f"-D{kind}={converters[kind]}" for kind in kinds), *tests]
        with suppress(SystemExit):
            lit.main.main()
        if not report.exists():
            return {"tests/lit.cfg.py": False}  # A converter does not even start.
        return {
            "tests/" + test["name"].partition(" :: ")[2]: test["code"] in ("PASS", "XFAIL")
            for test in json.loads(report.read_text())["tests"]
            if test["code"] not in ("SKIPPED", "UNSUPPORTED")
        }


def run_pytest(tests: Sequence[str], watch: Watcher, *, stop_early: bool) -> Outcomes:
    """Run `tests` in order, each inside `watch(test)`. A test is a function with all its cases."""
    outcomes: Outcomes = {}

    class Plugin:
        def pytest_sessionstart(self) -> None:
            # One failing example is enough: shrinking it can take minutes.
            phases = [Phase.explicit, Phase.generate]
            settings.register_profile("no-shrinking", settings(), phases=phases)
            settings.load_profile("no-shrinking")

        @pytest.hookimpl(wrapper=True)
        def pytest_runtest_protocol(self, item: pytest.Item) -> Any:
            with watch(item.nodeid.partition("[")[0]):
                return (yield)

        def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
            name = report.nodeid.partition("[")[0]
            outcomes[name] = outcomes.get(name, True) and not report.failed

        def pytest_collectreport(self, report: pytest.CollectReport) -> None:
            if report.failed:
                outcomes[report.nodeid] = False

    options = ["-q", "--tb=line", "-pno:cacheprovider", *["-x"] * stop_early]
    status = pytest.main([*options, *tests], plugins=[Plugin()])
    if status and all(outcomes.values()):
        raise MutationError(f"pytest exited with {status!r}, but no test failed")
    return outcomes
