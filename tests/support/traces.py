"""Reading traces in tests, and building perf.data byte by byte without profref's help."""

import struct
from dataclasses import replace

from profref.diagnostics import Diagnostics
from profref.formats.trace import open_trace
from profref.model.trace import Sample


def read(path, **options):
    """The events of a trace with their places zeroed, and the diagnostics."""
    diagnostics = Diagnostics()
    events = [
        event._replace(place=0) if isinstance(event, Sample) else replace(event, place=0)
        for event in open_trace(path, diagnostics, **options)
    ]
    return events, diagnostics


def samples_of(events):
    return [event for event in events if isinstance(event, Sample)]


def codes(diagnostics):
    return [warning.code for warning in diagnostics.warnings]


# PERF_SAMPLE_*, from linux/perf_event.h.
IP, TID, TIME, ADDR, READ, CALLCHAIN, ID, CPU, PERIOD, STREAM_ID, RAW, BRANCH_STACK = (
    1 << bit for bit in range(12)
)
REGS_USER, STACK_USER, WEIGHT, DATA_SRC, IDENTIFIER, TRANSACTION, REGS_INTR, PHYS_ADDR = (
    1 << bit for bit in range(12, 20)
)
AUX, CGROUP, DATA_PAGE_SIZE, CODE_PAGE_SIZE, WEIGHT_STRUCT = (1 << bit for bit in range(20, 25))
SAMPLE_ID_ALL = 1 << 18
USER_CONTEXT = 2**64 - 512


def u64(*values):
    return struct.pack(f"<{len(values)}Q", *values)


def i32(*values):
    return struct.pack(f"<{len(values)}i", *values)


def string(text):
    data = text.encode()
    return data + bytes(8 - len(data) % 8)


def record(kind, body=b"", misc=2):
    return struct.pack("<IHH", kind, misc, 8 + len(body)) + body


def attribute(fields, *, flags=0, read_format=0, branch_type=8, registers=0, kind=0, config=0):
    head = struct.pack("<IIQQQQQ", kind, 128, config, 1, fields, read_format, flags)
    return (head + bytes(24) + u64(branch_type, registers, 0, registers)).ljust(128, b"\0")


def branch_stack(branches, index=b""):
    entries = (u64(source, target, 1 if missed else 2) for source, target, missed, *_ in branches)
    return u64(len(branches)) + index + b"".join(entries)


def mmap2(pid, start, size, offset, path, *, rights=5, build_id=b"", trailer=b""):
    file = struct.pack("<B3x20s", len(build_id), build_id)
    body = i32(pid, pid) + u64(start, size, offset) + file + i32(rights, 2) + string(path)
    return record(10, body + trailer, 2 | (1 << 14 if build_id else 0))


def perf_file(attributes, records, features=None):
    """A file-mode recording. Event N has the id N + 1."""
    features = dict(sorted((features or {}).items()))
    ids = u64(*range(1, len(attributes) + 1))
    table = b"".join(entry + u64(104 + 8 * n, 8) for n, entry in enumerate(attributes))
    data = b"".join(records)
    start = 104 + len(ids) + len(table)
    bits = sum(1 << bit for bit in features).to_bytes(32, "little")
    header = b"PERFILE2" + u64(104, 144, 104 + len(ids), len(table), start, len(data), 0, 0) + bits
    at, sections = start + len(data) + 16 * len(features), b""
    for content in features.values():
        sections += u64(at, len(content))
        at += len(content)
    return header + ids + table + data + sections + b"".join(features.values())


def perf_pipe(attributes, records):
    described = (record(64, entry + u64(n + 1), 0) for n, entry in enumerate(attributes))
    return b"PERFILE2" + u64(16) + b"".join((*described, *records))


def spe_record(source, target, *, thread, missed=False, operation=2, previous=None, ticks=None):
    """One Arm SPE record. Operation class 2 is a branch."""
    packets = b"\xb0" + u64(source | 1 << 63) + b"\x64" + i32(thread) + bytes([0x48 | operation, 0])
    packets += b"\x52" + struct.pack("<H", 2 | missed << 7) + b"\x98\x05\x00"
    packets += b"\xb1" + u64(target | 1 << 63)
    if previous:
        packets += b"\xb4" + u64(previous | 1 << 63)
    return packets + (b"\x01" if ticks is None else b"\x71" + u64(ticks))


def aux_trace(kind, payload, thread=-1):
    """AUXTRACE_INFO, and one AUXTRACE record."""
    payload += bytes(-len(payload) % 8)
    head = u64(len(payload), 0, 0) + i32(0, thread, -1, 0)
    return [record(70, i32(kind, 0) + u64(8, 0), 0), record(71, head, 0) + payload]
