"""Keeping calling contexts short: folding recursion, and limiting depth."""

import re
from collections.abc import Hashable
from operator import eq
from typing import TypeVar

from profref.diagnostics import UnsupportedError
from profref.model.profile import Context, leaf_frame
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
            text = re.sub(rf"(?s)(.{{{length}}})(?=\1)", "", text)
        length += 1
    return tuple([distinct[ord(letter)] for letter in text])


def innermost(calls: tuple[T, ...], depth: int) -> tuple[T, ...]:
    return calls if depth < 0 else calls[max(len(calls) - depth, 0) :]


class CallingFrames:
    """The frames that lead to a function. Folding and the depth limit apply to them only."""

    def __init__(self, frames: Context, options: Options) -> None:
        self.frames = frames
        self.options = options

    def context(self, inliners: Context, function: str) -> Context:
        """Of `function`, which they reach through the inlined calls `inliners`."""
        callers = innermost(self.folded(inliners), self.options.max_context_depth)
        return (*callers, leaf_frame(function))

    def folded(self, inliners: Context) -> Context:
        return fold_recursion(self.frames + inliners, self.options.compress_recursion)
