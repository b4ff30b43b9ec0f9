"""Reading long flat traces of `perf script` text by the block, on every core.

The plain reader gets each line that is not plain, and keeps all the state.
"""

import os
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from functools import partial
from itertools import pairwise

import numpy as np

from profref.fast.batch import SHORTEST_BATCH, Batch, Take, offer, records_of
from profref.fast.parallel import forked_map
from profref.fast.text_blocks import Block, BlockParser
from profref.formats.memo import Memo
from profref.formats.perfscript import syntax
from profref.formats.perfscript.columns import Columns
from profref.formats.perfscript.reader import Reader, is_comment
from profref.formats.perfscript.tasks import MARK
from profref.model.trace import Event, Sample

BLOCK_SIZE = 1 << 20
"""Large enough that the calls into NumPy cost little, small enough for the processor's cache."""
WORTH_FORKING = 1 << 24

_SOME_IP = 0xABCD_EF01
_LONGEST_LINE = 1 << 14


class BlockReader:
    def __init__(self, reader: Reader, take: Take) -> None:
        self._reader = reader
        self._take = take
        self._parser = BlockParser()
        self._columns = Memo(self._columns_of)

    def read(self, lines: list[str]) -> Iterator[Event]:
        """What `Reader.read` gives, less the samples that were taken."""
        text = "\n".join([*lines, ""]).encode(errors="surrogateescape")
        block = self._parser.parse(text) if self._reader.source.ends_in_newline else None
        if block:
            yield from self._events(block, lambda start, end: text[start:end])
        else:
            yield from self._reader.read(lines)

    def read_from_file(self) -> Iterator[Event]:
        """Go on in the file itself, if there is one, for as long as its blocks have plain lines."""
        source = self._reader.source
        if not (place := source.line_start()):
            return
        descriptor, start = place
        end = os.fstat(descriptor).st_size
        size, lines_before = 0, self._reader.lines_read
        with closing(self._blocks(descriptor, start, end)) as blocks:
            for block in blocks:
                if block is None:
                    break
                yield from self._events(block, partial(_read, descriptor, start + size))
                size += int(block.line_ends[-1])
        source.skip(size, self._reader.lines_read - lines_before)

    def _blocks(self, descriptor: int, start: int, end: int) -> Generator[Block | None, None, None]:
        """The first is parsed here: it shows whether forking is worth it."""
        parse = partial(self._parse_lines_from, descriptor)
        first, *rest = range(start, end + 1, BLOCK_SIZE)
        yield parse(first)
        if end - start >= WORTH_FORKING:
            yield from forked_map(parse, rest)
        else:
            yield from map(parse, rest)

    def _parse_lines_from(self, descriptor: int, start: int) -> Block | None:
        """The lines that start in a stretch of the file. The last may reach into the next."""
        text = os.pread(descriptor, BLOCK_SIZE + _LONGEST_LINE, start - 1)
        first, last = text.find(b"\n", 0, BLOCK_SIZE), text.find(b"\n", BLOCK_SIZE)
        if len(text) <= BLOCK_SIZE:
            last = text.rfind(b"\n")
        if not 0 <= first < last:
            return None
        changed = (b"\r",) if text.isascii() else (b"\r", "\ufeff".encode())
        if any(text.find(each, first, last) >= 0 for each in changed):
            return None  # `Source` changes these, and notes it.
        return self._parser.parse(memoryview(text)[first + 1 : last + 1])

    def _events(self, block: Block, read: Callable[[int, int], bytes]) -> Iterator[Event]:
        offsets = [0, *block.line_ends.tolist()]

        def singly(base: int, first: int, stop: int) -> list[Event]:
            if first == stop:
                return []
            text = read(offsets[base + first], offsets[base + stop] - 1)
            if MARK.encode() in text:
                self._columns.clear()  # A record can tell what a number in a prefix is.
            return self._reader.read(text.decode(errors="surrogateescape").split("\n"))

        done = 0
        breaks = (np.flatnonzero(np.diff(block.plain) > 1) + 1).tolist()
        for first, stop in pairwise([0, *breaks, len(block.plain)]):
            if stop - first < SHORTEST_BATCH:
                continue
            line = int(block.plain[first])
            yield from singly(0, done, line)
            if not self._reader.samples.is_between_samples:
                yield from singly(line, 0, 1)
                first, line = first + 1, line + 1
            yield from self._stretch(block, first, stop, partial(singly, line))
            done = line + stop - first
        yield from singly(0, done, len(block.line_ends))

    def _stretch(
        self, block: Block, first: int, stop: int, singly: Callable[[int, int], list[Event]]
    ) -> Iterator[Event]:
        """Of adjacent plain lines."""
        reader = self._reader
        prefixes = block.prefixes[first:stop]
        columns = {prefix: self._columns[prefix] for prefix in dict.fromkeys(prefixes)}
        known = {prefix: found for prefix, found in columns.items() if found}
        if len(known) < len(columns) or not prefixes:
            yield from singly(0, stop - first)
            return
        pids = {prefix: found.pid for prefix, found in known.items()}
        ips, records = block.ips[first:stop], block.records.part(first, stop)
        before = reader.lines_read
        bounds = [0, *records.sizes.cumsum().tolist()]
        _, sources, targets, flags = records

        def sample_at(at: int) -> Callable[[], Sample]:
            own = slice(bounds[at], bounds[at + 1])
            ends = sources[own].tobytes(), targets[own].tobytes(), flags[own].tobytes()
            return partial(_sample, known[prefixes[at]], int(ips[at]), before + at + 1, *ends)

        batch = Batch(list(map(pids.__getitem__, prefixes)), ips, records, sample_at)
        yield from offer(batch, self._take, singly)
        reader.lines_read = reader.samples.last_located = before + len(prefixes)
        reader.branches.had_flags = True

    def _columns_of(self, prefix: bytes) -> Columns | None:
        """None unless a line that starts so is a sample whatever its ip, and has only branches."""
        text = prefix.decode(errors="surrogateescape") + f"{_SOME_IP:16x} "
        if is_comment(text) or MARK in text or syntax.FIRST_BRANCH.search(text):
            return None
        try:
            columns = self._reader.new_columns(text, ())
        except syntax.DamagedLine:
            return None
        return columns if columns.ip == _SOME_IP and columns.data_address is None else None


def _read(descriptor: int, base: int, start: int, end: int) -> bytes:
    return os.pread(descriptor, end - start, base + start)


def _sample(
    columns: Columns, ip: int, line: int, sources: bytes, targets: bytes, flags: bytes
) -> Sample:
    branches = records_of(memoryview(sources).cast("Q"), memoryview(targets).cast("Q"), flags)
    return Sample(branches, (), ip, columns.pid, event=columns.event, place=line)
