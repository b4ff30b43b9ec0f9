"""Hand the cases to workers, and collect what they find."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import BrokenExecutor, CancelledError, Executor, Future
from pathlib import Path
from queue import SimpleQueue
from typing import NamedTuple

from profaudit import api
from profaudit.corpus.fingerprint import files_read, fingerprint
from profaudit.corpus.journal import Journal
from profaudit.corpus.listing import Corpus, Request
from profaudit.results.check import CheckResult, State
from profaudit.results.corpus import CaseResult, CorpusResult, Problem
from profaudit.results.status import ExitStatus
from profaudit.tools import Tool, UnresponsiveToolError, identify
from profaudit.tools.identity import IDENTIFY_SECONDS
from profref.cli.command import shortage_of
from profref.diagnostics import ProfrefError, UnsupportedError
from profref.formats.output import note_input


class Answer(NamedTuple):
    outcome: CheckResult | Problem | None
    """None if the result in the journal still holds."""
    fingerprint: str | None = None
    """Under which the outcome may be kept."""
    files: Sequence[Path] = ()
    """Those that the case read, which no report may replace."""


def check_corpus(
    corpus: Corpus,
    executor: Executor,
    journal: Journal,
    on_result: Callable[[CaseResult, bool], None],
) -> CorpusResult:
    """`on_result` hears of each case as it ends, and whether its result is from the journal."""
    results: dict[str, CaseResult] = {}
    waiting: dict[Future[Answer], tuple[str, Request]] = {}
    finished: SimpleQueue[Future[Answer]] = SimpleQueue()
    for name, request in corpus.cases.items():
        if isinstance(request, Problem):
            results[name] = CaseResult(name, request)
            on_result(results[name], False)
        else:
            future = executor.submit(check_case, request, journal.fingerprint(request))
            waiting[future] = name, request
            future.add_done_callback(finished.put)
    while waiting:
        name, request = waiting.pop(future := finished.get())
        outcome, key, files = _answer(future)
        for file in files:
            note_input(request.directory / file)
        if key and isinstance(outcome, CheckResult):
            journal.add(request, key, outcome)
        results[name] = CaseResult(name, journal.result(request) if outcome is None else outcome)
        on_result(results[name], outcome is None)
    return CorpusResult(str(corpus.path), tuple(results[name] for name in corpus.cases))


def check_case(request: Request, known: str | None) -> Answer:
    """Runs in a worker. `known` is the fingerprint of the result that the journal has."""
    files: list[Path] = []
    try:
        os.chdir(request.directory)
        try:
            tools = [identify(t, timeout=request.timeout or IDENTIFY_SECONDS) for t in request.tool]
        except UnresponsiveToolError:
            return Answer(_check(request, request.tool))
        files = files_read(request, tools)
        before = fingerprint(request, tools, files)
        if before == known:
            return Answer(None, files=files)
        result = _check(request, tools)
        lasts = fingerprint(request, tools, files) == before and not _may_be_bad_luck(result)
        return Answer(result, before if lasts else None, files)
    except (ProfrefError, OSError) as error:
        return Answer(_problem(error), files=files)


def _check(request: Request, tools: Sequence[Tool | str]) -> CheckResult:
    return api.check(
        tool=tools[-1] if tools else None,
        old_tool=tools[0] if len(tools) == 2 else None,
        **request.options,
    )


def _may_be_bad_luck(result: CheckResult) -> bool:
    """What interrupts a run (a shutdown, a full disk, no memory) also makes a sound tool fail."""
    stages = [stage for each in result.judgements for stage in each.stages]
    return any(stage.state is State.FAILED for stage in stages)


def _answer(future: Future[Answer]) -> Answer:
    try:
        return future.result()
    except (CancelledError, BrokenExecutor, OSError):
        summary, remedy = "the case was lost on its way to or from a worker", "run it again"
        return Answer(Problem(ExitStatus.INCONCLUSIVE, summary, remedy))
    except Exception as error:
        return Answer(_problem(error))


def _problem(error: Exception) -> Problem:
    """With the status that a check of this case alone would exit with."""
    error = shortage_of(error) or error
    if isinstance(error, UnsupportedError):
        return Problem(ExitStatus.INCONCLUSIVE, error.message, error.remedy)
    if isinstance(error, ProfrefError):
        return Problem(ExitStatus.BAD_INPUT, error.message, error.remedy)
    if isinstance(error, OSError):
        return Problem(ExitStatus.BAD_INPUT, str(error), "every worker must see the case's files")
    summary = f"internal error: {type(error).__name__}: {error}"
    return Problem(ExitStatus.INCONCLUSIVE, summary, "check this case alone to see more")
