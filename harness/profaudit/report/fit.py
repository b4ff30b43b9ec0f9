"""The words for what becomes of a profile in a build."""

from profaudit.results.check import Cause
from profaudit.results.fit import Fate, FitVerdict, Misfit, Reason, Weights
from profaudit.text import counted, percent

_RECORD = "record this build, or one nearer to it"
_FOR_PROFILING = "build with clang and -fdebug-info-for-profiling, and record that build"

FATES = {
    Fate.EXACT: "applies exactly",
    Fate.GUESSED: "is left to stale matching, which guesses",
    Fate.MISPLACED: "lands on other code",
    Fate.LOST: "is lost",
    Fate.UNKNOWN: "the binary cannot tell",
}

_REASONS = {
    Reason.GONE: ("the build has no such function", _RECORD),
    Reason.RENAMED: (
        "the build has no such function; it is likely {new_name} now",
        f"rename it in the profile, or {_RECORD}",
    ),
    Reason.SUFFIX: (
        "clang looks it up as {new_name}",
        "rename it in the profile; a `.__uniq.` suffix is a hash of the source file's path as "
        "clang is given it, so keep that path the same",
    ),
    Reason.SHORT_NAME: ("clang looks it up as {new_name}", _FOR_PROFILING),
    Reason.ABSOLUTE_LINES: ("the profile has its lines' numbers, not offsets", _FOR_PROFILING),
    Reason.NO_PROBES: (
        "it is built without probes",
        "build with -fpseudo-probe-for-profiling, or give a line profile",
    ),
    Reason.CHECKSUM_CHANGED: ("its control flow, and so its probe checksum, changed", _RECORD),
    Reason.LINES_MOVED: (
        "from line offset {place} on, its code is {shift}",
        f"{_RECORD}; with `-mllvm -salvage-stale-profile`, clang guesses where the counts go",
    ),
    Reason.REWRITTEN: ("most of its lines have no code now", _RECORD),
    Reason.CALL_CHANGED: ("the call at {place} is gone, or has another callee", _RECORD),
    Reason.GRAPH_CHANGED: (
        "its control-flow graph has no {place}",
        "record the very binary that llvm-bolt is to optimize; or give it a YAML profile and "
        "`--infer-stale-profile`, and it guesses",
    ),
    Reason.CODE_MOVED: ("no instruction starts at the sampled offset {place}", _RECORD),
    Reason.SECOND_NAME: (
        "it is one function with {new_name}, and llvm-bolt takes only the counts of that name",
        _RECORD,
    ),
    Reason.NO_DEBUG_INFO: (
        "the debug info does not show its lines",
        "give a build with -g or -fdebug-info-for-profiling, or its --debug-binary",
    ),
    Reason.OPTIMIZED_AWAY: ("the build has no code there, which the optimizer may have done", ""),
    Reason.NO_GRAPH: ("profref cannot build its control-flow graph", ""),
}


def cause_of(misfit: Misfit) -> Cause:
    text, remedy = _REASONS[misfit.reason]
    shift = f"{counted(abs(misfit.shift), 'line')} further {'down' if misfit.shift > 0 else 'up'}"
    text = text.format(new_name=misfit.new_name, place=misfit.place, shift=shift)
    return Cause(misfit.reason.value, text, remedy)


def fates_of(misfit: Misfit) -> str:
    return ", ".join(fate for fate in Fate if misfit.weights.of(fate))


def summary(verdict: FitVerdict, consumer: str, weights: Weights, min_applied: float) -> str:
    unknown = percent(weights.share(Fate.UNKNOWN))
    if verdict is FitVerdict.INCONCLUSIVE:
        return f"the binary cannot tell what {consumer} does with {unknown} of the profile's weight"
    text = f"{consumer} applies {percent(weights.applied)} of the profile's weight"
    if weights.unknown:
        text += f" exactly, apart from {unknown} of which the binary cannot tell"
    else:
        text += " exactly"
    return f"{text} (at least {min_applied:g}% must apply)"
