"""Causes that keep samples from being placed in the binary: its name, its build id, its address."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from profaudit.converters.reference import Events
from profaudit.doctor import remaps, symptom
from profaudit.doctor.census import Correction
from profaudit.doctor.examination import INCONSISTENT_MMAP, OTHER_BUILD, Examination, Specimen
from profaudit.doctor.records import misfit_share
from profaudit.doctor.symptom import Gravity, Symptom, problem_if
from profaudit.text import percent
from profref.addrspace import mappings
from profref.model.layout import page_start
from profref.model.trace import KERNEL_PID, Event, Mmap, Sample

_NAMES_LISTED = 8
_SHOW_MMAPS = (
    "print the trace with `perf script --show-mmap-events`, and keep those lines when you filter it"
)


class Loading(NamedTuple):
    symptoms: list[Symptom]
    correction: Correction | None = None
    """Places the samples after all, so that the causes behind this one can show."""


def loading_symptoms(exam: Examination) -> Loading:
    found, mapped = list(_inconsistent_mappings(exam)), exam.excerpt.mapped
    other = next((each.mapping for each in exam.set_aside if each.reason == OTHER_BUILD), None)
    if other and not mapped:
        found.append(_other_build(exam, other, Gravity.PROBLEM))
        return Loading(found, _without_other_build_ids(exam))
    if other:
        found.append(_other_build(exam, other, Gravity.NOTE))
    is_placed = mapped or exam.placer.bias is not None
    loading = _remapped(exam) or (_misplaced(exam) if is_placed else _unmapped(exam))
    found += _late_mapping(exam) if mapped else ()
    return loading._replace(symptoms=[*found, *loading.symptoms, *_kernel_slide(exam)])


def _inconsistent_mappings(exam: Examination) -> Iterator[Symptom]:
    texts = [each.text for each in exam.set_aside if each.reason == INCONSISTENT_MMAP]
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
    if (text := exam.warning("kernel-slide")) and exam.placer.bias is None:
        remedy = "perf2bolt cannot undo a slide: boot with `nokaslr`, or use profref-perf2bolt"
        yield Symptom(Gravity.HAZARD, "slide", text, remedy)


def _remapped(exam: Examination) -> Loading | None:
    """Samples that ran in a copy of the binary's code, and that no record ties to the binary."""
    layout, placer = exam.code.elf.layout, exam.placer
    if placer.kernel or placer.bias is not None:
        return None
    wanted = [s for s in exam.specimens if s.mapping and placer.pid in (None, s.mapping.pid)]
    untied = [each for each in wanted if each.bias is None or not exam.excerpt.mapped]
    found = remaps.find_remaps(((each.mapping, each.sample) for each in untied), exam.code)
    if not found:
        return None
    copied = [each for each in untied if each.mapping in found]
    lost = [each for each in copied if each.mapping and each.bias != found[each.mapping]]
    own = _weight(copied) + _weight(s for s in wanted if s.bias is not None and exam.excerpt.mapped)
    share = _weight(lost) / own
    gravity = problem_if(share > symptom.SLID or bool(exam.refusal))
    if gravity is Gravity.LOSS and not exam.excerpt.mapped and exam.reference.needs_mmap_record():
        gravity = Gravity.HAZARD
    mapping = next(iter(found))
    remapped = Symptom(
        gravity,
        "remapped-code",
        f"{percent(_weight(copied) / own)} of the binary's samples ran in a copy of its code in "
        f"anonymous memory ({mapping.path} at {mapping.start:#x}), as after a move to huge pages",
        "rewrite the trace with `profaudit convert --binary BINARY --find-remapped`, "
        "or start perf before the program moves its code",
        share,
    )
    correction = partial(remaps.restored, remaps=found, layout=layout)
    return Loading([remapped], correction if lost or exam.refusal else None)


def _unmapped(exam: Examination) -> Loading:
    """No mmap record is the binary's. Its code may still show where, and as what, it was loaded."""
    layout, specimens = exam.code.elf.layout, exam.specimens
    in_place = not exam.refusal and _fits_in_place(exam)
    bias = 0 if in_place else exam.code.find_bias(_records(specimens))
    gravity = problem_if(bias != 0 or bool(exam.refusal))
    if gravity is Gravity.LOSS and exam.reference.needs_mmap_record():
        gravity = Gravity.HAZARD
    if bias is not None and (alias := _alias(exam, bias)):
        name = mappings.file_name(alias)
        text = f"the binary is given as {layout.names[0]}, but was recorded as {alias.path}"
        renamed = Symptom(gravity, "wrong-name", text, f"give the binary the name {name}")
        return Loading([renamed], None if in_place else _renaming(alias, layout.names[0]))
    found = [_no_mmap(exam, gravity if exam.account.read else Gravity.NOTE, bias)]
    if not bias:
        return Loading(found)
    return Loading([*found, _slide(exam, bias, bias, specimens)], _loading_at(exam, bias))


def _fits_in_place(exam: Examination) -> bool:
    """Samples without branches fit wherever they fall on the binary's code."""
    if not exam.has_branches:
        return bool(exam.account.used)
    return bool(exam.heat) and misfit_share(exam) <= symptom.MISFITS


