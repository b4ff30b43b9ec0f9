"""perf.data, built byte by byte from the layouts in linux/perf_event.h."""

import gzip
import io
import struct

import pytest
import zstandard

from profref import limits
from profref.diagnostics import Drop, InputError, UnsupportedError
from profref.formats.forms import Form, forms_met
from profref.formats.perfdata import write_perfdata
from profref.model.trace import Comm, Exit, Fork, Lost, Mmap, Sample
from support import traces as t
from support.traces import attribute, codes, i32, perf_file, read, record, samples_of, u64

BRANCHES = ((0x1055, 0x1040, False, 0), (0x10AA, 0x1050, True, 0))
BASIC = t.IP | t.TID | t.BRANCH_STACK
MMAP = t.mmap2(42, 0x1000, 0x2000, 0, "/my app/p")
MAPPING = Mmap(42, 0x1000, 0x2000, 0, "/my app/p")
RECORD = record(9, u64(0x1044) + i32(42, 43) + t.branch_stack(BRANCHES))
SAMPLE = Sample(BRANCHES, ip=0x1044, pid=42, event="cycles:HG")
ROUND = record(68)
FILE = perf_file([attribute(BASIC)], [MMAP, RECORD, RECORD], {3: i32(8) + b"machine\0"})
FIRST_SAMPLE = FILE.index(RECORD)


@pytest.fixture
def load(tmp_path):
    def load(content, **options):
        (tmp_path / "perf.data").write_bytes(content)
        return read(tmp_path / "perf.data", **options)

    return load


def test_file_pipe_and_gzip_agree(load):
    pipe = t.perf_pipe([attribute(BASIC)], [MMAP, RECORD, RECORD])
    for content, forms in (
        (FILE, []),
        (gzip.compress(FILE), [Form.COMPRESSED]),
        (pipe, [Form.PIPE_MODE]),
    ):
        events, diagnostics = load(content)
        assert events == [MAPPING, SAMPLE, SAMPLE]
        assert forms_met(diagnostics.account) == forms


# Every field, in stored order. The register masks have three bits.
FIELDS = {
    t.IDENTIFIER: u64(1),
    t.IP: u64(0x1044),
    t.TID: i32(42, 43),
    t.TIME: u64(5),
    t.ADDR: u64(0x7000),
    t.ID: u64(1),
    t.STREAM_ID: u64(1),
    t.CPU: i32(3, 0),
    t.PERIOD: u64(1000),
    t.READ: u64(77),
    t.CALLCHAIN: u64(3, t.USER_CONTEXT, 0x1044, 0x10A6),
    t.RAW: i32(12) + bytes(12),
    t.BRANCH_STACK: t.branch_stack(BRANCHES),
    t.REGS_USER: u64(2, 7, 8, 9),
    t.STACK_USER: u64(16, 1, 2, 16),
    t.WEIGHT: u64(6),
    t.DATA_SRC: u64(6),
    t.TRANSACTION: u64(6),
    t.REGS_INTR: u64(0),
    t.PHYS_ADDR: u64(6),
    t.CGROUP: u64(6),
    t.DATA_PAGE_SIZE: u64(4096),
    t.CODE_PAGE_SIZE: u64(4096),
    t.AUX: u64(8, 1),
}


@pytest.mark.parametrize("extra", [*FIELDS, sum(FIELDS)], ids=hex)
def test_every_sample_field(load, extra):
    fields = BASIC | extra
    body = b"".join(content for field, content in FIELDS.items() if field & fields)
    events, _ = load(perf_file([attribute(fields, registers=0b1011)], [record(9, body)]))
    stack = (0x1044, 0x10A6) if fields & t.CALLCHAIN else ()
    assert events == [
        SAMPLE._replace(stack=stack, data_address=0x7000 if fields & t.ADDR else None)
    ]


@pytest.mark.parametrize(
    ("fields", "branch_type", "rest"),
    [
        (t.WEIGHT_STRUCT, 8, t.branch_stack(BRANCHES) + u64(6)),
        (t.STACK_USER, 8, t.branch_stack(BRANCHES) + u64(0)),
        (0, 8 | 1 << 17, t.branch_stack(BRANCHES, index=u64(31))),
        (0, 8 | 1 << 19, t.branch_stack(BRANCHES) + u64(1, 2)),
    ],
    ids=["weight struct", "empty user stack", "hardware index", "branch counters"],
)
def test_fields_whose_size_varies(load, fields, branch_type, rest):
    event = attribute(BASIC | fields, branch_type=branch_type)
    assert load(perf_file([event], [record(9, u64(0x1044) + i32(42, 43) + rest)]))[0] == [SAMPLE]


