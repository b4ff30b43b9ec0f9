"""The whole of `profaudit doctor`."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, cast

from profaudit.check.case import Case
from profaudit.check.result import Samples
from profaudit.doctor.bugs import bug_symptoms
from profaudit.doctor.code import Code
from profaudit.doctor.examination import Examination, examine
from profaudit.doctor.loading import loading_symptoms
from profaudit.doctor.records import branch_symptoms, drop_symptoms, recording_symptoms
from profaudit.doctor.result import DoctorResult, Share
from profaudit.doctor.symptom import Gravity, Symptom
from profaudit.doctor.tap import USED
from profaudit.doctor.whereabouts import Spot
from profaudit.report.wording import counted
from profaudit.tools import ToolKind
from profref.diagnostics import Drop, UsageError
from profref.dialect import NEWEST
from profref.formats.detect import TRACES, FileKind, detect, wrong_kind
from profref.image.elf import Elf
from profref.model.trace import KERNEL_PID

if TYPE_CHECKING:
    from profaudit.check.profgen import ProfgenReference

NO_FILE = "(no mapped file)"
_KERNEL_SPACE = 2**63


def diagnose(
    case: Case,
    kind: ToolKind,
    llvm_version: int = NEWEST,
    *,
    known_bugs: bool = True,
    announce: Callable[[str], None] = lambda _: None,
) -> DoctorResult:
    if (found := detect(case.trace)) not in (*TRACES, FileKind.UNKNOWN):
        raise wrong_kind(case.trace, found, "a trace (perf script text or perf.data)")
    code = Code(Elf(case.binary))
    flags, symptoms = _needed_flags(case, kind, code.elf)
    converted = replace(case, flags=(*case.flags, *flags))
    announce(f"reading {case.trace.name}")
    exam = placed = examine(converted, kind, llvm_version, code)

    announce("looking for causes")
    loading = loading_symptoms(exam)
    symptoms += [*recording_symptoms(exam), *loading.symptoms]
    if loading.mend:
        placed = examine(converted, kind, llvm_version, code, loading.mend)
    symptoms += [*branch_symptoms(placed), *_build_symptoms(placed), *drop_symptoms(placed)]
    if exam.is_empty and not any(each.gravity is Gravity.PROBLEM for each in symptoms):
        symptoms = _with_nothing_usable(exam, symptoms)
    if known_bugs and not (exam.is_empty or exam.tap.refusals):
        symptoms += bug_symptoms(exam)
    return _result(case, exam, symptoms)


def _needed_flags(case: Case, kind: ToolKind, elf: Elf) -> tuple[list[str], list[Symptom]]:
    """The flags without which there would be nothing to examine."""
    given = {flag.lstrip("-").partition("=")[0] for flag in case.flags}
    if given & {"pa", "llvm-sample-profile"}:
        raise UsageError("with these FLAGS the input has no samples", remedy="leave them out")
    if kind is ToolKind.PROFGEN and elf.layout.base >= _KERNEL_SPACE and "kernel" not in given:
        note = Symptom(Gravity.NOTE, "kernel", "the binary is a kernel", "pass --kernel")
        return ["--kernel"], [note]
    if kind is ToolKind.PERF2BOLT and not len(elf.symbol_table) and "allow-stripped" not in given:
        text, remedy = "the binary is stripped of its symbols", "give the unstripped binary"
        return ["--allow-stripped"], [Symptom(Gravity.PROBLEM, "stripped-binary", text, remedy)]
    return [], []


def _build_symptoms(exam: Examination) -> Iterator[Symptom]:
    """perf2bolt needs neither debug info nor call stacks."""
    if exam.reference.kind is ToolKind.PROFGEN:
        from profaudit.doctor.stacks import stack_symptoms
        from profaudit.doctor.symbols import symbol_symptoms

        reference = cast("ProfgenReference", exam.reference)
        yield from symbol_symptoms(exam, reference.image)
        if not reference.options.ignore_stack_samples:
            yield from stack_symptoms(exam, reference.image)


def _with_nothing_usable(exam: Examination, symptoms: list[Symptom]) -> list[Symptom]:
    """Losses that are harmless by themselves have left nothing."""
    text, remedy = "the profile would be empty", "record a run that spends time in the binary"
    has_losses = any(s.gravity is Gravity.LOSS for s in symptoms)
    if has_losses and exam.reference.diagnostics.account.used:
        remedy = "the binary did run, so mend the losses above"
    if exam.refusal:
        text, remedy = exam.refusal.message, exam.refusal.remedy
    graver = (
        s._replace(gravity=Gravity.PROBLEM) if s.gravity is Gravity.LOSS else s for s in symptoms
    )
    return [*graver, Symptom(Gravity.PROBLEM, "nothing-usable", text, remedy)]


def _result(case: Case, exam: Examination, symptoms: list[Symptom]) -> DoctorResult:
    fates = dict(exam.tap.fates)
    if damaged := exam.reference.diagnostics.account.dropped[Drop.DAMAGED]:
        nowhere = Spot(None, None)
        fates[nowhere] = fates.get(nowhere, Counter()) + Counter({Drop.DAMAGED.value: damaged})
    by_pid: defaultdict[int | None, Counter[str]] = defaultdict(Counter)
    by_path: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for (pid, path), counts in fates.items():
        by_pid[pid].update(counts)
        by_path[path or NO_FILE].update(counts)
    names: dict[int | None, str] = {None: "(unknown)", KERNEL_PID: "(kernel)"}
    processes = [
        _share(names.get(pid) or exam.tap.whereabouts.names.get(pid or 0, ""), pid, counts)
        for pid, counts in by_pid.items()
    ]
    files = [_share(path, None, counts) for path, counts in by_path.items()]
    whole = _share("", None, sum(by_path.values(), Counter()))
    counted_samples = Samples() if exam.refusal else exam.reference.samples()
    samples = replace(counted_samples, read=whole.read, used=whole.used, dropped=whole.dropped)

    problems = tuple(s.cause for s in symptoms if s.gravity is Gravity.PROBLEM)
    notes = tuple(s.cause for s in symptoms if s.gravity is not Gravity.PROBLEM)
    summary = f"{whole.used:,} of {counted(whole.read, 'sample')} used"
    if problems:
        summary += f"; {counted(len(problems), 'problem')}: {', '.join(p.code for p in problems)}"
    return DoctorResult(
        str(case.binary),
        str(case.trace),
        case.flags,
        exam.reference.kind,
        summary,
        samples,
        _largest_first(processes),
        _largest_first(files),
        problems,
        notes,
    )


def _share(name: str, pid: int | None, fates: Counter[str]) -> Share:
    dropped = {str(fate): count for fate, count in fates.most_common() if fate != USED}
    return Share(name, pid, fates.total(), fates[USED], dropped)


def _largest_first(shares: list[Share]) -> tuple[Share, ...]:
    return tuple(sorted((share for share in shares if share.read), key=lambda share: -share.read))
