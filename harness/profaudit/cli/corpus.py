"""`profaudit check --corpus`. Only this form of `check` pays for importing it."""

import argparse
import sys
from collections.abc import Callable
from pathlib import Path

from profaudit.cli.options import JUDGING, allowances_of, chosen
from profaudit.cli.progress import progress
from profaudit.cli.reports import errors_as_json, report, require_distinct
from profaudit.corpus.journal import Journal
from profaudit.corpus.listing import Corpus, Request, anchored, is_piped, read_corpus
from profaudit.corpus.run import check_corpus
from profaudit.executor import open_executor
from profaudit.results.corpus import CaseResult, CorpusResult
from profaudit.text import counted
from profref.cli.command import say
from profref.diagnostics import UsageError


def run(args: argparse.Namespace, inputs: list[Path | None]) -> int:
    with errors_as_json(args.json):
        corpus = read_corpus(args.corpus, _defaults(args))
        inputs = [*inputs, *corpus.inputs]
        path = args.journal or _default_journal(args.corpus)
        require_distinct([each for each in (args.junit, args.html, path) if each], inputs)
        journal = Journal(path, lambda text: _say(f"warning: {text}"))
        if args.restart:
            journal.discard()
        result = _check(corpus, journal, args)
    status = report(args, inputs, lambda: result)
    sys.stdout.flush()
    if not result.broke_down:
        journal.discard()  # Only now: a report that cannot be written is an interruption too.
    return status


def _defaults(args: argparse.Namespace) -> Request:
    if len(args.profile or ()) > 1 or len(args.tool) > 2 or (args.profile and args.tool):
        raise UsageError(
            "expected at most one --profile, or at most two --tool options",
            remedy="name the others in the cases of the corpus",
        )
    return Request(
        Path.cwd(),
        binary=args.binary and _absolute(args.binary),
        profile=args.profile and _absolute(args.profile[0]),
        truth=args.truth and _absolute(args.truth),
        trace=tuple(map(_absolute, args.trace or ())),
        tool=tuple(anchored(tool, Path.cwd()) for tool in args.tool),
        flags=tuple(args.rest),
        allow=allowances_of(args),
        **chosen(args, *JUDGING),
    )


def _absolute(path: Path) -> Path:
    return path if is_piped(path) else path.absolute()


def _default_journal(corpus: Path) -> Path:
    return Path("corpus.journal" if is_piped(corpus) else f"{corpus}.journal")


def _check(corpus: Corpus, journal: Journal, args: argparse.Namespace) -> CorpusResult:
    try:
        with open_executor(args.jobs, args.scheduler) as executor, progress() as announce:
            tally = _Tally(len(corpus.cases), announce)
            result = check_corpus(corpus, executor, journal, tally.add)
    except (KeyboardInterrupt, SystemExit):
        if journal.path.exists():
            _say(f"the results so far are in {journal.path}; the same command goes on from there")
        raise
    if tally.reused:
        _say(f"took {counted(tally.reused, 'result')} from {journal.path}")
    return result


class _Tally:
    """Progress: one changing line on a terminal, and a line for each case in a log."""

    def __init__(self, total: int, announce: Callable[[str], None]) -> None:
        self._total, self._announce = total, announce
        self._done = self._bad = self.reused = 0
        announce(f"[0/{total}]")

    def add(self, case: CaseResult, reused: bool) -> None:
        self._done += 1
        self._bad += bool(case.outcome.exit_status)
        self.reused += reused
        count = f"[{self._done}/{self._total}]"
        text = f"{case.name}: {case.label}{' (from the journal)' if reused else ''}"
        self._announce(f"{count} {self._bad} did not pass; {text}")
        if not sys.stderr.isatty():
            say(f"{count} {text}")


def _say(text: str) -> None:
    say(f"profaudit: {text}")
