"""Whether clang can apply a sample profile to the very program that it was made from."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cache

from profaudit.consumer.obstacle import Consumer, Effect, Obstacle, UseCode
from profref.formats.profile import ProfileFormat
from profref.formats.profile_syntax import looks_hashed
from profref.image.binary import Image
from profref.image.lookups import Omission, omission_at
from profref.model.profile import FunctionProfile, Profile

_FUNCTIONS_NAMED = 5

HOPELESS = {Omission.LINE_TABLES_ONLY: 0.5, Omission.SHORT_NAMES: 0.99}
"""The share of the weight past which an omission fails. Line tables alone are a mistake in the
build's flags. Short names are what gcc always writes, so they fail if no hot function is left."""

_CFI_SUFFIXES = (".cfi", ".cfi_jt")
_RETPOLINES = ("__llvm_retpoline_", "__x86_indirect_thunk", "__llvm_lvi_thunk_", "__llvm_slsblr_")


def build_obstacles(product: object, image: Image | None) -> Iterator[Obstacle]:
    """Those that come of how the binary was built, whoever converts and saves the profile."""
    if isinstance(product, Profile) and image:
        yield from omissions(product, image)
        yield from lost_call_targets(product, image)
        yield from nested_across_units(product, image)


def unmarked_hashes(profile: Profile, saved_as: ProfileFormat) -> Iterator[Obstacle]:
    """Names that are MD5 hashes must be marked as such, or clang hashes them once more."""
    can_mark = saved_as in (ProfileFormat.EXTENSIBLE, ProfileFormat.COMPACT)
    if not (can_mark and profile.hashed_names) and looks_hashed(profile):
        yield Obstacle(UseCode.UNMARKED_HASHES, Consumer.CLANG, Effect.NOT_APPLIED)


def unmarked_discriminators(
    saved_as: ProfileFormat, image: Image, *, on_purpose: bool
) -> Iterator[Obstacle]:
    """Only extbinary says that its discriminators are flow-sensitive. Whoever asks for another
    format can tell clang so with a flag."""
    if saved_as is not ProfileFormat.EXTENSIBLE and image.flow_sensitive:
        yield Obstacle(UseCode.FLOW_SENSITIVE, Consumer.CLANG, Effect.MISREAD, not on_purpose)


def omissions(profile: Profile, image: Image) -> Iterator[Obstacle]:
    """Weight under names or lines that clang does not look up. Probes carry their own."""
    if profile.probe_based:
        return

    @cache
    def omitted(name: str) -> Omission | None:
        function = image.functions.named(name)
        return omission_at(image, function.ranges[0][0]) if function else None

    affected: defaultdict[Omission, Counter[str]] = defaultdict(Counter)
    for context, function in profile.functions.items():
        # A context's last frame may be inlined code, which shares the fate of its caller.
        names = (frame.function for frame in reversed(context))
        owner = next((name for name in names if image.functions.named(name)), "")
        if owner and (omission := omitted(owner)):
            affected[omission][owner] += weight_of(function)
    for omission, weights in affected.items():
        if weights.total():
            share = weights.total() / sum(map(weight_of, profile.functions.values()))
            fails = share > HOPELESS[omission]
            yield _with_share(UseCode(omission), fails, share, weights)


def lost_call_targets(profile: Profile, image: Image) -> Iterator[Obstacle]:
    """An indirect call that passes through a stub has no target, so clang cannot promote it.

    Its callee is still entered, and so has more head counts than calls that name it.
    """
    symbols = [symbol.name for symbol in image.symbols.functions]
    behind_tables = {name.rpartition(".")[0] for name in symbols if name.endswith(_CFI_SUFFIXES)}
    has_retpolines = any(name.startswith(_RETPOLINES) for name in symbols)
    if not behind_tables and not has_retpolines:
        return
    entered: Counter[str] = Counter()
    named: Counter[str] = Counter()
    for top in profile.functions.values():
        entered[top.name] += top.head
        for function in top.walk():
            for targets in function.calls.values():
                named.update(targets)
    lost = entered - named
    if not has_retpolines:
        lost = Counter({name: count for name, count in lost.items() if name in behind_tables})
    if lost:
        code = UseCode.RETPOLINE if has_retpolines else UseCode.CFI
        yield _with_share(code, False, lost.total() / entered.total(), lost)


def nested_across_units(profile: Profile, image: Image) -> Iterator[Obstacle]:
    """The pre-inliner nests a callee wherever it is defined. clang finds those counts only if it
    can inline the callee there. A binary does not tell whether its next build will use LTO."""
    if not profile.preinlined or profile.context_sensitive:
        return

    @cache
    def unit_of(name: str) -> object:
        function = image.functions.named(name)
        return image.debug.module_at(function.ranges[0][0]) if function else None

    weights: Counter[str] = Counter()
    for top in profile.functions.values():
        home, waiting = unit_of(top.name), [top]
        while home and waiting:
            function = waiting.pop()
            if (unit := unit_of(function.name)) and unit is not home:
                weights[function.name] += weight_of(function)
            else:
                waiting += (each for at in function.inlinees.values() for each in at.values())
    if weights.total():
        share = weights.total() / sum(map(weight_of, profile.functions.values()))
        yield _with_share(UseCode.NEEDS_LTO, False, share, weights)


def weight_of(function: FunctionProfile) -> int:
    """Its body counts, and those of its inlinees."""
    return sum(sum(each.body.values()) for each in function.walk())


def _with_share(code: UseCode, fails: bool, share: float, weights: Counter[str]) -> Obstacle:
    names = tuple(name for name, weight in weights.most_common(_FUNCTIONS_NAMED) if weight)
    return Obstacle(code, Consumer.CLANG, Effect.NOT_APPLIED, fails, share=share, functions=names)
