"""Keeping calling contexts short: folding recursion, and limiting depth."""

import re
from collections.abc import Callable, Hashable
from functools import cache, cached_property
from operator import eq
from typing import TypeVar

from profref.diagnostics import UnsupportedError
from profref.model.profile import Context, Frame
from profref.profgen.options import UNLIMITED, Options

T = TypeVar("T", bound=Hashable)

LONGEST_CONTEXT = 4096
"""Frames in a context that still recurses once cycles of up to `_SHORT_CYCLE` are folded."""
_SHORT_CYCLE = 64


def fold_recursion(calls: tuple[T, ...], longest_cycle: int = UNLIMITED) -> tuple[T, ...]:
    """Keep one of each run of adjacent repeats: `a b b c b c d` becomes `a b c d`.

    There is one pass for each cycle length, shortest first, from the outermost call inwards.
    A repeat that only appears once a longer one is folded therefore stays.
    """
    if len(calls) < 2 or len(distinct := list(set(calls))) == len(calls):
        return calls
    # With a letter for each call, a repeat is a back-reference.
    letters = {call: chr(number) for number, call in enumerate(distinct)}
    text = "".join(map(letters.__getitem__, calls))
    length = 1
    while 2 * length <= len(text) and (longest_cycle == UNLIMITED or length <= longest_cycle):
        if len(text) > LONGEST_CONTEXT and length > _SHORT_CYCLE:
            raise UnsupportedError(
                f"a calling context has {len(text)} frames; the limit is {LONGEST_CONTEXT}",
                remedy=f"pass --compress-recursion={_SHORT_CYCLE}, or record shorter stacks",
            )
        # A repeat covers two adjacent multiples of its length, and those then match.
        multiples = text[::length]
        if any(map(eq, multiples, multiples[1:])):
            text = _without_repeats(length)("", text)
        length += 1
    return tuple([distinct[ord(letter)] for letter in text])


@cache
def _without_repeats(length: int) -> Callable[[str, str], str]:
    return re.compile(rf"(.{{{length}}})(?=\1)", re.DOTALL).sub


def innermost(calls: tuple[T, ...], depth: int) -> tuple[T, ...]:
    return calls if depth < 0 else calls[max(len(calls) - depth, 0) :]


class CallingFrames:
    """The frames that lead to a function. Folding and the depth limit apply to them only."""

    def __init__(self, frames: Context, options: Options) -> None:
        self._frames = frames
        self._options = options
        self._distinct = set(frames)

    def context(self, inliners: Context, function: str) -> Context:
        """Of `function`, which they reach through the inlined calls `inliners`."""
        if self._distinct.isdisjoint(inliners):  # Then no repeat spans both.
            folded = self._folded + self._fold(inliners)
        else:
            folded = self._fold(self._frames + inliners)
        return (*innermost(folded, self._options.max_context_depth), Frame(function))

    @cached_property
    def _folded(self) -> Context:
        return self._fold(self._frames)

    def _fold(self, frames: Context) -> Context:
        return fold_recursion(frames, self._options.compress_recursion)
