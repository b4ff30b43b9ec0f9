"""llvm-profgen's bugs in post-processing."""

import signal

from profaudit.converters.profgen import ProfgenReference
from profaudit.ledger.effect import Effect, Study, crash
from profaudit.results.check import Failure, FailureKind


def freed_contexts(study: Study[ProfgenReference]) -> Effect | None:
    """The pre-inliner goes on using recursive contexts that a promotion has freed."""
    stranded = study.diagnostics.account.tallies["stranded-contexts"]

    def fails(failure: Failure) -> bool:
        crashed = crash(signal.SIGSEGV, signal.SIGBUS, signal.SIGABRT)(failure)
        return crashed or failure.kind is FailureKind.HANG

    trigger = "the pre-inliner frees recursive contexts that it still refers to"
    return Effect(trigger, failure=fails, undefined=True) if stranded else None
