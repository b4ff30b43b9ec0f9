"""The whole of `profaudit fit`: read the two files, and pick the consumer's rules."""

from collections.abc import Iterable
from math import gcd
from pathlib import Path

from profaudit.consumer import applying
from profaudit.consumer.clang_names import lookup_rule
from profaudit.consumer.loading import loading_obstacle
from profaudit.consumer.obstacle import Consumer, Effect, Obstacle, UseCode
from profaudit.fit import bolt, clang
from profaudit.fit.build import LineBuild, ProbeBuild
from profaudit.fit.portions import Outcome, Portion, add_up
from profaudit.report.fit import summary
from profaudit.report.obstacles import cause_of
from profaudit.results.fit import Fate, FitResult, FitVerdict, Weights
from profref.bolt.program.binary import Program
from profref.diagnostics import Diagnostics, InputError
from profref.fast.referrers import ScannedProgram
from profref.formats.bolt_yaml import read_yaml_profile
from profref.formats.detect import FileKind, detect, wrong_kind
from profref.formats.fdata import read_fdata
from profref.formats.profile import ProfileFormat, read_profile_and_format, renamed
from profref.formats.profile_syntax import names
from profref.image.binary import Image
from profref.image.elf import Elf, Machine
from profref.model.fdata import Fdata
from profref.model.profile import Profile, guid

_CONSUMERS = {
    FileKind.TEXT_PROFILE: Consumer.CLANG,
    FileKind.BINARY_PROFILE: Consumer.CLANG,
    FileKind.FDATA: Consumer.BOLT,
    FileKind.YAML: Consumer.BOLT,
}
_MOST_UNKNOWN = 20
"""A percentage. Another level of optimization takes the code of a few percent of the weight."""
_AARCH64_INSTRUCTION = 4
_OFFSETS_THAT_TELL = 12
"""That this many x86-64 offsets are all multiples of four has a chance of 1 in 16 million."""


def assess(
    binary: Path, profile: Path, min_applied: float, debug_binary: Path | None = None
) -> FitResult:
    if (found := detect(binary)) is not FileKind.ELF:
        raise wrong_kind(binary, found, "an ELF binary")
    if (kind := detect(profile)) not in _CONSUMERS:
        raise wrong_kind(profile, kind, "a profile that clang or llvm-bolt reads")
    if _CONSUMERS[kind] is Consumer.CLANG:
        portions, obstacles = _for_clang(binary, profile, debug_binary)
    else:
        portions, obstacles = _for_bolt(binary, profile, kind), []
    if obstacle := loading_obstacle(profile):
        obstacles.insert(0, obstacle)
    if any(obstacle.fails for obstacle in obstacles):
        unread = Outcome(Fate.LOST)
        portions = (portion._replace(outcome=unread) for portion in portions)
    weights, misfits = add_up(portions)
    if not weights.total:
        raise InputError(
            profile, "the profile has no counts", remedy="`profaudit doctor` tells where they went"
        )
    problems = tuple(cause_of(each) for each in obstacles if each.fails)
    verdict = FitVerdict.STALE if problems else _verdict(weights, min_applied)
    return FitResult(
        str(binary),
        str(profile),
        _CONSUMERS[kind].value,
        verdict,
        summary(verdict, _CONSUMERS[kind], weights, min_applied),
        100 * weights.applied,
        min_applied,
        weights,
        () if problems else misfits,
        problems,
        tuple(cause_of(each) for each in obstacles if not each.fails),
    )


def _verdict(weights: Weights, min_applied: float) -> FitVerdict:
    """What the binary cannot tell of is left out, unless that is much of the weight. Then there
    is a verdict only if it holds whatever becomes of that part."""
    if 100 * weights.unknown <= _MOST_UNKNOWN * weights.total:
        is_enough = 100 * weights.exact >= min_applied * (weights.total - weights.unknown)
        return FitVerdict.FITS if is_enough else FitVerdict.STALE
    needed = min_applied * weights.total
    if 100 * weights.exact >= needed:
        return FitVerdict.FITS
    is_hopeless = 100 * (weights.exact + weights.unknown) < needed
    return FitVerdict.STALE if is_hopeless else FitVerdict.INCONCLUSIVE


def _for_clang(
    binary: Path, path: Path, debug_binary: Path | None
) -> tuple[Iterable[Portion], list[Obstacle]]:
    profile, saved_as = read_profile_and_format(path, Diagnostics())
    image = Image(binary, Diagnostics(), debug_binary=debug_binary, use_probes=profile.probe_based)
    if not image.symbols:
        raise _stripped(binary)
    obstacles = [
        *applying.unmarked_hashes(profile, saved_as),
        *applying.unmarked_discriminators(saved_as, image, on_purpose=True),
        *applying.nested_across_units(profile, image),
    ]
    if saved_as is ProfileFormat.COMPACT:
        obstacles.append(Obstacle(UseCode.COMPACT, Consumer.CLANG, Effect.REFUSED))
    lookup = lookup_rule(profile, saved_as)
    if profile.probe_based:
        probes = ProbeBuild(image, lookup)
        return clang.ProbeRules(_spelled_out(profile, probes), probes).portions(), obstacles
    lines = LineBuild(image, lookup)
    return clang.LineRules(_spelled_out(profile, lines), lines).portions(), obstacles


def _spelled_out(profile: Profile, build: LineBuild | ProbeBuild) -> Profile:
    """With the build's names in place of their hashes. Those that it lacks stay numbers."""
    if not profile.hashed_names:
        return profile
    unknown, spelling = names(profile), {}
    for name in build.spellings():
        if (hashed := str(guid(name))) in unknown:
            spelling[hashed] = name
            unknown.remove(hashed)
        if not unknown:
            break
    return renamed(profile, lambda name: spelling.get(name, name))


def _for_bolt(binary: Path, path: Path, kind: FileKind) -> Iterable[Portion]:
    program = ScannedProgram(Elf(binary))
    if not program.elf.symbol_table:
        raise _stripped(binary)
    if program.bat or any(section.name.startswith(".bolt.") for section in program.elf.sections):
        raise InputError(
            binary,
            "llvm-bolt has already optimized this binary, and does not take it again",
            remedy="give the binary that llvm-bolt is to optimize",
        )
    if kind is FileKind.YAML:
        return bolt.YamlRules(read_yaml_profile(path), program).portions()
    fdata = read_fdata(path)
    _require_architecture(fdata, path, program)
    return (bolt.BasicRules if fdata.basic else bolt.BranchRules)(fdata, program).portions()


def _require_architecture(fdata: Fdata, path: Path, program: Program) -> None:
    """fdata does not name its architecture, but its offsets show it."""
    places = {*fdata.hits, *(edge.source for edge in fdata.branches)}
    offsets = {place.offset for place in places if place.name and place.offset}
    is_aligned = gcd(*offsets) % _AARCH64_INSTRUCTION == 0
    if program.elf.machine is Machine.AARCH64:
        other = "" if is_aligned else "x86-64, since its offsets are not all multiples of 4"
    else:
        is_sure = is_aligned and len(offsets) >= _OFFSETS_THAT_TELL
        other = "AArch64, since its offsets are all multiples of 4" if is_sure else ""
    if other:
        raise InputError(
            path,
            f"the profile is of another architecture than {program.elf.path}: {other}",
            remedy="llvm-bolt needs a profile that was recorded on the binary's own architecture",
        )


def _stripped(binary: Path) -> InputError:
    return InputError(
        binary,
        "the binary is stripped, so nothing names its functions",
        remedy="give it as it was before stripping",
    )
