"""Causes in the recording itself: what it lacks, and branch records that cannot be true."""

from collections import Counter
from collections.abc import Callable, Iterator

from profaudit.doctor import hardware, symptom
from profaudit.doctor.code import Code
from profaudit.doctor.examination import Examination
from profaudit.doctor.patching import patch_symptoms
from profaudit.doctor.symptom import Gravity, Symptom, problem_if
from profaudit.text import counted, percent
from profref.diagnostics import Drop
from profref.model.trace import Sample

_RECORD = "record with `perf record -b` (or `-j any,u`) on a machine with branch sampling"
_CONVERT = "rewrite the trace with `profaudit convert --binary BINARY --without"


def recording_symptoms(exam: Examination) -> Iterator[Symptom]:
    """Those that hold wherever the binary was loaded."""
    read, tallies = exam.account.read, exam.account.tallies
    if not read:
        remedy = "record for longer, and check that the program ran under perf"
        yield Symptom(Gravity.PROBLEM, "no-samples", "the recording has no samples", remedy)
    elif exam.reference.uses_branches and not exam.has_branches:
        yield from _no_branch_stacks(exam)
    if lost := tallies["lost-records"]:
        share = lost / (lost + read)
        yield Symptom(
            Gravity.PROBLEM if share > symptom.LOST else Gravity.NOTE,
            "lost-events",
            f"perf lost {counted(lost, 'event')} while recording ({percent(share)})",
            "record with a larger buffer (`-m`), or a longer period (`-c`)",
        )
    if text := exam.warning("salvaged"):
        yield Symptom(Gravity.HAZARD, "damaged", f"the trace is damaged: {text}", "record again")
    if text := exam.warning("filtered-branches"):
        yield Symptom(Gravity.PROBLEM, "filtered-branches", text, _RECORD)
    if text := exam.warning("wrapped-lines"):
        yield Symptom(Gravity.PROBLEM, "wrapped-lines", text, "print the trace into a file again")


def _no_branch_stacks(exam: Examination) -> Iterator[Symptom]:
    remedy = f"{_RECORD}, and print it with `perf script -F ip,brstack --show-mmap-events`"
    if flag := exam.reference.flag_for_no_branches:
        remedy = f"{_RECORD}, or count the sampled addresses with {flag}"
    text = f"the recording has no branch stacks in its {counted(exam.account.read, 'sample')}"
    # A recording of memory loads alone is of use to perf2bolt.
    yield Symptom(problem_if(exam.is_empty), "no-branch-stacks", text, remedy)


def branch_symptoms(exam: Examination) -> Iterator[Symptom]:
    """Those that show once the samples are placed."""
    if not exam.reference.uses_branches:
        return
    yield from _repeats(exam)
    if share := misfit_share(exam):
        yield Symptom(
            problem_if(share > symptom.MISFITS),
            "code-mismatch",
            f"{percent(share)} of the branch records do not fit the instruction at their source",
            "pass the build that was recorded: this one may have been rebuilt since",
        )
    if share > symptom.MISFITS:
        return
    yield from (*patch_symptoms(exam), *_interrupts(exam), *_skid(exam))
    if share := _impossible_run_share(exam):
        yield Symptom(
            problem_if(share > symptom.IMPOSSIBLE_RUNS),
            "impossible-runs",
            f"{percent(share)} of the pairs of branch records are impossible: the code between "
            "them runs backwards, or through a call, a return or a jump",
            f"{_RECORD}, with no branch filter, and keep each sample's records in their order",
        )


def misfit_share(exam: Examination) -> float:
    verdicts: Counter[bool | None] = Counter()
    for (source, target), weight in exam.branches.items():
        verdicts[exam.code.fits(source, target)] += weight
    return verdicts[False] / (verdicts[False] + verdicts[True] or 1)


def _impossible_run_share(exam: Examination) -> float:
    impossible = sum(weight for run, weight in exam.runs.items() if not exam.code.can_run(*run))
    return impossible / (exam.runs.total() or 1)


