"""llvm-profgen's bugs in post-processing."""

import signal

from profaudit.check.profgen import ProfgenReference
from profaudit.check.result import Failure, FailureKind
from profaudit.explain.effect import Effect, Scene, crash


def freed_contexts(scene: Scene[ProfgenReference]) -> Effect | None:
    """The pre-inliner goes on using recursive contexts that a promotion has freed."""
    stranded = scene.reference.diagnostics.account.tallies["stranded-contexts"]

    def fails(failure: Failure) -> bool:
        crashed = crash(signal.SIGSEGV, signal.SIGBUS, signal.SIGABRT)(failure)
        return crashed or failure.kind is FailureKind.HANG

    trigger = "the pre-inliner frees recursive contexts that it still refers to"
    return Effect(trigger, failure=fails, undefined=True) if stranded else None
