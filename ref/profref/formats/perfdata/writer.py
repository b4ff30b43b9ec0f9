"""Write a perf.data file that perf, llvm-profgen and perf2bolt read.

Records have no time, so every reader keeps them in file order. But perf2bolt ignores a fork that
has no time, so in a recording with one, each record is a microsecond after the one before.
"""

import itertools
import shutil
import struct
import tempfile
from collections.abc import Iterable
from contextlib import ExitStack
from typing import IO, BinaryIO, NamedTuple

from profref import limits
from profref.diagnostics import UnsupportedError
from profref.formats.memo import Memo
from profref.formats.perfdata import abi
from profref.formats.perfdata.abi import BranchType, Feature, Field, Record
from profref.model.layout import KERNEL_SPACE
from profref.model.trace import BranchRecord, Comm, Event, Exit, Fork, Lost, Mmap, Sample

_ATTRIBUTE_SIZE = 128
_LARGEST_RECORD = 0xFFFF
_SAMPLE_START = struct.Struct("<QQII")
_ROUND = 4096
"""Records that a reader has to hold, to sort them by time."""
_REMEDY = "convert to perfscript, which has no such limit"


class _Shape(NamedTuple):
    """Samples of one shape are one event of the file."""

    name: str
    has_stack: bool
    has_data_address: bool


def write_perfdata(events: Iterable[Event], out: BinaryIO) -> None:
    """A weight becomes copies. A sample with no pid gets that of the newest mapping it is in."""
    encoder = _Encoder()
    # The header depends on all the data, and `out` may be a pipe.
    with ExitStack() as files:
        data: IO[bytes] = files.enter_context(tempfile.TemporaryFile())
        for event in events:
            record = encoder.encode(event)
            for _ in range(_copies(event)):
                data.write(record)
        if encoder.has_fork:
            data = _with_times(data, files.enter_context(tempfile.TemporaryFile()))
        before, after = _surroundings(encoder, data.tell())
        out.write(before)
        data.seek(0)
        shutil.copyfileobj(data, out)
        out.write(after)


def _with_times(data: IO[bytes], out: IO[bytes]) -> IO[bytes]:
    """A sample's time follows its thread. Any other record ends in a thread, a time and an id."""
    data.seek(0)
    for number in itertools.count(1):
        if not (header := data.read(abi.RECORD_HEADER.size)):
            break
        kind, misc, size = abi.RECORD_HEADER.unpack(header)
        body, time = data.read(size - len(header)), struct.pack("<Q", 1000 * number)
        if kind == Record.SAMPLE:
            body = body[: _SAMPLE_START.size] + time + body[_SAMPLE_START.size :]
        else:
            body += body[:4] * 2 + time + struct.pack("<Q", 1)
        out.write(_record(kind, misc, body))
        if number % _ROUND == 0:
            out.write(_record(Record.FINISHED_ROUND, 0, b""))
    return out


def _copies(event: Event) -> int:
    copies = event.weight if isinstance(event, Sample) else 1
    if copies > limits.MAX_WRITTEN_COPIES:
        raise UnsupportedError(
            f"perf.data has no counts, and {copies} copies of a sample are too many", remedy=_REMEDY
        )
    return copies


class _Encoder:
    def __init__(self) -> None:
        self.ids: dict[_Shape, int] = {}
        self.build_ids: dict[str, bytes] = {}
        self.has_fork = False
        self._code: dict[tuple[int, int], int] = {}
        """The pid of each executable (start, size), newest last."""
        self._owners: Memo[int, int] = Memo(self._owner)
        self._branch = Memo(_branch).__getitem__

    def encode(self, event: Event) -> bytes:
        match event:
            case Sample():
                return self._sample(event)
            case Mmap():
                return self._mmap(event)
            case Comm(pid, name, by_exec):
                body = struct.pack("<II", *_ids(pid, pid)) + _string(name)
                return _record(Record.COMM, abi.MISC_COMM_EXEC * by_exec, body)
            case Fork(pid, parent):
                self.has_fork = True
                return _record(Record.FORK, 0, struct.pack("<4I8x", *_ids(pid, parent) * 2))
            case Exit(pid):
                return _record(Record.EXIT, 0, struct.pack("<4I8x", *_ids(pid, 0) * 2))
            case Lost(records):
                body = struct.pack("<8xQ", min(records, limits.MAX_COUNT))
                return _record(Record.LOST, 0, body)

    def _mmap(self, mapping: Mmap) -> bytes:
        misc = abi.MISC_KERNEL if mapping.pid < 0 else abi.MISC_USER
        rights = abi.PROT_READ | abi.PROT_WRITE * mapping.writable
        if mapping.executable:
            rights |= abi.PROT_EXEC
            self._code.pop((mapping.start, mapping.size), None)
            self._code[mapping.start, mapping.size] = max(mapping.pid, 0)
            self._owners.clear()
        else:
            misc |= abi.MISC_MMAP_DATA
        build_id = (mapping.build_id or b"")[:20]
        if build_id:
            misc |= abi.MISC_MMAP_BUILD_ID
            is_kernel = mapping.path.startswith(abi.KERNEL_IMAGE)
            self.build_ids[abi.KERNEL_IMAGE if is_kernel else mapping.path] = build_id
        ids = _ids(mapping.pid, max(mapping.pid, 0))
        body = struct.pack("<IIQQQ", *ids, mapping.start, mapping.size, mapping.file_offset)
        body += abi.MAPPING_DETAILS.pack(len(build_id), build_id, rights, abi.MAP_PRIVATE)
        return _record(Record.MMAP2, misc, body + _string(mapping.path))

    def _owner(self, address: int) -> int:
        for (start, size), pid in reversed(self._code.items()):
            if 0 <= address - start < size:
                return pid
        return next(reversed(self._code.values()), 1)

    def _sample(self, sample: Sample) -> bytes:
        shape = _Shape(sample.event, bool(sample.stack), sample.data_address is not None)
        ip = sample.ip
        if ip is None:
            ip = sample.branches[0].target if sample.branches else 0
        pid = self._owners[ip] if sample.pid is None else sample.pid
        in_kernel = ip >= KERNEL_SPACE
        identifier = self.ids.setdefault(shape, len(self.ids) + 1)
        parts = [_SAMPLE_START.pack(identifier, ip, *_ids(pid, pid))]
        if sample.data_address is not None:
            parts.append(struct.pack("<Q", sample.data_address))
        if sample.stack:
            chain = (abi.CONTEXT_KERNEL if in_kernel else abi.CONTEXT_USER, *sample.stack)
            parts.append(struct.pack(f"<Q{len(chain)}Q", len(chain), *chain))
        parts.append(struct.pack("<Q", len(sample.branches)))
        parts += map(self._branch, sample.branches)
        misc = abi.MISC_KERNEL if in_kernel else abi.MISC_USER
        return _record(Record.SAMPLE, misc, b"".join(parts))


