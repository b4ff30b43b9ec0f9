"""Causes that keep samples from being placed in the binary: its name, its build id, its address."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

from profaudit.doctor import symptom
from profaudit.doctor.examination import Examination, Mend, without_other_build_ids
from profaudit.doctor.records import misfit_share
from profaudit.doctor.symptom import Gravity, Symptom, problem_if
from profaudit.doctor.tap import INCONSISTENT_MMAP, OTHER_BUILD, Specimen
from profaudit.explain.effect import Events
from profaudit.report.wording import percent
from profaudit.tools import ToolKind
from profref.addrspace import mappings
from profref.formats.detect import FileKind, detect
from profref.model.layout import page_start
from profref.model.trace import Event, Mmap, Sample

_NAMES_LISTED = 8
_SHOW_MMAPS = (
    "print the trace with `perf script --show-mmap-events`, and keep those lines when you filter it"
)


class Loading(NamedTuple):
    symptoms: list[Symptom]
    mend: Mend | None = None
    """Places the samples after all, so that the causes behind this one can show."""


def loading_symptoms(exam: Examination) -> Loading:
    tap = exam.tap
    found = list(_inconsistent_mappings(exam))
    other = next((r.mapping for r in tap.refusals if r.reason == OTHER_BUILD), None)
    if other and not tap.placer.mapped:
        found.append(_other_build(exam, other, Gravity.PROBLEM))
        return Loading(found, lambda events: without_other_build_ids(events, exam.code.elf))
    if other:
        found.append(_other_build(exam, other, Gravity.NOTE))
    is_placed = tap.placer.mapped or tap.placer.bias is not None
    loading = _misplaced(exam) if is_placed else _unmapped(exam)
    found += _late_mapping(exam) if tap.placer.mapped else ()
    return loading._replace(symptoms=[*found, *loading.symptoms, *_kernel_slide(exam)])


def _inconsistent_mappings(exam: Examination) -> Iterator[Symptom]:
    texts = [r.text for r in exam.tap.refusals if r.reason == INCONSISTENT_MMAP]
    if texts:
        more = f" (and {len(texts) - 1} more)" * (len(texts) > 1)
        text = f"an mmap record does not fit the binary's segments: {texts[0]}{more}"
        yield Symptom(Gravity.PROBLEM, INCONSISTENT_MMAP, text, "pass the build that was recorded")


def _other_build(exam: Examination, mapping: Mmap, gravity: Gravity) -> Symptom:
    recorded, ours = mapping.build_id or b"", exam.code.elf.layout.build_id or b""
    return Symptom(
        gravity,
        "wrong-build-id" if gravity is Gravity.PROBLEM else "namesake",
        f"{mapping.path} was recorded with build id {recorded.hex()}, "
        f"but the binary has build id {ours.hex()}",
        "pass the build that was recorded, or record this one",
    )


def _kernel_slide(exam: Examination) -> Iterator[Symptom]:
    """The reference undoes it, but no perf2bolt does."""
    if (text := exam.reference.warning("kernel-slide")) and exam.tap.placer.bias is None:
        remedy = "perf2bolt cannot undo a slide: boot with `nokaslr`, or use profref-perf2bolt"
        yield Symptom(Gravity.PROBLEM, "slide", text, remedy)


def _unmapped(exam: Examination) -> Loading:
    """No mmap record is the binary's. Its code may still show where, and as what, it was loaded."""
    tap, layout = exam.tap, exam.code.elf.layout
    in_place = not exam.refusal and exam.heat and misfit_share(exam) <= symptom.MISFITS
    bias = 0 if in_place else exam.code.find_bias(_records(tap.specimens))
    # A binary at its preferred address needs no record, unless the tool picks processes by it.
    is_text = detect(exam.reference.case.trace) is not FileKind.PERF_DATA
    is_profgen = exam.reference.kind is ToolKind.PROFGEN
    needs_record = not is_text or tap.placer.kernel if is_profgen else not tap.placer.kernel
    gravity = problem_if(bias != 0 or needs_record)
    if bias is not None and (alias := _alias(exam, bias)):
        name = mappings.file_name(alias)
        text = f"the binary is given as {layout.names[0]}, but was recorded as {alias.path}"
        renamed = Symptom(gravity, "wrong-name", text, f"give the binary the name {name}")
        return Loading([renamed], _renaming(alias, layout.names[0]))
    found = [_no_mmap(exam, gravity if tap.read else Gravity.NOTE, bias)]
    if not bias:
        return Loading(found)
    return Loading([*found, _slide(exam, bias, bias, tap.specimens)], _loading_at(exam, bias))


def _alias(exam: Examination, bias: int) -> Mmap | None:
    """The mapping of a file that has the binary's code at this bias."""
    paths = {path for _, _, path in _inside(exam, exam.tap.specimens, bias)}
    segments = exam.code.elf.layout.code_segments
    for mapping in _files(exam):
        if mapping.path in paths and any(
            mappings.implied_bias(mapping, s) == bias for s in segments
        ):
            return mapping
    return None


def _files(exam: Examination) -> list[Mmap]:
    """With `--pid`, only those of that process."""
    wanted = exam.tap.placer.pid
    return [
        record
        for record in exam.tap.history.records
        if isinstance(record, Mmap) and record.executable and wanted in (None, record.pid)
        if not mappings.is_anonymous(record) and not record.path.startswith("[")
    ]