def test_an_absurd_size_after_the_branches_is_refused(load):
    body = RECORD[8:] + u64(2**64 - 8, 6)
    with pytest.raises(InputError, match="do not add up"):
        load(perf_file([attribute(BASIC | t.STACK_USER | t.WEIGHT)], [record(9, body)]))


def test_a_group_read_is_one_sample_for_each_counter_that_moved(load):
    every_format = 0b11111
    fields = t.IDENTIFIER | BASIC | t.READ
    events = [attribute(fields, read_format=every_format, config=n) for n in (0, 1)]

    def sample(first, second):
        counters = u64(2, 100, 100, first, 1, 0, second, 2, 0)
        return record(9, u64(1, 0x1044) + i32(42, 43) + counters + t.branch_stack(BRANCHES))

    found, _ = load(perf_file(events, [sample(5, 5), sample(9, 5)]))
    assert [s.event for s in found] == ["cycles:HG", "instructions:HG", "cycles:HG"]


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"fields": BASIC | 1 << 25}, "bit 25 of sample_type"),
        ({"fields": BASIC | t.READ, "read_format": 1 << 5}, "bit 5 of read_format"),
        ({"fields": BASIC, "branch_type": 1 << 20}, "bit 20 of branch_sample_type"),
    ],
)
def test_unknown_fields_are_refused_by_name(load, options, named):
    with pytest.raises(UnsupportedError, match=named):
        load(perf_file([attribute(**options)], [RECORD]))


def test_records_without_effect_and_unknown_features_are_skipped(load):
    features = {bit: bytes(8) for bit in range(1, 256) if bit not in (2, 12, 24)}
    tracing_data = record(66, i32(16, 0)) + b"\xff" * 16
    records = [record(5, u64(1, 1, 1)), tracing_data, RECORD, record(82)]
    events, diagnostics = load(perf_file([attribute(BASIC)], records, features))
    assert (events, diagnostics.account.tallies) == ([SAMPLE], {"other-records": 3})


@pytest.mark.parametrize("identifier", [t.IDENTIFIER, t.ID])
def test_one_of_two_events_lacks_branches(load, identifier):
    def sample(event, rest):
        head = u64(0x1044) + i32(42, 43)
        return record(9, (u64(event) + head if identifier != t.ID else head + u64(event)) + rest)

    events = [attribute(BASIC | identifier), attribute(t.IP | t.TID | identifier)]
    names = i32(2, 128) + b"".join(
        entry + i32(1, 8) + t.string(name) + u64(n)
        for n, entry, name in zip((1, 2), events, ("lbr:u", "ticks"), strict=True)
    )
    records = [sample(2, b""), sample(1, t.branch_stack(BRANCHES))]
    assert load(perf_file(events, records, {12: names}))[0] == [
        Sample(ip=0x1044, pid=42, event="ticks"),
        SAMPLE._replace(event="lbr:u"),
    ]
    with pytest.raises(InputError, match="no event has the id 3"):
        load(perf_file(events, [sample(3, b"")]))


def test_task_and_mapping_records(load):
    records = [
        record(1, i32(-1, 0) + u64(0xF000, 0x1000, 0xF000) + t.string("[kernel.kallsyms]_text"), 1),
        record(1, i32(42, 42) + u64(0x5000, 0x1000, 0) + t.string("/data"), 2 | 1 << 13),
        t.mmap2(42, 0x1000, 0x2000, 0, "/p (deleted)", rights=7, build_id=b"\xd2\x7a"),
        record(3, i32(42, 42) + t.string("p"), 1 << 13),
        record(3, i32(42, 43) + t.string("a thread")),
        record(7, i32(50, 42, 50, 42) + u64(0)),
        record(7, i32(42, 42, 44, 42) + u64(0)),
        record(7, i32(60, 42, 60, 42) + u64(0), 1 << 13),  # Made up by perf.
        record(4, i32(42, 1, 44, 1) + u64(0)),
        record(4, i32(42, 1, 42, 1) + u64(0)),
        record(2, u64(1, 37)),
        record(13, u64(37)),
    ]
    assert load(perf_file([attribute(BASIC)], [*records, RECORD]))[0][:-1] == [
        Mmap(-1, 0xF000, 0x1000, 0xF000, "[kernel.kallsyms]_text"),
        Mmap(42, 0x5000, 0x1000, 0, "/data", executable=False),
        Mmap(42, 0x1000, 0x2000, 0, "/p (deleted)", build_id=b"\xd2\x7a", writable=True),
        Comm(42, "p", by_exec=True),
        Fork(50, 42),
        Exit(42),
        Lost(37),
    ]


