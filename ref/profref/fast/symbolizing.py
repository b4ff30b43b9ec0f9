"""The rules that turn counters into profiles, with memos. Many contexts share each range."""

from collections.abc import Iterable, Mapping, Sequence

from profref.fast.remember import remembered
from profref.image.code import Code
from profref.model.counters import Range
from profref.model.profile import Context
from profref.profgen import contexts, recursion, source
from profref.profgen.options import Options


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
