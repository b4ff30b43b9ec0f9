"""Causes in how the binary was built: sampled code that llvm-profgen cannot name."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from profaudit.doctor import symptom
from profaudit.doctor.examination import Examination
from profaudit.doctor.names import SymbolNames
from profaudit.doctor.symptom import Gravity, Symptom, problem_if
from profaudit.text import percent
from profref.image.binary import Image

_LISTED = 5
_DWO_REMEDY = "put the .dwo files back where they were built, or pass their package as --dwp"


def symbol_symptoms(exam: Examination, image: Image) -> Iterator[Symptom]:
    if image.stripped:
        text = f"{image.elf.path} is stripped of its symbol table"
        remedy = "give the unstripped binary, or strip with --strip-debug only"
        gravity = Gravity.HAZARD if image.symbols else Gravity.PROBLEM
        yield Symptom(gravity, "stripped-binary", text, remedy)
    if exam.diagnostics.first("no-debug-info"):
        text = f"{image.debug_file.path} has no DWARF debug info"
        remedy = "build with -g, or pass the debug file as --debug-binary"
        yield Symptom(problem_if(not image.probes), "no-debug-info", text, remedy)
    if notice := exam.diagnostics.first("caller-without-debug-info"):
        loss = notice.facts["part"] / notice.facts["whole"]
        yield Symptom(
            Gravity.LOSS,
            notice.code,
            f"{percent(loss)} of the ranges are not counted, because a caller on the stack has no "
            "debug info",
            "build all linked-in code with -g, or pass --ignore-stack-samples",
            loss,
        )

    missing, unprobed, bare = (defaultdict[str, float](float) for _ in range(3))
    names = SymbolNames(image)
    for address, share in exam.heat.items():
        if not image.code.at(address):  # The PLT, which no profile has.
            continue
        if _has_probes(address, image):
            continue
        if file := image.missing_dwo_at(address):
            missing[file] += share
        elif not image.frames_at(address):
            bare[names.at(address)] += share
        elif image.probes:
            unprobed[names.at(address)] += share
    yield from _missing_dwo(exam, missing)
    if unprobed:
        yield Symptom(
            problem_if(sum(unprobed.values()) > symptom.UNPROBED),
            "no-probes",
            f"{_share(unprobed)} are in functions without pseudo probes: {_listed(unprobed)}",
            "build every unit with -fpseudo-probe-for-profiling",
            sum(unprobed.values()),
        )
    if bare and (image.has_dwarf or image.probes):
        lack = "neither pseudo probes nor debug info" if image.probes else "no debug info"
        yield Symptom(
            Gravity.LOSS,
            "code-without-debug-info",
            f"{_share(bare)} are in linked-in code with {lack}: {_listed(bare)}",
            "if that code is yours, build it with the same flags as the rest",
            _own_share(bare, names),
        )


def _own_share(shares: Mapping[str, float], names: SymbolNames) -> float:
    """The runtime is not compiled with the profile, so its counts are no loss."""
    runtime = sum(share for name, share in shares.items() if names.is_runtime(name))
    own = sum(share for name, share in shares.items() if not names.is_runtime(name))
    return min(own / (1 - runtime), 1.0) if own else 0.0


def is_linked_in(address: int, image: Image) -> bool:
    """Whether this is code with neither debug info nor probes, in a binary that has some."""
    if not (image.has_dwarf or image.probes) or not image.code.at(address):
        return False
    return not (
        _has_probes(address, image) or image.missing_dwo_at(address) or image.frames_at(address)
    )


def _has_probes(address: int, image: Image) -> bool:
    part = image.functions.range_at(address)
    return bool(image.probes and part and image.probes.any_in(part))


def _missing_dwo(exam: Examination, missing: Mapping[str, float]) -> Iterator[Symptom]:
    if missing:
        text = f"{_share(missing)} are lost to a missing .dwo file: {_listed(missing)}"
        yield Symptom(Gravity.PROBLEM, "missing-dwo", text, _DWO_REMEDY, sum(missing.values()))
    elif text := exam.warning("missing-dwo"):
        yield Symptom(problem_if(not exam.heat), "missing-dwo", text, _DWO_REMEDY)


def _share(shares: Mapping[str, float]) -> str:
    return f"{percent(round(sum(shares.values()), 9))} of the binary's samples"


def _listed(shares: Mapping[str, float]) -> str:
    """Hottest first."""
    names = sorted(shares, key=lambda name: (-shares[name], name))
    more = f", and {len(names) - _LISTED} more" * (len(names) > _LISTED)
    return ", ".join(names[:_LISTED]) + more