@pytest.mark.parametrize("sized", [True, False])
def test_the_table_of_build_ids(load, sized):
    def entry(kind, build_id):
        body = struct.pack("<i20sB3x", -1, build_id, len(build_id) * sized) + t.string("/my app/p")
        return record(kind, body, 2 | sized << 15)

    short = b"\1\2\3\4\5\6\7\0"
    event, records = [attribute(BASIC)], [MMAP, RECORD]
    assert load(perf_file(event, records, {2: entry(0, short)}))[0][0].build_id == short
    assert load(t.perf_pipe(event, [entry(67, short), *records]))[0][0].build_id == short
    two_builds = entry(0, short) + entry(0, b"\xff" * 20)
    assert load(perf_file(event, records, {2: two_builds}))[0][0].build_id is None


def timed(time):
    return record(9, u64(time) + i32(42, 42) + u64(time) + t.branch_stack(BRANCHES))


TIMED = attribute(BASIC | t.TIME, flags=t.SAMPLE_ID_ALL)


def test_events_come_in_time_order_across_rounds(load):
    late_mmap = t.mmap2(42, 3, 1, 0, "/p", trailer=i32(42, 42) + u64(3))
    records = [*map(timed, (1, 2, 4)), ROUND, timed(6), late_mmap, timed(5), timed(9), ROUND]
    events, _ = load(perf_file([TIMED], [*records, timed(8), timed(7), ROUND]))
    assert [e.ip if isinstance(e, Sample) else e.start for e in events] == list(range(1, 10))


def test_a_full_queue_loses_nothing(load, monkeypatch):
    monkeypatch.setattr(limits, "MAX_UNORDERED_EVENTS", 4)
    events, _ = load(perf_file([TIMED], list(map(timed, (2, 1, 4, 3, 6, 5, 7)))))
    assert [event.ip for event in events] == list(range(1, 8))


def packed(data, kind):
    stream = zstandard.ZstdCompressor().compressobj()
    for part in data[:100], data[100:]:
        body = stream.compress(part) + stream.flush(zstandard.COMPRESSOBJ_FLUSH_BLOCK)
        yield record(kind, body if kind == 81 else u64(len(body)) + body + bytes(-len(body) % 8))


@pytest.mark.parametrize("kind", [81, 83])
def test_a_record_may_span_compressed_records(load, kind):
    first, second = packed(MMAP + RECORD * 2, kind)
    event = [attribute(BASIC)]
    assert load(perf_file(event, [first, ROUND, second]))[0] == [MAPPING, SAMPLE, SAMPLE]
    with pytest.raises(InputError, match="ends inside a record"):
        load(perf_file(event, [RECORD, first]))
    with pytest.raises(InputError, match="compressed record is damaged"):
        load(perf_file(event, [second]))


def test_a_compressed_record_may_not_grow_past_the_limit(load, monkeypatch):
    monkeypatch.setattr(limits, "MAX_DECOMPRESSED_SIZE", 1000)
    with pytest.raises(InputError, match="limit"):
        load(perf_file([attribute(BASIC)], list(packed(RECORD * 100, 81))))


def test_every_cut_is_refused_with_its_offset(load):
    for size in range(8, len(FILE)):
        with pytest.raises(InputError) as caught:
            load(FILE[:size])
        assert caught.value.offset == size


def patched(at, content):
    return FILE[:at] + content + FILE[at + len(content) :]


