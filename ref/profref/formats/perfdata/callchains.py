"""A call chain's markers, and the user stacks that the kernel writes after their samples.

With `--call-graph fp,defer`, a sample's chain ends in a marker and a cookie. The kernel walks the
user stack when the thread next leaves it, and writes that with the same cookie.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from profref.formats.perfdata import abi
from profref.model.trace import Sample

_HOST_MARKERS = frozenset(
    {abi.CONTEXT_HV, abi.CONTEXT_KERNEL, abi.CONTEXT_USER, abi.CONTEXT_USER_DEFERRED}
)


def frames_of(chain: Sequence[int]) -> tuple[int, ...]:
    """The addresses. As in perf, a guest's marker or an unknown one voids the whole chain."""
    if cookie_of(chain) is not None:
        chain = chain[:-1]
    frames = tuple([entry for entry in chain if entry < abi.CONTEXT_MAX])
    is_usual = len(frames) + 1 == len(chain) and chain[0] in _HOST_MARKERS
    if is_usual or _HOST_MARKERS.issuperset(e for e in chain if e >= abi.CONTEXT_MAX):
        return frames
    return ()


def cookie_of(chain: Sequence[int]) -> int | None:
    return chain[-1] if len(chain) > 1 and chain[-2] == abi.CONTEXT_USER_DEFERRED else None


class DeferredSample(NamedTuple):
    thread: int | None
    cookie: int
    sample: Sample


class UserStack(NamedTuple):
    thread: int | None
    cookie: int
    frames: tuple[int, ...]


class DeferredStacks:
    """Samples wait here, by thread, for that thread's next user stack."""

    def __init__(self) -> None:
        self.missing = 0
        """Samples whose stack never came. They keep their kernel frames."""
        self._waiting: defaultdict[int | None, list[DeferredSample]] = defaultdict(list)

    def hold(self, deferred: DeferredSample) -> None:
        self._waiting[deferred.thread].append(deferred)

    def join(self, stack: UserStack) -> Iterator[Sample]:
        for _, cookie, sample in self._waiting.pop(stack.thread, ()):
            if cookie == stack.cookie:
                yield sample._replace(stack=sample.stack + stack.frames)
            else:
                self.missing += 1
                yield sample

    def finish(self) -> list[Sample]:
        """A thread that is ending never returns to user mode."""
        rest = [deferred.sample for each in self._waiting.values() for deferred in each]
        self.missing += len(rest)
        return sorted(rest, key=lambda sample: sample.place)
