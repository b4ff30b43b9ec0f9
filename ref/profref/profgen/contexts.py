"""From the unwinder's stacks to the contexts that key the counters."""

from collections import defaultdict
from collections.abc import Mapping
from itertools import chain

from profref.diagnostics import Diagnostics
from profref.image.binary import Image
from profref.model.counters import CallSites, CounterContext, CounterProfile, Counters
from profref.model.profile import Context
from profref.profgen.gaps import Gaps
from profref.profgen.options import UNLIMITED, Options
from profref.profgen.recursion import CallingFrames, fold_recursion, innermost
from profref.profgen.source import Source
from profref.profgen.unwinder import context_of


def by_call_sites(stacks: Mapping[CallSites, Counters], options: Options) -> CounterProfile:
    """With probes, a context is the addresses of its calls. Inlining is left to the probes."""
    profile = CounterProfile(context_sensitive=True)
    depths = {options.max_context_depth, options.max_unsymbolized_context_depth} - {UNLIMITED}
    for stack, counters in stacks.items():
        sites = fold_recursion(context_of(stack), options.compress_recursion)
        for depth in depths:
            sites = innermost(sites, depth)
        _add(profile, sites, counters)
    return profile


class SourceContexts:
    """With lines, a context is source frames, inlined ones included."""

    calling_frames = CallingFrames

    def __init__(self, source: Source, options: Options) -> None:
        self._source = source
        self._options = options

    def by_frames(
        self, stacks: Mapping[CallSites, Counters], diagnostics: Diagnostics
    ) -> CounterProfile:
        """If a frame has no debug info, the context is empty, and its ranges count for nothing."""
        profile = CounterProfile(context_sensitive=True)
        no_callers = self.calling_frames((), self._options)
        contexts = [(context_of(stack), counters) for stack, counters in stacks.items()]
        gaps = Gaps(self._source, contexts)
        for context, counters in contexts:
            sites = gaps.whole_part(context) if self._options.exact else context
            calls = [self._source.frames_at(site) for site in sites]
            frames = tuple(chain.from_iterable(calls))
            callers = self.calling_frames(frames, self._options) if all(calls) else None
            for leaf, counted in self._by_inline_context(counters).items():
                has_gap = sites and leaf and gaps.lies_between(sites[-1], leaf[0].function)
                known = no_callers if has_gap and self._options.exact else callers
                _add(profile, _enter(profile, known, leaf), counted)
        profile.false_calls = set() if self._options.exact else gaps.false_calls()
        _report_empty_context(profile, self._source.image, diagnostics)
        return profile

    def _by_inline_context(self, counters: Counters) -> dict[Context, Counters]:
        source = self._source
        by_leaf: defaultdict[Context, Counters] = defaultdict(Counters)
        for span, count in counters.ranges.items():
            for piece in source.split_at_inlining(span):
                by_leaf[source.inline_context_at(piece[0])].ranges[piece] += count
        for branch, count in counters.branches.items():
            by_leaf[source.inline_context_at(branch[0])].branches[branch] += count
        return by_leaf


def _enter(profile: CounterProfile, callers: CallingFrames | None, leaf: Context) -> Context:
    """The context of the inline context `leaf` under `callers`."""
    if callers is None or not leaf:
        return ()
    context = callers.context(leaf[:-1], leaf[-1].function)
    (profile.inlined if len(leaf) > 1 else profile.called).add(context)
    return context


def _add(profile: CounterProfile, context: CounterContext, counters: Counters) -> None:
    """The profile takes `counters` over."""
    into = profile.contexts.setdefault(context, counters)
    if into is not counters:
        for span, count in counters.ranges.items():
            into.ranges[span] += count
        for branch, count in counters.branches.items():
            into.branches[branch] += count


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