def _count_samples(
    exam: Examination, has: Callable[[Sample, int, Code], bool]
) -> tuple[int, float]:
    """How many have it, and their share."""
    count = sum(s.weight for s, b, _, _ in exam.specimens if b is not None and has(s, b, exam.code))
    return count, count / (sum(each.sample.weight for each in exam.specimens) or 1)


def _repeats(exam: Examination) -> Iterator[Symptom]:
    count, share = _count_samples(exam, hardware.has_false_repeat)
    if count:
        yield Symptom(
            Gravity.NOTE,
            "impossible-repeat",
            f"{percent(share)} of the samples have a duplicate of their newest branch record, "
            f"an impossible repeat; that adds {percent(count / exam.branches.total())} "
            "to the counts of branches, and nothing to those of ranges",
            "Skylake and its kin do this, and the profile is still of use",
        )


def _skid(exam: Examination) -> Iterator[Symptom]:
    count, share = _count_samples(exam, hardware.has_skidded)
    if count and exam.reference.uses_stacks:
        yield Symptom(
            problem_if(share > symptom.BROKEN_STACKS),
            "skid",
            f"{percent(share)} of the samples have a call stack from another function than their "
            "newest branch record leads to, so their counts go to the wrong calling contexts",
            f"record a precise event (`:upp`), or {_CONVERT} skid`",
        )


def _interrupts(exam: Examination) -> Iterator[Symptom]:
    """perf2bolt writes an interrupt as an edge from an instruction that is no branch. One such
    edge is enough for llvm-bolt to take the function's whole profile for stale."""
    code = exam.code
    if exam.reference.uses_source or exam.refusal:
        return
    counts = exam.reference.branch_counts()
    struck = {code.function_at(edge[0]) for edge in counts if code.is_interrupt(*edge)} - {None}
    if not struck:
        return
    share = sum(heat for at, heat in exam.heat.items() if code.function_at(at) in struck)
    yield Symptom(
        problem_if(share > symptom.STALE),
        "interrupt-records",
        f"interrupts are recorded as branches out of {counted(len(struck), 'function')}, with "
        f"{percent(share)} of the branch records; perf2bolt writes them as edges, and llvm-bolt "
        "then takes the profiles of those functions for stale",
        f"{_CONVERT} interrupts`",
        share,
    )


_DROPS = {
    Drop.OUTSIDE_BINARY: ("ran outside the binary", "convert each other file by itself"),
    Drop.OTHER_PROCESS: ("are of processes that do not map the binary", ""),
    Drop.OTHER_PID: ("are of processes that --pid leaves out", ""),
    Drop.BEYOND_MAX_SAMPLES: ("come after the limit of --max-samples", ""),
    Drop.NO_BRANCHES: ("have no branch records", "record only one event, with `-b`"),
    Drop.NO_STACK: ("have no call stack, though others have", "record every event with `-g`"),
    Drop.PROLOGUE_OR_EPILOGUE: (
        "are in a prologue or an epilogue, where llvm-profgen does not trust a call stack",
        "a recording without call stacks keeps them",
    ),
    Drop.AMBIGUOUS_PROCESS: (
        "have no pid, and more than one process has code at their address",
        "give perf.data itself, or print the trace with a pid column",
    ),
}


_OWN_DROPS = (Drop.NO_STACK, Drop.PROLOGUE_OR_EPILOGUE, Drop.AMBIGUOUS_PROCESS)
"""These are of the binary's own samples, and against the user's will."""


def drop_symptoms(exam: Examination) -> Iterator[Symptom]:
    """Samples that are dropped by policy, or are not the binary's."""
    account = exam.account
    left = account.used + sum(account.dropped[drop] for drop in _OWN_DROPS)
    for drop, count in (+account.dropped).most_common():
        if drop in _DROPS and (drop is not Drop.NO_BRANCHES or exam.has_branches):
            what, remedy = _DROPS[drop]
            share, loss = count / account.read, 0.0
            if drop in _OWN_DROPS:
                loss, left = count / left, left - count
            is_grave = drop is Drop.AMBIGUOUS_PROCESS and share > symptom.AMBIGUOUS
            text = f"{percent(share)} of the samples ({count:,}) {what}"
            yield Symptom(problem_if(is_grave), drop.value, text, remedy, loss)
