"""Line profiles: counts by source line, from DWARF."""

from collections import defaultdict
from functools import cache
from itertools import pairwise, starmap
from operator import mul
from typing import cast

from profref.diagnostics import Diagnostics
from profref.image.binary import Image
from profref.model.counters import CounterProfile, Counters, Range
from profref.model.profile import (
    NOWHERE,
    Attribute,
    Context,
    Frame,
    FunctionProfile,
    Location,
    Profile,
)
from profref.profgen import discriminators, functions
from profref.profgen.discriminators import SourceLine
from profref.profgen.options import Options
from profref.profgen.ranges import flatten


def flat_profile(counters: Counters, image: Image, options: Options) -> Profile:
    """One profile for each function, with what was inlined into it nested inside."""
    profile = Profile()
    zeros = functions.ranges_to_zero_fill(counters, image, options)
    # Many instructions share a line: find the line's count first, and the profile once.
    runs: defaultdict[Context, list[tuple[int, int]]] = defaultdict(list)
    for span, count in flatten(counters.ranges, zeros):
        for frames, size in image.frames_between(*span):
            runs[frames].append((count, size))
    runs.pop((), None)
    enclosing = cache(
        lambda callers, name: _enclosing_profiles(profile, (*callers, Frame(name)), image)
    )
    for frames, counted in runs.items():
        chain = enclosing(frames[:-1], frames[-1].function)
        bytes_run = sum(starmap(mul, counted))
        for function in chain:
            function.total += bytes_run
        count_line(chain[-1], _source_line(frames[-1], image), max(counted)[0])

    for (source, target), count in counters.branches.items():
        if callee := functions.callee_at(target, image):
            profile.at((Frame(callee),)).head += count
            if frames := image.frames_at(source):
                caller = _enclosing_profiles(profile, frames, image)[-1]
                caller.add_call(_source_line(frames[-1], image).location, callee, count)

    for function in profile.functions.values():
        functions.raise_to_call_counts(function)
        if options.update_total_samples:
            functions.recompute_totals(function)
    return profile


def context_profile(
    counters: CounterProfile, image: Image, options: Options, diagnostics: Diagnostics
) -> Profile:
    """One profile for each calling context. Lines that were not sampled are left out."""
    profile = Profile(context_sensitive=True)

    @cache
    def lines_in(span: Range) -> tuple[set[SourceLine], int]:
        stacks = [image.frames_at(i.address) for i in image.code.between(*span)]
        lines = [_source_line(frames[-1], image) for frames in stacks if frames]
        return set(lines), len(lines)

    for context, counted in cast("dict[Context, Counters]", counters.contexts).items():
        if context:
            function = profile.at(context)
            if context in counters.inlined:
                function.attributes |= Attribute.WAS_INLINED
            for span, count in flatten(counted.ranges):
                if count:
                    lines, instructions = lines_in(span)
                    function.total += count * instructions
                    for line in lines:
                        count_line(function, line, count)
        for (source, target), count in counted.branches.items():
            if callee := functions.callee_at(target, image):
                _count_call(profile, context, source, callee, count, image)

    credit_callers_of_headless(profile, diagnostics)
    for function in profile.functions.values():
        if options.update_total_samples:
            functions.recompute_totals(function)
        functions.raise_to_call_counts(function)
    return profile


def count_line(function: FunctionProfile, line: SourceLine, count: int) -> None:
    """A line ran as often as its busiest instruction. Adding them would count it many times."""
    body = function.body
    body[line.location] = max(body.get(line.location, 0), count * line.duplication_factor)


def credit_callers_of_headless(profile: Profile, diagnostics: Diagnostics) -> None:
    """No branch enters an inlined function, so its first line's count stands for the call.

    The same goes for a call that no sample caught. Deep contexts go first, because a caller
    that gets its only count this way then credits its own caller.
    """
    by_depth: defaultdict[int, list[Context]] = defaultdict(list)
    for context in profile.functions:
        by_depth[len(context)].append(context)
    for depth in range(max(by_depth, default=0), 1, -1):
        for context in by_depth[depth]:
            callee = profile.functions[context]
            if callee.head:
                continue
            name, site = context[-2]
            caller_context = (*context[:-2], Frame(name))
            if caller_context not in profile.functions:
                by_depth[depth - 1].append(caller_context)
            caller = profile.at(caller_context)
            count = functions.entry_count(callee) if callee.body else 1
            if count and callee.name in caller.calls.get(site, ()):  # Its head went elsewhere.
                diagnostics.account.tallies["calls-credited-twice"] += count
            caller.add_call(site, callee.name, count)
            caller.add_body(site, count)
            caller.total += count


def _count_call(
    profile: Profile, context: Context, source: int, callee: str, count: int, image: Image
) -> None:
    """Count a call target in the caller's context, and a head in the callee's."""
    callers: Context = ()
    if context:
        site: Location = NOWHERE
        if frames := image.frames_at(source):
            profile.at(context).add_call(_source_line(frames[-1], image).location, callee, count)
            # As in LLVM, the callee's context has the discriminator undecoded, and is not folded.
            site = frames[-1].location
        callers = (*context[:-1], Frame(context[-1].function, site))
    profile.at((*callers, Frame(callee))).head += count


def _enclosing_profiles(profile: Profile, frames: Context, image: Image) -> list[FunctionProfile]:
    """The profile of each frame of an inline stack, outermost first."""
    chain = [profile.at((Frame(frames[0].function),))]
    for caller, callee in pairwise(frames):
        chain.append(chain[-1].inlinee(_source_line(caller, image).location, callee.function))
    return chain


def _source_line(frame: Frame, image: Image) -> SourceLine:
    return discriminators.decode(frame.location, image.flow_sensitive)
