"""The rules that turn counters into profiles, with memos. Many contexts share each range."""

from collections.abc import Mapping, Sequence
from itertools import chain

from profref.fast.remember import remembered
from profref.image.code import Code
from profref.model.counters import Range
from profref.model.profile import Context, Frame, Location
from profref.profgen import contexts, recursion, source
from profref.profgen.discriminators import SourceLine
from profref.profgen.options import Options

WORTH_ARRAYS = 1 << 16
"""Ranges of fewer bytes are weighed by the rule in less time than it takes to import NumPy."""
_MOST, _TOP = 2**58, 2**64 - 1
"""The weights and the addresses that are safe in an array."""


class CallingFrames(recursion.CallingFrames):
    def __init__(self, frames: Context, options: Options) -> None:
        self.frames, self.options = frames, options
        self._distinct = set(frames)
        self._own = frames if len(self._distinct) == len(frames) else None

    def folded(self, inliners: Context) -> Context:
        if not self._distinct.isdisjoint(inliners):  # Only then can a repeat span both.
            return super().folded(inliners)
        if self._own is None:
            self._own = super().folded(())
        if len(inliners) > 1:
            inliners = recursion.fold_recursion(inliners, self.options.compress_recursion)
        return self._own + inliners


class Source(source.Source):
    frames_at = remembered(source.Source.frames_at)
    inline_context_at = remembered(source.Source.inline_context_at)
    lines_in = remembered(source.Source.lines_in)
    split_at_inlining = remembered(source.Source.split_at_inlining)

    def line_of(self, frame: Frame) -> SourceLine:
        return self._line_at(frame.location)

    @remembered
    def _line_at(self, location: Location) -> SourceLine:
        return super().line_of(Frame("", location))

    def weigh(
        self, ranges: Mapping[Range, int], zeros: Sequence[Range]
    ) -> Mapping[Context, tuple[int, int]]:
        ends = list(chain(*ranges, *zeros))
        size, top = sum(ends[1::2]) - sum(ends[::2]), max(ends, default=_TOP)
        fits = top < _TOP and sum(ranges.values()) * (top + 1 - min(ends)) < _MOST
        if size < WORTH_ARRAYS or not fits or type(self.image.code) is not Code:
            return super().weigh(ranges, zeros)

        from profref.fast.weighing import weigh

        return weigh(ranges, zeros, self.image)


class SourceContexts(contexts.SourceContexts):
    calling_frames = CallingFrames
