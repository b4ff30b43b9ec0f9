"""Placing a batch of samples: the rule is asked once for each process, or each telling address."""

from array import array
from bisect import bisect_left, bisect_right
from collections import Counter
from typing import Protocol, cast

import numpy as np
from numpy.typing import NDArray

from profref.addrspace import Placer
from profref.diagnostics import Drop
from profref.fast.array_memo import Array
from profref.fast.batch import Batch, Records, starts_of
from profref.formats.memo import Memo
from profref.model.excerpt import DRAWS, GOLDEN_STEP, Selection, Specimen
from profref.model.extents import Extent
from profref.model.trace import Mmap, Sample

_TOP = 2**64 - 1


class BatchCounter(Protocol):
    def accepts(self, records: Records, biases: set[int]) -> bool:
        """Whether counting these samples would change nothing but counts."""

    def add(self, records: Records, biases: Array) -> None:
        """Count samples, each with its bias modulo 2**64, as used or dropped."""

    def finish(self) -> None:
        """Hand the counts over to the plain counter."""


class _Union:
    """All the addresses of some extents."""

    def __init__(self) -> None:
        self._bounds = array("Q")

    def add(self, extent: Extent) -> None:
        start, end = (min(max(bound, 0), _TOP) for bound in extent[:2])
        first, stop = bisect_left(self._bounds, start), bisect_right(self._bounds, end)
        self._bounds[first:stop] = array("Q", [start][first % 2 :] + [end][stop % 2 :])

    def holds(self, addresses: Array) -> NDArray[np.bool_]:
        places = np.frombuffer(self._bounds, np.uint64).searchsorted(addresses, "right")
        return (places & 1).astype(np.bool_)


class BatchPlacer:
    def __init__(self, placer: Placer, counter: BatchCounter) -> None:
        self._placer = placer
        self._counter = counter
        self._by_pid = Memo(placer.locate_process)
        self._by_address = Memo(self._locate_address)
        self._records_seen = 0
        self._preferred = placer.code_at(0)
        self._is_contested = False
        """Something was mapped at the binary's preferred address."""
        self._ever_code = _Union()
        """Only an address that has held the binary's code can place a sample."""
        for extent in self._preferred:
            self._ever_code.add(extent)

    def take(self, batch: Batch) -> bool:
        self._catch_up()
        places = self._places(batch)
        counts = Counter(places)
        biases = {place for place in counts if not isinstance(place, Drop)}
        if len(counts) == 1:
            is_placed = np.full(len(places), bool(biases))
        else:
            is_placed = np.fromiter(map(biases.__contains__, places), np.bool_, len(places))
        if len(biases) > 1:
            moves = np.array([p & _TOP for p in places if not isinstance(p, Drop)], np.uint64)
        else:
            moves = np.full(np.count_nonzero(is_placed), sum(biases) & _TOP, np.uint64)
        if biases:
            records = batch.records.of_samples(is_placed)
            if not (self._places_silently() and self._counter.accepts(records, biases)):
                return False
            self._counter.add(records, moves)

        account, excerpt = self._placer.diagnostics.account, self._placer.excerpt
        account.read += len(places)
        account.dropped.update({drop: n for drop, n in counts.items() if isinstance(drop, Drop)})
        self._select(excerpt.placed, batch, is_placed, places)
        self._select(excerpt.unplaced, batch, ~is_placed, places)
        return True

    def finish(self) -> None:
        self._counter.finish()
        for kept in self._placer.excerpt.placed.kept, self._placer.excerpt.unplaced.kept:
            for number, specimen in kept.items():
                if callable(specimen.sample):
                    kept[number] = specimen._replace(sample=specimen.sample())

    def _catch_up(self) -> None:
        """With the events that the placer has taken in since the last batch."""
        records = self._placer.excerpt.records
        for event in records[self._records_seen :]:
            self._by_pid.clear()
            self._by_address.clear()
            if isinstance(event, Mmap):
                mapped = Extent(event.start, event.start + event.size)
                self._is_contested |= any(map(mapped.overlaps, self._preferred))
            if (pid := getattr(event, "pid", None)) is not None:
                for extent in self._placer.processes[pid].code:
                    self._ever_code.add(extent)
        self._records_seen = len(records)

    def _places_silently(self) -> bool:
        """Until the binary is mapped, a sample in it may be held back, or cause a warning."""
        placer = self._placer
        if placer.mapped or placer.bias is not None:
            return True
        return placer.diagnostics.first("no-mmap") is not None and not self._is_contested

    def _places(self, batch: Batch) -> list[int | Drop]:
        by_pid = {pid: self._by_pid[pid] for pid in set(batch.pids)}
        decided = {pid: place for pid, place in by_pid.items() if place is not None}
        if len(decided) == len(by_pid):
            return list(map(decided.__getitem__, batch.pids))
        keys = zip(batch.pids, self._telling_addresses(batch).tolist(), strict=True)
        places = list(map(self._by_address.__getitem__, keys))
        if None in places:
            locate = self._placer.locate
            return [locate(batch.sample_at(n)()) if p is None else p for n, p in enumerate(places)]
        return cast("list[int | Drop]", places)

    def _telling_addresses(self, batch: Batch) -> Array:
        """Of each sample, the newest address that may be in the binary, or else `_TOP`."""
        is_told = self._ever_code.holds(batch.ips)
        if is_told.all():
            return batch.ips
        records = batch.records.of_samples(~is_told)
        addresses = np.column_stack([records.targets, records.sources]).ravel()
        inside = np.append(np.flatnonzero(self._ever_code.holds(addresses)), len(addresses))
        starts = 2 * starts_of(records.sizes)
        firsts = inside[inside.searchsorted(starts)]
        found = batch.ips.copy()
        found[~is_told] = np.where(
            firsts < starts + 2 * records.sizes,
            addresses.take(firsts, mode="clip"),
            np.uint64(_TOP),
        )
        return found

    def _locate_address(self, key: tuple[int | None, int]) -> int | Drop | None:
        """None if the binary has gone from there, so that an older address may tell."""
        pid, address = key
        place = self._placer.locate(Sample(ip=address, pid=pid))
        return None if place is Drop.OUTSIDE_BINARY and address != _TOP else place

    def _select(
        self, selection: Selection, batch: Batch, among: NDArray[np.bool_], places: list[int | Drop]
    ) -> None:
        """As `Excerpt.add` does for each sample."""
        offered = np.flatnonzero(among)
        numbers = np.arange(selection.seen, selection.seen + len(offered), dtype=np.uint64)
        selection.seen += len(offered)
        is_drawn = numbers * np.uint64(GOLDEN_STEP) % np.uint64(DRAWS) < selection.limit
        for number, at in zip(numbers[is_drawn].tolist(), offered[is_drawn].tolist(), strict=True):
            place = places[at]
            bias = None if isinstance(place, Drop) else place
            # Most are let go again as the selection thins, so `finish` unpacks what is left.
            later = cast("Sample", batch.sample_at(at))
            selection.keep(number, Specimen(later, bias, self._records_seen))