def _no_mmap(exam: Examination, gravity: Gravity, bias: int | None) -> Symptom:
    layout, pid = exam.code.elf.layout, exam.tap.placer.pid
    names = list(dict.fromkeys(map(mappings.file_name, _files(exam))))
    text = f"no mmap record{f' of process {pid}' * (pid is not None)} maps {layout.names[0]}"
    remedy = "check the value of --pid" if pid is not None else _SHOW_MMAPS
    if bias == 0:
        text += ", but the samples fit it at its preferred address"
    elif names:
        listed = ", ".join(names[:_NAMES_LISTED]) + ", ..." * (len(names) > _NAMES_LISTED)
        text += f"; the mapped files are: {listed}"
        remedy = f"if one of them is the binary, give the binary that name; otherwise {remedy}"
    return Symptom(gravity, "no-mmap", text, remedy)


def _late_mapping(exam: Examination) -> Iterator[Symptom]:
    """Samples in no file, but where the binary is mapped later on. Every converter drops them."""
    specimens = exam.tap.specimens
    early = specimens[: next((i for i, s in enumerate(specimens) if s.bias is not None), None)]
    unplaced = [each for each in early if each.path is None]
    lost = max((_weight(_inside(exam, unplaced, b)) for b in _assumed_biases(exam)), default=0)
    if lost:
        share = lost / _weight(specimens)
        yield Symptom(
            problem_if(share > symptom.LOST),
            "late-mmap",
            f"{percent(share)} of the samples ran in the binary, but come before its mmap record",
            "keep the trace's lines in the order in which perf prints them",
        )


def _misplaced(exam: Examination) -> Loading:
    """The binary is mapped, but many samples are in no file, or do not fit its code."""
    specimens, code = exam.tap.specimens, exam.code
    misfits = misfit_share(exam) > symptom.MISFITS
    ours = {m.path for m in _files(exam) if mappings.is_of(m, code.elf.layout)}
    strays = [
        each
        for each in specimens
        if (each.path is None or each.path in ours or exam.tap.placer.kernel)
        and (misfits or each.bias is None or not any(_inside(exam, [each], each.bias)))
    ]
    enough = symptom.SLID * _weight(specimens)
    bias = code.find_bias(_records(strays)) if _weight(strays) > enough else None
    assumed = _assumed_biases(exam)
    if bias is None or bias in assumed or _weight(_inside(exam, strays, bias)) <= enough:
        return Loading([])
    slide = _slide(exam, bias, min((bias - each for each in assumed), key=abs), strays)
    return Loading([slide], _loading_at(exam, bias))


def _assumed_biases(exam: Examination) -> set[int]:
    placer = exam.tap.placer
    if placer.bias is not None:
        return {placer.bias}
    if placer.kernel:
        return {placer.common_bias() or 0}
    first = placer.layout.code_segments[0]
    ours = [m for m in exam.tap.history.records if isinstance(m, Mmap) and m.executable]
    starts = (m for m in ours if mappings.is_of(m, placer.layout) and mappings.shows(m, first))
    return {mappings.implied_bias(mapping, first) for mapping in starts} or {0}


def _slide(exam: Examination, bias: int, distance: int, specimens: list[Specimen]) -> Symptom:
    share = _weight(_inside(exam, specimens, bias)) / _weight(exam.tap.specimens)
    base = exam.code.elf.layout.base
    remedy = f"the trace needs an mmap record that puts the binary's code at {base + bias:#x}"
    if exam.reference.kind is ToolKind.PERF2BOLT:
        remedy += f"; or pass --custom_offset={-bias} to profref-perf2bolt"
    text = (
        f"{percent(share)} of the samples fit the binary's code at a constant slide of "
        f"{distance:#x} from where it is taken to be"
    )
    return Symptom(Gravity.PROBLEM, "slide", text, remedy)


def _records(specimens: Iterable[Specimen]) -> Counter[tuple[int, int]]:
    return Counter(branch[:2] for each in specimens for branch in each.sample.branches)


def _inside(exam: Examination, specimens: Iterable[Specimen], bias: int) -> Iterator[Specimen]:
    """Those that have a branch in the binary's code, at this bias."""
    for each in specimens:
        if any(exam.code.holds(branch.source - bias) for branch in each.sample.branches):
            yield each


def _weight(specimens: Iterable[Specimen]) -> int:
    return sum(each.sample.weight for each in specimens)


def _renaming(alias: Mmap, name: str) -> Mend:
    def mend(events: Events) -> Iterator[Event]:
        for event in events:
            if isinstance(event, Mmap) and event.path == alias.path:
                event = replace(event, path=name, build_id=None)
            yield event

    return mend


def _loading_at(exam: Examination, bias: int) -> Mend:
    layout, placer = exam.code.elf.layout, exam.tap.placer
    segment, pid = layout.code_segments[0], placer.pid or 1
    path = mappings.KERNEL_NAME if placer.kernel else layout.names[0]
    mapping = Mmap(
        pid, layout.base + bias, segment.file_size, page_start(segment.file_offset), path
    )

    def mend(events: Events) -> Iterator[Event]:
        yield mapping
        yield from (event._replace(pid=pid) for event in events if isinstance(event, Sample))

    return mend
