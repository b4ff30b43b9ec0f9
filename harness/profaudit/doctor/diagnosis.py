"""The whole of `profaudit doctor`."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace

from profaudit.consumer.applying import build_obstacles
from profaudit.converters import converter, reference_for
from profaudit.converters.case import Case, Limits
from profaudit.converters.reference import Reference
from profaudit.doctor.bugs import bug_symptoms
from profaudit.doctor.census import USED, Census
from profaudit.doctor.code import Code
from profaudit.doctor.shortfalls import loss_of
from profaudit.doctor.survey import symptoms_of
from profaudit.doctor.symptom import Gravity, Symptom
from profaudit.report.obstacles import cause_of
from profaudit.report.verdicts import doctor_summary
from profaudit.results.check import Samples, Share
from profaudit.results.doctor import DoctorResult
from profaudit.tools import ToolKind
from profref.diagnostics import UsageError
from profref.formats.detect import TRACES, FileKind, detect, wrong_kind
from profref.image.elf import Elf
from profref.model.trace import KERNEL_PID

NO_FILE = "(no mapped file)"


def diagnose(
    case: Case,
    kind: ToolKind,
    llvm_version: int | None = None,
    *,
    limits: Limits = Limits(),  # noqa: B008 (frozen)
    known_bugs: bool = True,
    announce: Callable[[str], None] = lambda _: None,
) -> DoctorResult:
    for trace in case.traces:
        if (found := detect(trace)) not in (*TRACES, FileKind.UNKNOWN):
            raise wrong_kind(trace, found, "a trace (perf script text or perf.data)")
    code = Code(Elf(case.binary))
    flags, symptoms = _needed_flags(case, kind, code.elf)
    reference = reference_for(replace(case, flags=(*case.flags, *flags)), kind, llvm_version)
    censuses, exams = [], []
    for part in reference.parts:
        announce(f"reading {part.case.trace.name}")
        census = Census(part, code)
        exams.append(census.examination)
        censuses.append(Census(part, code, hide_files=True) if census.held_back else census)

    announce("looking for causes")
    converted = [exam for exam in exams if not exam.refusal]
    whole = reference.of_parts([exam.reference for exam in converted or exams])
    symptoms += symptoms_of(whole, exams, limits)
    if not all(exam.is_empty for exam in exams):
        symptoms += _use_symptoms(whole)
    sound = (exam for exam in exams if known_bugs and not (exam.is_empty or exam.set_aside))
    symptoms += {s.code: s for exam in sound for s in bug_symptoms(exam.reference)}.values()
    if converted:
        whole.compute(whole.product)
    samples = whole.samples() if converted else Samples()
    samples = replace(samples, own_counts_kept=100 * (1 - loss_of(symptoms)))
    return _result(case, kind, censuses, samples, symptoms)


def _needed_flags(case: Case, kind: ToolKind, elf: Elf) -> tuple[list[str], list[Symptom]]:
    """The flags without which there would be nothing to examine."""
    given = {flag.lstrip("-").partition("=")[0] for flag in case.flags}
    if given & {"pa", "llvm-sample-profile"}:
        raise UsageError("with these FLAGS the input has no samples", remedy="leave them out")
    needed = converter(kind).requirement(elf)
    if needed is None or needed.flag.lstrip("-") in given:
        return [], []
    gravity, cause = Gravity.PROBLEM if needed.is_fault else Gravity.NOTE, needed.cause
    return [needed.flag], [Symptom(gravity, cause.code, cause.text, cause.remedy)]


def _use_symptoms(reference: Reference) -> Iterator[Symptom]:
    """What the build keeps any profile of this recording from doing."""
    for obstacle in build_obstacles(reference.compute(reference.product), reference.source_image):
        cause = cause_of(obstacle)
        gravity = Gravity.PROBLEM if obstacle.fails else Gravity.NOTE
        yield Symptom(gravity, cause.code, cause.text, cause.remedy)


def _result(
    case: Case, kind: ToolKind, censuses: list[Census], samples: Samples, symptoms: list[Symptom]
) -> DoctorResult:
    by_path: defaultdict[str, Counter[str]] = defaultdict(Counter)
    processes: list[Share] = []
    recordings = []
    for trace, census in zip(case.traces, censuses, strict=True):
        for (_, path), counts in census.fates.items():
            by_path[path or NO_FILE].update(counts)
        processes += _processes(census, f" in {trace}" * bool(case.others))
        recordings.append(_share(str(trace), None, sum(census.fates.values(), Counter())))
    samples = replace(samples, recordings=tuple(recordings) if case.others else ())
    files = [_share(path, None, counts) for path, counts in by_path.items()]
    whole = _share("", None, sum(by_path.values(), Counter()))
    samples = replace(samples, read=whole.read, used=whole.used, dropped=whole.dropped)
    problems = tuple(each.cause for each in symptoms if each.is_problem)
    return DoctorResult(
        str(case.binary),
        str(case.trace),
        case.flags,
        kind,
        doctor_summary(samples, problems),
        samples,
        _largest_first(processes),
        _largest_first(files),
        problems,
        tuple(each.cause for each in symptoms if not each.is_problem),
        tuple(map(str, case.traces)),
    )


def _processes(census: Census, suffix: str) -> Iterator[Share]:
    by_pid: defaultdict[int | None, Counter[str]] = defaultdict(Counter)
    for (pid, _), counts in census.fates.items():
        by_pid[pid].update(counts)
    names: dict[int | None, str] = {None: "(unknown)", KERNEL_PID: "(kernel)"}
    for pid, counts in by_pid.items():
        name = names.get(pid) or census.origins.names.get(pid or 0, "")
        yield _share(name + suffix if name else suffix.lstrip(), pid, counts)


def _share(name: str, pid: int | None, fates: Counter[str]) -> Share:
    dropped = {str(fate): count for fate, count in fates.most_common() if fate != USED}
    return Share(name, pid, fates.total(), fates[USED], dropped)


def _largest_first(shares: list[Share]) -> tuple[Share, ...]:
    return tuple(sorted((share for share in shares if share.read), key=lambda share: -share.read))