def _ids(*ids: int) -> tuple[int, ...]:
    return tuple(identifier % 2**32 for identifier in ids)


def _branch(branch: BranchRecord) -> bytes:
    flags = abi.MISPREDICTED if branch.mispredicted else abi.PREDICTED
    return abi.BRANCH.pack(
        branch.source, branch.target, flags | branch.type << abi.BRANCH_TYPE_SHIFT
    )


def _string(text: str) -> bytes:
    """NUL-ended, and padded to keep what follows aligned."""
    data = text.encode("utf-8", "surrogateescape")
    return data + bytes(8 - len(data) % 8)


def _record(kind: int, misc: int, body: bytes) -> bytes:
    size = abi.RECORD_HEADER.size + len(body)
    if size > _LARGEST_RECORD:
        raise UnsupportedError(
            f"a record needs {size} bytes, and perf.data allows {_LARGEST_RECORD}", remedy=_REMEDY
        )
    return abi.RECORD_HEADER.pack(kind, misc, size) + body


def _attribute(shape: _Shape, timed: bool) -> bytes:
    fields = Field.IDENTIFIER | Field.IP | Field.TID | Field.BRANCH_STACK
    fields |= Field.CALLCHAIN * shape.has_stack | Field.ADDR * shape.has_data_address
    fields |= Field.TIME * timed
    flags = abi.AttributeFlag.SAMPLE_ID_ALL * timed
    attribute = abi.ATTRIBUTE.pack(0, _ATTRIBUTE_SIZE, 0, 1, fields, 0, flags, BranchType.ANY, 0, 0)
    return attribute.ljust(_ATTRIBUTE_SIZE, b"\0")


def _surroundings(encoder: _Encoder, data_size: int) -> tuple[bytes, bytes]:
    """Before the data: the header, one id for each event, and the events. After: the features."""
    ids = encoder.ids or {_Shape("", False, False): 1}
    id_lists = struct.pack(f"<{len(ids)}Q", *ids.values())
    entries = b"".join(
        _attribute(shape, encoder.has_fork) + abi.SECTION.pack(abi.FILE_HEADER.size + 8 * index, 8)
        for index, shape in enumerate(ids)
    )
    entries_start = abi.FILE_HEADER.size + len(id_lists)
    data_start = entries_start + len(entries)

    features = _features(ids, encoder.build_ids, encoder.has_fork)
    table = b""
    at = data_start + data_size + abi.SECTION.size * len(features)
    for content in features.values():
        table += abi.SECTION.pack(at, len(content))
        at += len(content)
    header = abi.FILE_HEADER.pack(
        *(abi.MAGIC, abi.FILE_HEADER.size, _ATTRIBUTE_SIZE + abi.SECTION.size),
        *(entries_start, len(entries), data_start, data_size),
        sum(1 << feature for feature in features).to_bytes(32, "little"),
    )
    return header + id_lists + entries, table + b"".join(features.values())


def _features(
    ids: dict[_Shape, int], build_ids: dict[str, bytes], timed: bool
) -> dict[Feature, bytes]:
    """In the order of their bits."""
    table = b""
    for path, build_id in build_ids.items():
        level = abi.MISC_KERNEL if path == abi.KERNEL_IMAGE else abi.MISC_USER
        body = abi.BUILD_ID.pack(-1, build_id, len(build_id)) + _string(path)
        table += _record(0, level | abi.MISC_BUILD_ID_SIZE, body)
    names = struct.pack("<II", len(ids), _ATTRIBUTE_SIZE)
    for shape, identifier in ids.items():
        name = _string(shape.name or "cycles")
        names += _attribute(shape, timed) + struct.pack(
            f"<II{len(name)}sQ", 1, len(name), name, identifier
        )
    features = {Feature.EVENT_DESC: names, Feature.BRANCH_STACK: b""}
    return {Feature.BUILD_ID: table, **features} if table else features
