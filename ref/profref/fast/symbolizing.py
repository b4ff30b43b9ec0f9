"""The rules that turn counters into profiles, with memos. Many contexts share each range."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property

from profref.fast.remember import remembered
from profref.image.code import Code
from profref.model.counters import CallSites, Range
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

    def weigh(self, counts: Iterable[tuple[Range, int]]) -> Mapping[Context, Sequence[int]]:
        """Ranges that touch are listed and symbolized as one."""
        if type(self.image.code) is not Code:
            return super().weigh(counts)
        weights: dict[Context, list[int]] = {}
        for first, lasts, numbers in _touching(counts):
            instructions = self.image.code.between(first, lasts[-1])
            piece, run, weight = 0, None, [0, 0]
            stacks = self.image.frames_of(instructions)
            for (address, size, _, _), frames in zip(instructions, stacks, strict=True):
                while address > lasts[piece]:
                    piece += 1
                if frames is not run:
                    run, weight = frames, weights.setdefault(frames, [0, 0])
                if count := numbers[piece]:
                    weight[0] += count * size
                    if count > weight[1]:
                        weight[1] = count
        return weights


def _touching(counts: Iterable[tuple[Range, int]]) -> list[tuple[int, list[int], list[int]]]:
    """Of each row of ranges with no gap: its first address, and the last and the count of each."""
    rows: list[tuple[int, list[int], list[int]]] = []
    following, lasts, numbers = None, list[int](), list[int]()
    for (first, last), count in counts:
        if first != following:
            rows.append((first, lasts := [], numbers := []))
        lasts.append(last)
        numbers.append(count)
        following = last + 1
    return rows


class SourceContexts(contexts.SourceContexts):
    calling_frames = CallingFrames


class TailCalls(tail_calls.TailCalls):
    between = remembered(tail_calls.TailCalls.between)

    def restore(self, sites: CallSites, address: int) -> CallSites:
        has_gap = self._jumps and any(map(self.between, sites, (*sites[1:], address)))
        return super().restore(sites, address) if has_gap else sites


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
