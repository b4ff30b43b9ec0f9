"""Put events in time order without holding them all.

Each CPU has its own buffer. perf empties them in turn, and ends each pass with FINISHED_ROUND.
An event of the next round may be older than one of this round, since its buffer was emptied
earlier; but it is newer than everything in the round before this one.

    round 1: 1 2 | 4       nothing is safe yet
    round 2: 3 6 | 5 7     all up to 4, the newest of round 1, is safe
    round 3: 8   | 9       all up to 7 is safe
"""

from bisect import bisect_right
from operator import itemgetter
from typing import Generic, TypeVar

from profref import limits

Event = TypeVar("Event")

_time = itemgetter(0)


class TimeOrder(Generic[Event]):
    def __init__(self) -> None:
        self.ready: list[Event] = []
        """Events whose turn has come. The caller takes them out."""
        self._waiting: list[tuple[int, Event]] = []
        self._safe_after_round = 0

    def add(self, time: int, event: Event) -> None:
        """An event with no time describes the state at the start, and does not wait."""
        if not time:
            self.ready.append(event)
            return
        self._waiting.append((time, event))
        if len(self._waiting) >= limits.MAX_UNORDERED_EVENTS:
            self._waiting.sort(key=_time)
            self._release(len(self._waiting) // 2)

    def finish_round(self) -> None:
        self._waiting.sort(key=_time)
        safe = bisect_right(self._waiting, self._safe_after_round, key=_time)
        if self._waiting:
            self._safe_after_round = self._waiting[-1][0]
        self._release(safe)

    def finish(self) -> None:
        self._waiting.sort(key=_time)
        self._release(len(self._waiting))

    def _release(self, count: int) -> None:
        self.ready += [event for _, event in self._waiting[:count]]
        del self._waiting[:count]
