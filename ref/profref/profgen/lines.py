"""Line profiles: counts by source line, from DWARF."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import pairwise
from typing import cast

from profref.diagnostics import Diagnostics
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
from profref.profgen import functions
from profref.profgen.discriminators import SourceLine
from profref.profgen.options import Options
from profref.profgen.ranges import flatten
from profref.profgen.recursion import CallingFrames
from profref.profgen.source import Source


def flat_profile(
    counters: Counters, source: Source, zeros: Iterable[Range], options: Options
) -> Profile:
    """One profile for each function, with what was inlined into it nested inside."""
    profile, image = Profile(), source.image
    # Many instructions share a line: find the line's count first, and the profile once.
    chains: dict[tuple[Context, str], list[FunctionProfile]] = {}
    for frames, (bytes_run, most) in source.weigh(counters.ranges, list(zeros)).items():
        if frames:
            scope = frames[:-1], frames[-1].function
            if not (chain := chains.get(scope)):
                chain = chains[scope] = _enclosing_profiles(profile, frames, source)
            for function in chain:
                function.total += bytes_run
            count_line(chain[-1], source.line_of(frames[-1]), most)

    for (origin, target), count in counters.branches.items():
        if callee := functions.callee_at(target, image):
            profile.at((Frame(callee),)).head += count
            if frames := image.frames_at(origin):
                caller = _enclosing_profiles(profile, frames, source)[-1]
                caller.add_call(source.line_of(frames[-1]).location, callee, count)

    for function in profile.functions.values():
        functions.raise_to_call_counts(function)
        if options.update_total_samples:
            functions.recompute_totals(function)
    return profile


def context_profile(
    counters: CounterProfile, source: Source, options: Options, diagnostics: Diagnostics
) -> Profile:
    """One profile for each calling context. Lines that were not sampled are left out."""
    profile, image = Profile(context_sensitive=True), source.image
    for context, counted in cast("dict[Context, Counters]", counters.contexts).items():
        if context:
            function = profile.at(context)
            if context in counters.inlined:
                function.attributes |= Attribute.WAS_INLINED
            for span, count in flatten(counted.ranges):
                if count:
                    lines, instructions = source.lines_in(span)
                    function.total += count * instructions
                    for line in lines:
                        count_line(function, line, count)
        for (origin, target), count in counted.branches.items():
            if callee := functions.callee_at(target, image):
                _count_call(profile, context, origin, callee, count, source, options)

    credit_callers_of_headless(profile, counters.false_calls, options, diagnostics)
    for function in profile.functions.values():
        if options.update_total_samples:
            functions.recompute_totals(function)
        functions.raise_to_call_counts(function)
    return profile


def count_line(function: FunctionProfile, line: SourceLine, count: int) -> None:
    """A line ran as often as its busiest instruction. Adding them would count it many times."""
    body = function.body
    body[line.location] = max(body.get(line.location, 0), count * line.duplication_factor)


def credit_callers_of_headless(
    profile: Profile,
    false_calls: set[tuple[Frame, str]],
    options: Options,
    diagnostics: Diagnostics,
) -> None:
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
                if options.exact:
                    continue
                diagnostics.account.tallies["calls-credited-twice"] += count
            elif (context[-2], callee.name) in false_calls:
                diagnostics.account.tallies["tail-calls-invent-calls"] += count
            caller.add_call(site, callee.name, count)
            caller.add_body(site, count)
            caller.total += count


def _count_call(
    profile: Profile,
    context: Context,
    origin: int,
    callee: str,
    count: int,
    source: Source,
    options: Options,
) -> None:
    """Count a call target in the caller's context, and a head in the callee's."""
    entered: Context = (Frame(callee),)
    if context:
        site: Location = NOWHERE
        if frames := source.image.frames_at(origin):
            profile.at(context).add_call(source.line_of(frames[-1]).location, callee, count)
            site = (source.frames_at(origin) if options.exact else frames)[-1].location
        callers = (*context[:-1], Frame(context[-1].function, site))
        # As in LLVM, the callee's context has the discriminator undecoded, and is not folded.
        entered = (*callers, Frame(callee))
        if options.exact:
            entered = CallingFrames(callers, options).context((), callee)
    profile.at(entered).head += count


def _enclosing_profiles(profile: Profile, frames: Context, source: Source) -> list[FunctionProfile]:
    """The profile of each frame of an inline stack, outermost first."""
    chain = [profile.at((Frame(frames[0].function),))]
    for caller, callee in pairwise(frames):
        chain.append(chain[-1].inlinee(source.line_of(caller).location, callee.function))
    return chain
