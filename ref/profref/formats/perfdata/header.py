"""What a recording says about itself: its events and build ids.

A file has this in sections around the data. A pipe has the same content in records.
"""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

from profref import limits
from profref.diagnostics import InputError, UnsupportedError
from profref.formats.cursor import Cursor
from profref.formats.damage import Damage
from profref.formats.detect import TRACES, kind_of
from profref.formats.perfdata import abi
from profref.formats.perfdata.abi import Feature
from profref.formats.perfdata.events import EventType, parse_event_type
from profref.model.trace import module_name

REMEDY = "copy or record it again, or pass --salvage to keep its sound records"
_SMALLEST_ATTRIBUTE = 64
_STRAY_PADDING = bytes(abi.RECORD_HEADER.size + abi.BUILD_ID.size)
"""perf 6.12 writes this after each entry of the table of build ids, outside the entry's size."""
_LONGEST_PADDING = 1 << 16


def joined(path: Path, offset: int) -> InputError:
    """perf reads the first of two files that `cat` has joined, and says nothing of the rest."""
    return InputError(
        path,
        "a second recording starts here: perf.data files cannot be joined",
        remedy="give each recording as a file of its own",
        offset=offset,
    )


@dataclass
class Header:
    path: Path
    events: list[EventType] = field(default_factory=list)
    by_id: dict[int, EventType] = field(default_factory=dict)
    build_ids: dict[str, bytes | None] = field(default_factory=dict)
    """By file name. None if two files had the name."""

    def add_event(self, attribute: bytes, ids: bytes) -> None:
        event = parse_event_type(attribute, self.path)
        self.events.append(event)
        for start in range(0, len(ids), 8):
            self.by_id[int.from_bytes(ids[start : start + 8], "little")] = event

    def add_build_id(self, misc: int, body: Cursor) -> None:
        _pid, build_id, size = abi.BUILD_ID.unpack(body.take(abi.BUILD_ID.size))
        if not misc & abi.MISC_BUILD_ID_SIZE:
            # Before 5.11, perf pads short ids with zeros. Linkers make them in whole words.
            size = -(-len(build_id.rstrip(b"\0")) // 4) * 4
        name, build_id = body.cstring(), build_id[:size] or None
        mode = misc & abi.MISC_CPUMODE_MASK
        if mode in abi.GUEST_MODES:
            return
        if mode == abi.MISC_KERNEL and name.startswith("/") and module_name(name) is None:
            name = abi.KERNEL_IMAGE  # perf found a vmlinux, and gives its path.
        if self.build_ids.setdefault(name, build_id) != build_id:
            self.build_ids[name] = None

    def build_id_of(self, name: str) -> bytes | None:
        # The kernel's mapping has a symbol after its name.
        return self.build_ids.get(abi.KERNEL_IMAGE if name.startswith(abi.KERNEL_IMAGE) else name)

    def add_feature(self, feature: int, content: Cursor) -> None:
        if feature == Feature.BUILD_ID:
            while not content.at_end:
                _, misc, size = abi.RECORD_HEADER.unpack(content.take(abi.RECORD_HEADER.size))
                start = content.base + content.position
                body = content.take(size - abi.RECORD_HEADER.size)
                self.add_build_id(misc, Cursor(body, self.path, content.what, start))
                if content.data.startswith(_STRAY_PADDING, content.position):
                    content.take(len(_STRAY_PADDING))
        elif feature == Feature.EVENT_DESC:
            count, attribute_size = content.u32(), content.u32()
            for event in self.events[:count]:
                content.take(attribute_size)
                ids = content.u32()
                name = content.take(content.u32()).partition(b"\0")[0]
                event.name = name.decode(errors="surrogateescape")
                content.take(8 * ids)
        elif feature == Feature.DIR_FORMAT:
            raise UnsupportedError(
                f"{self.path}: this is one part of a directory recording (`perf record --threads`)",
                remedy="print it with `perf script -F ip,brstack --show-mmap-events`",
            )
        elif feature == Feature.COMPRESSED:
            _version, method = content.u32(), content.u32()
            if method > abi.COMPRESSION_ZSTD:
                raise UnsupportedError(
                    f"{self.path}: perf.data compression method {method} is unknown",
                    remedy="record without compression, or with zstd",
                )


def read_file_header(file: BinaryIO, path: Path, damage: Damage) -> tuple[Header, int, int]:
    """The header of a seekable file, and where its data starts and ends."""
    sections = _Sections(file, path)
    fields = abi.FILE_HEADER.unpack(sections.read(0, abi.FILE_HEADER.size, "the header").data)
    _, size, entry_size, entries_start, entries_size, start, data_size, features = fields
    if size != abi.FILE_HEADER.size:
        raise sections.error(8, f"the header's size is {size}, not {abi.FILE_HEADER.size}")
    smallest = _SMALLEST_ATTRIBUTE + abi.SECTION.size
    if entry_size < smallest or entries_size % entry_size or not entries_size:
        raise sections.error(16, f"{entries_size} bytes are no table of {entry_size}-byte events")

    header = Header(path)
    entries = sections.read(entries_start, entries_size, "the table of events")
    while not entries.at_end:
        attribute = entries.take(entry_size - abi.SECTION.size)
        header.add_event(attribute, sections.read(entries.u64(), entries.u64(), "an id list").data)

    end = start + data_size
    try:
        if not data_size:
            raise sections.error(48, "the data size is 0: `perf record` was killed or still runs")
        sections.require(start, data_size, "the data")
    except InputError as error:
        damage.found(error, samples=0)
        return header, min(start, sections.size), sections.size
    try:
        _read_features(header, sections, int.from_bytes(features, "little"), end)
        sections.require_nothing_more()
    except InputError as error:
        damage.found(error, samples=0)
    return header, start, end


def _read_features(header: Header, sections: "_Sections", bits: int, table_start: int) -> None:
    """After the data comes one section descriptor for each bit that is set, known or not."""
    present = [feature for feature in range(bits.bit_length()) if bits >> feature & 1]
    table = sections.read(table_start, abi.SECTION.size * len(present), "the table of features")
    for feature in present:
        start, size, what = table.u64(), table.u64(), f"header feature {feature}"
        sections.require(start, size, what)
        if feature in list(Feature):
            header.add_feature(feature, sections.read(start, size, what))


class _Sections:
    def __init__(self, file: BinaryIO, path: Path) -> None:
        self._file = file
        self._path = path
        self.size = file.seek(0, os.SEEK_END)
        self._budget = limits.MAX_HEADER_SIZE
        self._end = 0  # Of the last section that the header has named so far.

    def error(self, offset: int, cause: str) -> InputError:
        return InputError(self._path, cause, remedy=REMEDY, offset=offset)

    def require(self, start: int, size: int, what: str) -> None:
        if size and start + size > self.size:
            raise self.error(self.size, f"the file is cut: {what} runs to byte {start + size}")
        if size:
            self._end = max(self._end, start + size)

    def require_nothing_more(self) -> None:
        self._file.seek(self._end)
        rest = self._file.read(_LONGEST_PADDING)
        if abi.MAGIC in rest:
            raise joined(self._path, self._end + rest.index(abi.MAGIC))
        if kind_of(rest) in TRACES:
            raise joined(self._path, self._end)

    def read(self, start: int, size: int, what: str) -> Cursor:
        self.require(start, size, what)
        self._budget -= size
        if self._budget < 0:
            raise self.error(start, f"{what} takes the header past {limits.MAX_HEADER_SIZE} bytes")
        self._file.seek(min(start, self.size))
        return Cursor(self._file.read(size), self._path, what, start)
