"""Cut the data into records, and unpack the compressed ones."""

from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

from profref import limits
from profref.diagnostics import InputError
from profref.formats.cursor import Cursor
from profref.formats.perfdata import abi
from profref.formats.perfdata.abi import Record
from profref.formats.perfdata.header import REMEDY, joined
from profref.formats.source import ZSTD_STEP

_new = tuple.__new__  # Twice as fast as calling a named tuple's class.
_HEADER_SIZE = abi.RECORD_HEADER.size
_COMPRESSED = frozenset({Record.COMPRESSED, Record.COMPRESSED2})
_PAYLOAD_SIZE_WIDTH: dict[int, int] = {Record.AUXTRACE: 8, Record.HEADER_TRACING_DATA: 4}
"""These start with the size of a payload that follows them, outside their own size."""


class RawRecord(NamedTuple):
    kind: int
    misc: int
    body: bytes
    place: int
    """Its offset in the file, or that of the compressed record it ended in."""
    payload: bytes = b""


def raw_records(stream: BinaryIO, path: Path, start: int, end: int | None) -> Iterator[RawRecord]:
    """The stream is at offset `start`. A pipe has no `end`."""
    unpacker = None
    place = start
    while place != end:
        head = stream.read(_HEADER_SIZE)
        if not head and end is None:
            break
        if len(head) < _HEADER_SIZE:
            raise _cut(path, place)
        if head == abi.MAGIC:
            raise joined(path, place)
        kind, misc, size = abi.RECORD_HEADER.unpack(head)
        if size < _HEADER_SIZE or not kind:
            raise _no_record(path, place, kind, size)
        body, payload = stream.read(size - _HEADER_SIZE), b""
        if kind in _PAYLOAD_SIZE_WIDTH:
            payload_size = int.from_bytes(body[: _PAYLOAD_SIZE_WIDTH[kind]], "little")
            if payload_size > limits.MAX_DECOMPRESSED_SIZE:
                raise _too_large(path, place)
            payload = stream.read(payload_size)
            size += payload_size
        if _HEADER_SIZE + len(body) + len(payload) < size or (end and place + size > end):
            raise _cut(path, place)
        record = _new(RawRecord, (kind, misc, body, place, payload))
        if kind in _COMPRESSED:
            unpacker = unpacker or _Unpacker(path)
            yield from unpacker.unpack(record)
        else:
            yield record
        place += size
    if unpacker and unpacker.unfinished:
        raise _cut(path, place)


class _Unpacker:
    """All compressed records form one zstd stream. An inner record may span two of them."""

    def __init__(self, path: Path) -> None:
        import zstandard

        self._path = path
        self._stream = zstandard.ZstdDecompressor().decompressobj(read_across_frames=True)
        self._stream_error = zstandard.ZstdError
        self.unfinished = b""

    def unpack(self, outer: RawRecord) -> Iterator[RawRecord]:
        packed = outer.body
        if outer.kind == Record.COMPRESSED2:
            cursor = Cursor(packed, self._path, "a compressed record", outer.place + _HEADER_SIZE)
            packed = cursor.take(cursor.u64())
        total = 0
        for start in range(0, len(packed), ZSTD_STEP):
            try:
                piece = self._stream.decompress(packed[start : start + ZSTD_STEP])
            except self._stream_error as error:
                cause = f"a compressed record is damaged: {error}"
                raise InputError(self._path, cause, remedy=REMEDY, offset=outer.place) from None
            total += len(piece)
            if total > limits.MAX_DECOMPRESSED_SIZE:
                raise _too_large(self._path, outer.place)
            yield from self._split(self.unfinished + piece, outer.place)

    def _split(self, data: bytes, place: int) -> Iterator[RawRecord]:
        at = 0
        while at + _HEADER_SIZE <= len(data):
            kind, misc, size = abi.RECORD_HEADER.unpack_from(data, at)
            if size < _HEADER_SIZE or not kind or kind in _COMPRESSED:
                raise _no_record(self._path, place, kind, size)
            if at + size > len(data):
                break
            yield RawRecord(kind, misc, data[at + _HEADER_SIZE : at + size], place)
            at += size
        self.unfinished = data[at:]


def _cut(path: Path, place: int) -> InputError:
    return InputError(path, "the data ends inside a record", remedy=REMEDY, offset=place)


def _no_record(path: Path, place: int, kind: int, size: int) -> InputError:
    cause = f"expected a record, found type {kind} and size {size}"
    return InputError(path, cause, remedy=REMEDY, offset=place)


def _too_large(path: Path, place: int) -> InputError:
    cause = f"a record holds more than the limit of {limits.MAX_DECOMPRESSED_SIZE} bytes"
    return InputError(path, cause, remedy="record with a smaller `--mmap-pages`", offset=place)
