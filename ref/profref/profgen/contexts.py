"""From the unwinder's stacks to the contexts that key the counters."""

from collections.abc import Mapping
from functools import cache
from itertools import chain, pairwise

from profref.diagnostics import Diagnostics
from profref.image.binary import Image
from profref.model.counters import CounterContext, CounterProfile, Counters, Range
from profref.model.profile import Context, Frame
from profref.profgen import discriminators
from profref.profgen.options import Options
from profref.profgen.recursion import CallingFrames, fold_recursion, innermost
from profref.profgen.unwinder import Stack


def by_call_sites(stacks: Mapping[Stack, Counters], options: Options) -> CounterProfile:
    """With probes, a context is the addresses of its calls. Inlining is left to the probes."""
    profile = CounterProfile(context_sensitive=True)
    for stack, counters in stacks.items():
        sites = fold_recursion(stack.context(), options.compress_recursion)
        sites = innermost(sites, options.max_context_depth)
        sites = innermost(sites, options.max_unsymbolized_context_depth)
        into = _counters_at(profile, sites)
        for span, count in counters.ranges.items():
            into.ranges[span] += count
        for branch, count in counters.branches.items():
            into.branches[branch] += count
    return profile


def by_source_frames(
    stacks: Mapping[Stack, Counters], image: Image, options: Options, diagnostics: Diagnostics
) -> CounterProfile:
    """With lines, a context is source frames, inlined ones included.

    If any frame has no debug info, the context is empty, and its ranges count for nothing.
    """
    profile = CounterProfile(context_sensitive=True)
    pieces = cache(lambda span: split_at_inlining(span, image))

    @cache
    def frames_at(address: int) -> Context:
        return tuple(
            Frame(function, discriminators.decode(location, image.flow_sensitive).location)
            for function, location in image.frames_at(address)
        )

    @cache
    def inline_context_at(address: int) -> Context:
        frames = frames_at(address)
        return (*frames[:-1], Frame(frames[-1].function)) if frames else ()

    for stack, counters in stacks.items():
        calls = [frames_at(site) for site in stack.context()]
        callers = CallingFrames(tuple(chain.from_iterable(calls)), options) if all(calls) else None
        by_leaf: dict[Context, Counters] = {}
        for span, count in counters.ranges.items():
            for piece in pieces(span):
                leaf = inline_context_at(piece[0])
                if leaf not in by_leaf:
                    by_leaf[leaf] = _enter(profile, callers, leaf)
                by_leaf[leaf].ranges[piece] += count
        for branch, count in counters.branches.items():
            leaf = inline_context_at(branch[0])
            if leaf not in by_leaf:
                by_leaf[leaf] = _enter(profile, callers, leaf)
            by_leaf[leaf].branches[branch] += count
    _report_empty_context(profile, image, diagnostics)
    return profile


def split_at_inlining(span: Range, image: Image) -> list[Range]:
    """Cut a range wherever the chain of inlined calls changes, or there is no debug info."""
    first, last = span
    pieces = []
    for before, after in pairwise(i.address for i in image.code.between(first, last)):
        ours, theirs = image.frames_at(before), image.frames_at(after)
        if not ours or not theirs or ours[:-1] != theirs[:-1]:
            pieces.append((first, before))
            first = after
    return [*pieces, (first, last)]


def _enter(profile: CounterProfile, callers: CallingFrames | None, leaf: Context) -> Counters:
    """The counters of the inline context `leaf` under `callers`."""
    if callers is None or not leaf:
        return _counters_at(profile, ())
    context = callers.context(leaf[:-1], leaf[-1].function)
    (profile.inlined if len(leaf) > 1 else profile.called).add(context)
    return _counters_at(profile, context)


def _counters_at(profile: CounterProfile, context: CounterContext) -> Counters:
    counters = profile.contexts.get(context)
    if counters is None:
        counters = profile.contexts[context] = Counters()
    return counters


def _report_empty_context(profile: CounterProfile, image: Image, diagnostics: Diagnostics) -> None:
    """Code that has debug info loses its counts too, if one of its callers has none."""
    orphans = profile.contexts.get((), Counters()).ranges
    lost = sum(count for (first, _), count in orphans.items() if image.frames_at(first))
    if lost:
        total = sum(sum(counters.ranges.values()) for counters in profile.contexts.values())
        diagnostics.account.tallies["caller-without-debug-info"] += lost
        diagnostics.warn_share(
            "caller-without-debug-info",
            lost,
            total,
            "of ranges are not counted, because a caller on the stack has no debug info. "
            "Build all linked-in code with -g, or pass --ignore-stack-samples.",
        )
