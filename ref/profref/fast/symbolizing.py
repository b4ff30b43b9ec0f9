"""The rules that turn counters into profiles, with memos. Many contexts share each range."""

from functools import cached_property

from profref.fast.remember import remembered
from profref.model.profile import Context
from profref.profgen import contexts, probes, recursion, source, tail_calls


class CallingFrames(recursion.CallingFrames):
    def folded(self, inliners: Context) -> Context:
        if not inliners:
            return self._own
        if self._distinct.isdisjoint(inliners):  # Then no repeat spans both.
            return self._own + recursion.fold_recursion(inliners, self.options.compress_recursion)
        return super().folded(inliners)

    @cached_property
    def _distinct(self) -> frozenset[object]:
        return frozenset(self.frames)

    @cached_property
    def _own(self) -> Context:
        return super().folded(())


class Source(source.Source):
    line_of = remembered(source.Source.line_of)
    frames_at = remembered(source.Source.frames_at)
    inline_context_at = remembered(source.Source.inline_context_at)
    lines_in = remembered(source.Source.lines_in)
    split_at_inlining = remembered(source.Source.split_at_inlining)


class SourceContexts(contexts.SourceContexts):
    calling_frames = CallingFrames


class TailCalls(tail_calls.TailCalls):
    between = remembered(tail_calls.TailCalls.between)


class ContextProfiler(probes.ContextProfiler):
    calling_frames = CallingFrames
    tail_calls = TailCalls

    location = remembered(probes.ContextProfiler.location)
    call_at = remembered(probes.ContextProfiler.call_at)
    callee_at = remembered(probes.ContextProfiler.callee_at)
    blocks_in = remembered(probes.ContextProfiler.blocks_in)
    zeros_of = remembered(probes.ContextProfiler.zeros_of)
    inliners_of = remembered(probes.ContextProfiler.inliners_of)
    frames_of_call = remembered(probes.ContextProfiler.frames_of_call)
