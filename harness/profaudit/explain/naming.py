"""llvm-profgen's bugs in giving counts to functions and lines."""

import copy
import os
import re
import signal
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path

from profaudit.check.output import Output
from profaudit.check.profgen import ProfgenReference
from profaudit.check.result import Failure, FailureKind
from profaudit.explain.effect import Effect, Scene, crash
from profref.image.binary import Image
from profref.image.dwarf.split import dwo_name
from profref.image.names import source_function
from profref.model.profile import Profile
from profref.profgen.functions import sampled_functions

_NAMELESS = r"""['"`]\[?(?:.* @ )?\]?:\d+:\d+|\d: :\d|not where the profile's index says"""
"""Why a profile with a nameless record cannot be read: as text, and in the binary format."""


def suffixed_coroutines(scene: Scene[ProfgenReference]) -> Effect | None:
    """Each part of a coroutine keeps the name that DWARF gives it."""
    image = scene.reference.image
    names = chain((symbol.name for symbol in image.symbols.functions), _inlined_resumes(image))
    part = None if image.probes else next((n for n in names if source_function(n) != n), None)
    if part is None:
        return None

    def keep_names(image: Image) -> None:
        image.debug.rename = str

    return Effect(f"{part} is part of a coroutine", image=keep_names)


def _inlined_resumes(image: Image) -> Iterator[str]:
    """A part that is inlined everywhere has no symbol, and only DWARF names it."""
    strings = image.symbol_file.section(".debug_str")
    text = bytes(image.symbol_file.contents(strings)) if strings else b""
    if (end := text.find(b".resume\0")) >= 0:
        yield text[text.rfind(b"\0", 0, end) + 1 : end].decode(errors="replace") + ".resume"


def no_descriptor(scene: Scene[ProfgenReference]) -> Effect | None:
    """The descriptor is read from past the end of their table: a crash, or a stray name."""
    reference = scene.reference
    probes, counters = reference.image.probes, reference.counters
    if not probes or counters is None:
        return None
    described = {descriptor.guid for descriptor in probes.descriptors}
    sampled = sampled_functions(counters, reference.image)
    names = {tree.name for f in sampled for tree in probes.trees(f) if tree.guid not in described}
    if not names:
        return None

    def fails(failure: Failure) -> bool:
        spoilt = failure.kind is FailureKind.WRONG_OUTPUT and re.search(_NAMELESS, failure.text)
        return bool(spoilt) or crash(signal.SIGSEGV, signal.SIGBUS)(failure)

    def effect(name: str = "", checksum: int = 0) -> Effect:
        return Effect(
            f"{min(names)} has probes but no descriptor",
            failure=fails,
            in_run=lambda output: effect(*_stray_descriptor(output)),
            raw=lambda raw: _misnamed(raw, names, name, checksum),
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


def dwo_in_build_folder_only(scene: Scene[ProfgenReference]) -> Effect | None:
    """A `.dwo` file is not looked for beside the binary."""
    debug = scene.reference.image.debug
    theirs = copy.copy(debug.split_files)
    theirs.folder = Path(os.devnull)
    units = (module.unit for module in debug.modules if debug.is_skeleton(module.unit))
    moved = next((u for u in units if debug.split_files.has_file(u) != theirs.has_file(u)), None)

    def search_less(image: Image) -> None:
        image.debug.split_files = theirs

    if moved is None:
        return None
    return Effect(f"{dwo_name(moved)} is only beside the binary", image=search_less)


def absolute_probes_only(scene: Scene[ProfgenReference]) -> Effect | None:
    """A probe's distance from its function is taken for its address, where no code is."""
    probes = scene.reference.image.probes
    if not probes or not probes.is_relative:
        return None
    return Effect("the binary has such probes", raw=lambda raw: replace(raw, functions={}))
