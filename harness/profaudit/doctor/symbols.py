"""Causes in how the binary was built: sampled code that llvm-profgen cannot name."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Mapping

from profaudit.doctor import symptom
from profaudit.doctor.examination import Examination
from profaudit.doctor.symptom import Gravity, Symptom, problem_if
from profaudit.report.wording import percent
from profref.image.binary import Image

_LISTED = 5
_DWO_REMEDY = "put the .dwo files back where they were built, or pass their package as --dwp"


def symbol_symptoms(exam: Examination, image: Image) -> Iterator[Symptom]:
    if text := exam.reference.warning("stripped-binary"):
        remedy = "give the unstripped binary, or strip with --strip-debug only"
        yield Symptom(Gravity.PROBLEM, "stripped-binary", _fact(text), remedy)
    if text := exam.reference.warning("no-debug-info"):
        remedy = "build with -g, or pass the debug file as --debug-binary"
        gravity = Gravity.LOSS if image.probes else Gravity.PROBLEM
        yield Symptom(gravity, "no-debug-info", _fact(text), remedy)
    if text := exam.reference.warning("caller-without-debug-info"):
        remedy = "build all linked-in code with -g, or pass --ignore-stack-samples"
        yield Symptom(Gravity.LOSS, "caller-without-debug-info", _fact(text, ". "), remedy)

    missing, unprobed, bare = (defaultdict[str, float](float) for _ in range(3))
    names = _SymbolNames(image)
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
        )
    if bare and (image.has_dwarf or image.probes):
        lack = "neither pseudo probes nor debug info" if image.probes else "no debug info"
        yield Symptom(
            Gravity.LOSS,
            "code-without-debug-info",
            f"{_share(bare)} are in linked-in code with {lack}: {_listed(bare)}",
            "if that code is yours, build it with the same flags as the rest",
        )


def _fact(warning: str, separator: str = "; ") -> str:
    """Without the remedy at its end, which a symptom gives on a line of its own."""
    return warning.rpartition(separator)[0] or warning


def is_linked_in(address: int, image: Image) -> bool:
    """Whether this is code with neither debug info nor probes, in a binary that has some."""
    if not (image.has_dwarf or image.probes) or not image.code.at(address):
        return False
    return not (
        _has_probes(address, image) or image.missing_dwo_at(address) or image.frames_at(address)
    )


def _has_probes(address: int, image: Image) -> bool:
    part = image.functions.range_at(address)
    return bool(image.probes and part and image.probes.in_range(part.start, part.end - 1))


def _missing_dwo(exam: Examination, missing: Mapping[str, float]) -> Iterator[Symptom]:
    if missing:
        text = f"{_share(missing)} are lost to a missing .dwo file: {_listed(missing)}"
        yield Symptom(Gravity.PROBLEM, "missing-dwo", text, _DWO_REMEDY)
    elif text := exam.reference.warning("missing-dwo"):
        yield Symptom(problem_if(not exam.heat), "missing-dwo", text, _DWO_REMEDY)


class _SymbolNames:
    def __init__(self, image: Image) -> None:
        self._symbols = sorted(image.symbols.functions, key=lambda symbol: symbol.address)

    def at(self, address: int) -> str:
        index = bisect_right(self._symbols, address, key=lambda symbol: symbol.address)
        before = self._symbols[index - 1] if index else None
        return before.name if before and address < before.address + before.size else "(no symbol)"


def _share(shares: Mapping[str, float]) -> str:
    return f"{percent(round(sum(shares.values()), 9))} of the binary's samples"


def _listed(shares: Mapping[str, float]) -> str:
    """Hottest first."""
    names = sorted(shares, key=lambda name: (-shares[name], name))
    more = f", and {len(names) - _LISTED} more" * (len(names) > _LISTED)
    return ", ".join(names[:_LISTED]) + more
