"""What the debug info says of an address or a range, in the terms of a line profile."""

from collections.abc import Mapping, Sequence
from itertools import pairwise

from profref.image.binary import Image
from profref.model.counters import Range
from profref.model.profile import Context, Frame
from profref.profgen import discriminators
from profref.profgen.discriminators import SourceLine
from profref.profgen.ranges import flatten


class Source:
    def __init__(self, image: Image) -> None:
        self.image = image

    def line_of(self, frame: Frame) -> SourceLine:
        return discriminators.decode(
            frame.location, self.image.flow_sensitive, self.image.probe_marks
        )

    def frames_at(self, address: int) -> Context:
        """The inline stack, outermost first, with decoded discriminators."""
        frames = self.image.frames_at(address)
        return tuple(Frame(frame.function, self.line_of(frame).location) for frame in frames)

    def inline_context_at(self, address: int) -> Context:
        frames = self.frames_at(address)
        return (*frames[:-1], Frame(frames[-1].function)) if frames else ()

    def lines_in(self, span: Range) -> tuple[set[SourceLine], int]:
        """The lines of a range, and how many of its instructions have one."""
        stacks = [self.image.frames_at(i.address) for i in self.image.code.between(*span)]
        lines = [self.line_of(frames[-1]) for frames in stacks if frames]
        return set(lines), len(lines)

    def weigh(
        self, ranges: Mapping[Range, int], zeros: Sequence[Range]
    ) -> Mapping[Context, tuple[int, int]]:
        """By inline stack, the bytes that ran and the highest count."""
        weights: dict[Context, tuple[int, int]] = {}
        for span, count in flatten(ranges, zeros):
            for instruction in self.image.code.between(*span):
                frames = self.image.frames_at(instruction.address)
                bytes_run, most = weights.get(frames, (0, 0))
                weights[frames] = bytes_run + count * instruction.size, max(most, count)
        return weights

    def split_at_inlining(self, span: Range) -> list[Range]:
        """Cut a range wherever the chain of inlined calls changes, or there is no debug info."""
        first, last = span
        pieces = []
        for before, after in pairwise(i.address for i in self.image.code.between(first, last)):
            ours, theirs = self.image.frames_at(before), self.image.frames_at(after)
            if not ours or not theirs or ours[:-1] != theirs[:-1]:
                pieces.append((first, before))
                first = after
        return [*pieces, (first, last)]