@pytest.mark.parametrize(
    ("content", "offset", "cause", "salvaged"),
    [
        (patched(48, u64(0))[: -16 - 12], 48, "data size is 0", 2),
        (FILE[: FIRST_SAMPLE + len(RECORD) + 9], FIRST_SAMPLE + len(RECORD) + 9, "cut", 1),
        (FILE[:-9], len(FILE) - 9, "cut", 2),
        (patched(FIRST_SAMPLE + 24, u64(3)), FIRST_SAMPLE, "do not add up", 1),
        (patched(FIRST_SAMPLE + 24, u64(1)), FIRST_SAMPLE, "do not add up", 1),
        (patched(FIRST_SAMPLE + 24, u64(2**63)), FIRST_SAMPLE, "do not add up", 1),
        (patched(FIRST_SAMPLE + len(RECORD), bytes(8)), FIRST_SAMPLE + len(RECORD), "size 0", 1),
    ],
    ids=["killed", "half", "last bytes", "more branches", "fewer", "absurd", "zeroed"],
)
def test_damage_is_refused_or_salvaged(load, content, offset, cause, salvaged):
    with pytest.raises(InputError, match=cause) as caught:
        load(content)
    assert caught.value.offset == offset
    events, diagnostics = load(content, salvage=True)
    assert samples_of(events) == [SAMPLE] * salvaged
    assert codes(diagnostics) == ["salvaged"]
    assert diagnostics.account.dropped[Drop.DAMAGED] == 2 - salvaged


def test_a_cut_pipe_is_refused(load):
    pipe = t.perf_pipe([attribute(BASIC)], [RECORD, RECORD])
    with pytest.raises(InputError, match=f"offset {len(pipe) - len(RECORD)} "):
        load(pipe[:-1])


def test_a_recording_without_branches_says_how_to_record_them(load):
    content = perf_file([attribute(t.IP | t.TID)], [record(9, u64(0x1044) + i32(42, 42))])
    with pytest.raises(InputError, match="perf record -b"):
        load(content)
    assert load(content, need_branches=False)[0] == [SAMPLE._replace(branches=())]


def test_filtered_branches_get_a_warning(load):
    _, diagnostics = load(perf_file([attribute(BASIC, branch_type=1 << 4)], [RECORD]))
    assert codes(diagnostics) == ["filtered-branches"]


@pytest.mark.parametrize(
    ("content", "named"),
    [
        (b"2ELIFREP" + FILE[8:], "big-endian"),
        (b"PERFFILE" + FILE[8:], "version 1"),
        (perf_file([attribute(BASIC)], [RECORD], {24: u64(1)}), "directory"),
        (perf_file([attribute(t.IP)], t.aux_trace(1, bytes(64))), "undecoded Intel PT"),
        (perf_file([attribute(t.IP)], t.aux_trace(3, bytes(64))), "undecoded Arm CoreSight"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_not_supported_is_named(load, content, named):
    with pytest.raises(UnsupportedError, match=named):
        load(content)


def test_arm_spe_branches(load):
    data = (
        t.spe_record(0x1055, 0x1040, thread=43, ticks=40)
        + bytes(3)
        + t.spe_record(0x1060, 0, thread=43, operation=1, ticks=41)  # A load.
        + t.spe_record(0x10AA, 0x1050, thread=99, missed=True, previous=0x10A0, ticks=50)
    )
    thread = record(3, i32(42, 43) + t.string("t") + i32(42, 43) + u64(1))
    between = t.mmap2(42, 0x1000, 0x2000, 0, "/my app/p", trailer=i32(42, 42) + u64(190))
    clock = record(79, u64(1, 4, 100))  # Time is 100 + 2 * ticks.
    announcement, buffer = t.aux_trace(4, data)
    records = [clock, announcement, thread, between, ROUND, ROUND, buffer]
    assert load(perf_file([TIMED], records))[0] == [
        Sample(BRANCHES[:1], ip=0x1055, pid=42, event="branch"),
        MAPPING,
        Sample((BRANCHES[1], (0, 0x10A0, False, 0)), ip=0x10AA, event="branch"),
    ]
    with pytest.raises(InputError, match="starts no packet"):
        load(perf_file([TIMED], t.aux_trace(4, data + b"\xff")))


@pytest.mark.parametrize("sample", [Sample(ip=1, weight=2**40), Sample(stack=(1,) * 10_000)])
def test_what_perf_data_cannot_hold_is_refused(sample):
    with pytest.raises(UnsupportedError, match="perfscript"):
        write_perfdata([sample], io.BytesIO())