def _alias(exam: Examination, bias: int) -> Mmap | None:
    """The mapping of a file that has the binary's code at this bias."""
    paths = {each.path for each in _inside(exam, exam.specimens, bias)}
    segments = exam.code.elf.layout.code_segments
    for mapping in _files(exam):
        if mapping.path in paths and any(
            mappings.implied_bias(mapping, s) == bias for s in segments
        ):
            return mapping
    return None


def _files(exam: Examination) -> list[Mmap]:
    """With `--pid`, only those of that process."""
    wanted = exam.placer.pid
    return [
        record
        for record in exam.mappings
        if wanted in (None, record.pid)
        if not mappings.is_anonymous(record) and not record.path.startswith("[")
    ]


def _no_mmap(exam: Examination, gravity: Gravity, bias: int | None) -> Symptom:
    layout, pid = exam.code.elf.layout, exam.placer.pid
    names = list(dict.fromkeys(map(mappings.file_name, _files(exam))))
    text = f"no mmap record{f' of process {pid}' * (pid is not None)} maps {layout.names[0]}"
    remedy = "check the value of --pid" if pid is not None else _SHOW_MMAPS
    if bias == 0:
        text += ", but the samples fit it at its preferred address"
    elif copy := _busiest_anonymous(exam):
        text += f", and most samples ran in anonymous memory ({copy.path})"
        remedy = "if the program moves its code to huge pages, start perf before it does"
    elif names:
        listed = ", ".join(names[:_NAMES_LISTED]) + ", ..." * (len(names) > _NAMES_LISTED)
        text += f"; the mapped files are: {listed}"
        remedy = f"if one of them is the binary, give the binary that name; otherwise {remedy}"
    return Symptom(gravity, "no-mmap", text, remedy)


def _busiest_anonymous(exam: Examination) -> Mmap | None:
    inside = [s for s in exam.specimens if s.mapping and mappings.is_anonymous(s.mapping)]
    return inside[0].mapping if 2 * _weight(inside) > _weight(exam.specimens) else None


def _late_mapping(exam: Examination) -> Iterator[Symptom]:
    """Samples in no file, but where the binary is mapped later on. Every converter drops them."""
    specimens = exam.specimens
    first = min((each.after for each in specimens if each.bias is not None), default=math.inf)
    unplaced = [each for each in specimens if each.after < first and each.path is None]
    if not unplaced:
        return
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
    specimens, code = exam.specimens, exam.code
    misfits = misfit_share(exam) > symptom.MISFITS
    ours = {m.path for m in _files(exam) if mappings.is_of(m, code.elf.layout)}
    strays = [
        each
        for each in specimens
        if (each.path is None or each.path in ours or exam.placer.kernel)
        and (misfits or each.bias is None or not any(_inside(exam, [each], each.bias)))
    ]
    enough = symptom.SLID * _weight(specimens)
    bias = code.find_bias(_records(strays)) if _weight(strays) > enough else None
    if bias is None:
        return Loading([])
    assumed = _assumed_biases(exam)
    if bias in assumed or _weight(_inside(exam, strays, bias)) <= enough:
        return Loading([])
    slide = _slide(exam, bias, min((bias - each for each in assumed), key=abs), strays)
    return Loading([slide], _loading_at(exam, bias))


def _assumed_biases(exam: Examination) -> set[int]:
    if exam.placer.bias is not None or exam.placer.kernel:
        return {each.bias for each in exam.specimens if each.bias is not None} or {0}
    first = exam.placer.layout.code_segments[0]
    starts = (mapping for mapping in exam.own_mappings if mappings.shows(mapping, first))
    return {mappings.implied_bias(mapping, first) for mapping in starts} or {0}


def _slide(exam: Examination, bias: int, distance: int, specimens: list[Specimen]) -> Symptom:
    share = _weight(_inside(exam, specimens, bias)) / _weight(exam.specimens)
    base = exam.code.elf.layout.base
    remedy = f"the trace needs an mmap record that puts the binary's code at {base + bias:#x}"
    if flag := exam.reference.flag_for_bias(bias):
        remedy += f"; or pass {flag}"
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


def _without_other_build_ids(exam: Examination) -> Correction:
    def correct(events: Events) -> Iterator[Event]:
        for event in events:
            if isinstance(event, Mmap) and not mappings.build_ids_agree(event, exam.placer.layout):
                event = replace(event, build_id=None)
            yield event

    return correct


def _renaming(alias: Mmap, name: str) -> Correction:
    def correct(events: Events) -> Iterator[Event]:
        for event in events:
            if isinstance(event, Mmap) and event.path == alias.path:
                event = replace(event, path=name, build_id=None)
            yield event

    return correct


def _loading_at(exam: Examination, bias: int) -> Correction:
    layout, placer = exam.code.elf.layout, exam.placer
    segment, pid = layout.code_segments[0], placer.pid or 1
    mapping = Mmap(
        pid, layout.base + bias, segment.file_size, page_start(segment.file_offset), layout.names[0]
    )
    if placer.kernel:
        mapping = replace(mapping, pid=KERNEL_PID, path=mappings.kernel_name(layout))

    def correct(events: Events) -> Iterator[Event]:
        yield mapping
        yield from (event._replace(pid=pid) for event in events if isinstance(event, Sample))

    return correct
