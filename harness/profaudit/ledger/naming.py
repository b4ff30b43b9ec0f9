"""llvm-profgen's bugs in giving counts to functions and lines."""

import os
import signal
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path

from profaudit.converters.output import Output
from profaudit.converters.profgen import ProfgenAlteration, ProfgenReference
from profaudit.ledger.effect import Effect, Study, crash
from profaudit.results.check import Failure, FailureKind
from profref.image.binary import Image
from profref.image.dwarf.split import SplitFiles, dwo_name
from profref.image.names import source_function
from profref.model.profile import Profile
from profref.profgen.functions import sampled_functions


def suffixed_coroutines(study: Study[ProfgenReference]) -> Effect | None:
    """Each part of a coroutine keeps the name that DWARF gives it."""
    image = study.reference.image
    names = chain((symbol.name for symbol in image.symbols.functions), _inlined_resumes(image))
    part = None if image.probes else next((n for n in names if source_function(n) != n), None)
    if part is None:
        return None
    keep_names = ProfgenAlteration(image=lambda reading: replace(reading, line_name=str))
    return Effect(f"{part} is part of a coroutine", keep_names)


def _inlined_resumes(image: Image) -> Iterator[str]:
    """A part that is inlined everywhere has no symbol, and only DWARF names it."""
    strings = image.symbol_file.section(".debug_str")
    text = bytes(image.symbol_file.contents(strings)) if strings else b""
    if (end := text.find(b".resume\0")) >= 0:
        yield text[text.rfind(b"\0", 0, end) + 1 : end].decode(errors="replace") + ".resume"


def no_descriptor(study: Study[ProfgenReference]) -> Effect | None:
    """The descriptor is read from past the end of their table: a crash, or a stray name."""
    reference = study.reference
    probes, counters = reference.image.probes, reference.counters
    if not probes or counters is None:
        return None
    described = {descriptor.guid for descriptor in probes.descriptors}
    sampled = sampled_functions(counters, reference.image)
    names = {tree.name for f in sampled for tree in probes.trees(f) if tree.guid not in described}
    if not names:
        return None

    def fails(failure: Failure) -> bool:
        """A profile with a stray name may not be readable at all."""
        return failure.kind is FailureKind.WRONG_OUTPUT or crash(
            signal.SIGSEGV, signal.SIGBUS, signal.SIGABRT
        )(failure)

    def effect(name: str = "", checksum: int = 0) -> Effect:
        return Effect(
            f"{min(names)} has probes but no descriptor",
            ProfgenAlteration(raw=lambda raw, _: _misnamed(raw, names, name, checksum)),
            failure=fails,
            in_run=lambda output: effect(*_stray_descriptor(output)),
        )

    return effect()


def _stray_descriptor(output: Output) -> tuple[str, int]:
    """The name and checksum are whatever lay in the tool's memory, so only its output can tell.

    The name is empty, or a pointer that the tool takes for a hash and writes as a number.
    """
    functions = output.value.functions.values() if isinstance(output.value, Profile) else ()
    strays = ((f.name, f.checksum) for f in functions if not f.name or f.name.isdecimal())
    return next(strays, ("", 0))


def _misnamed(raw: Profile, names: set[str], name: str, checksum: int) -> Profile:
    profile = replace(raw, functions={})
    for context, function in raw.functions.items():
        if function.name in names:
            function = replace(function, checksum=checksum)
        frames = (f._replace(function=name) if f.function in names else f for f in context)
        record = profile.at(tuple(frames))
        record.merge(function)
        record.attributes |= function.attributes
    return profile


def dwo_in_build_folder_only(study: Study[ProfgenReference]) -> Effect | None:
    """A `.dwo` file is not looked for beside the binary."""
    debug = study.reference.image.debug
    theirs = SplitFiles(debug.split_files.package_path, Path(os.devnull))
    units = (module.unit for module in debug.modules if debug.is_skeleton(module.unit))
    moved = next((u for u in units if debug.split_files.has_file(u) != theirs.has_file(u)), None)
    if moved is None:
        return None
    search_less = ProfgenAlteration(image=lambda reading: replace(reading, dwo_beside_binary=False))
    return Effect(f"{dwo_name(moved)} is only beside the binary", search_less)


def absolute_probes_only(study: Study[ProfgenReference]) -> Effect | None:
    """A probe's distance from its function is taken for its address, where no code is."""
    probes = study.reference.image.probes
    if not probes or not probes.is_relative:
        return None
    return Effect(
        "the binary has such probes",
        ProfgenAlteration(raw=lambda raw, _: replace(raw, functions={})),
    )
