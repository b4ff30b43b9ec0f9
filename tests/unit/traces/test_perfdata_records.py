"""Record types, `misc` bits, CPU modes and call-chain markers. The rules are perf 7.2's."""

import struct

import pytest

from profref.diagnostics import InputError, UnsupportedError
from profref.formats.perfdata import abi
from profref.model.trace import Lost, Mmap
from support import traces as t
from support.traces import attribute, codes, i32, perf_file, read, record, samples_of, u64

HV, KERNEL, USER, DEFERRED, GUEST, GUEST_KERNEL, GUEST_USER = (
    2**64 - n for n in (32, 128, 512, 640, 2048, 2176, 2560)
)
IN_KERNEL = 0xFFFF_FFFF_8100_0040
BRANCHES = t.branch_stack([(0x1055, 0x1040, False)])
FIELDS = t.IP | t.TID | t.TIME | t.CALLCHAIN | t.BRANCH_STACK
EVENT = attribute(FIELDS, flags=t.SAMPLE_ID_ALL)
DEFERRING = attribute(FIELDS, flags=t.SAMPLE_ID_ALL | 3 << 38)


def sample(time, *chain, thread=42, mode=2):
    body = u64(0x1044) + i32(42, thread) + u64(time, len(chain), *chain) + BRANCHES
    return record(9, body, mode)


def trailer(time=0, thread=42):
    return i32(42, thread) + u64(time)


def user_stack(time, cookie, *frames, thread=42):
    return record(22, u64(cookie, len(frames), *frames) + trailer(time, thread))


@pytest.fixture
def load(tmp_path):
    def load(*records, event=EVENT, features=None, **options):
        (tmp_path / "perf.data").write_bytes(perf_file([event], records, features))
        return read(tmp_path / "perf.data", **options)

    return load


def stacks(events):
    return [each.stack for each in samples_of(events)]


def test_a_deferred_stack_joins_the_samples_of_its_thread_and_cookie(load):
    events, diagnostics = load(
        user_stack(4, 7, 0x2044, thread=43),  # Another CPU's buffer came first.
        sample(1, KERNEL, IN_KERNEL, DEFERRED, 7),
        sample(2, DEFERRED, 7, thread=43),
        sample(3, DEFERRED, 7),
        user_stack(5, 7, 0x1044, 0x10A6),
        sample(6, USER, 0x3044),
        event=DEFERRING,
    )
    assert stacks(events) == [(0x2044,), (IN_KERNEL, 0x1044, 0x10A6), (0x1044, 0x10A6), (0x3044,)]
    assert codes(diagnostics) == []


def test_a_sample_whose_deferred_stack_is_lost_gets_no_other(load):
    events, diagnostics = load(
        sample(1, KERNEL, IN_KERNEL, DEFERRED, 7),
        user_stack(2, 8, 0x1044),
        sample(3, DEFERRED, 9),
        event=DEFERRING,
    )
    assert stacks(events) == [(IN_KERNEL,), ()]
    assert codes(diagnostics) == ["missing-deferred-stacks"]
    assert diagnostics.account.tallies["missing-deferred-stacks"] == 2


def test_a_deferred_stack_may_not_outrun_its_record(load):
    with pytest.raises(InputError, match="longer than its record"):
        load(sample(1, DEFERRED, 7), record(22, u64(7, 99) + trailer(2)), event=DEFERRING)


@pytest.mark.parametrize("marker", [GUEST, GUEST_KERNEL, GUEST_USER, 2**64 - 77])
def test_a_marker_that_is_not_the_hosts_voids_the_chain(load, marker):
    events, _ = load(sample(1, HV, 1, KERNEL, 2, USER, 3), sample(2, KERNEL, 2, marker, 3))
    assert stacks(events) == [(1, 2, 3), ()]


def test_a_guests_samples_and_mappings_are_not_the_hosts(load):
    name = t.string("[kernel.kallsyms]_text")
    guest_kernel = record(1, i32(-1, 0) + u64(0xF000, 0x1000, 0xF000) + name + trailer(), 4)
    events, diagnostics = load(guest_kernel, *(sample(1, m, mode=m) for m in range(1, 6)))
    assert stacks(events) == [(1,), (2,), (3,)]
    assert len(events) == 3
    assert codes(diagnostics) == ["guest-samples"]


@pytest.mark.parametrize("kind", [23, 63, 87])
def test_an_unknown_record_is_refused_or_counted(load, kind):
    with pytest.raises(UnsupportedError, match=f"record type {kind} is unknown"):
        load(sample(1), record(kind))
    events, diagnostics = load(sample(1), record(kind), salvage=True)
    assert (len(events), codes(diagnostics)) == (1, ["unknown-records"])


@pytest.mark.parametrize("kind", abi.Record, ids=lambda kind: kind.name)
def test_no_defined_record_is_unknown(load, kind):
    try:
        _, diagnostics = load(sample(1), record(kind, bytes(128)), salvage=True)
    except UnsupportedError as error:
        pytest.fail(error.message)
    assert "unknown-records" not in codes(diagnostics)


def test_samples_that_a_filter_left_out_are_not_lost(load):
    filtered, lost = (record(13, u64(5) + trailer(), misc) for misc in (1 << 15, 0))
    assert load(filtered, lost, sample(1))[0][:-1] == [Lost(5)]


@pytest.mark.parametrize(
    ("extra", "code"),
    [
        (record(1, i32(42, 42) + u64(1, 1, 0) + bytes(8) + trailer(), 1 << 12), "incomplete-maps"),
        (record(11, u64(0, 64, 1) + trailer()), "incomplete-aux-data"),
    ],
    ids=["maps", "aux"],
)
def test_what_perf_marks_as_incomplete_gets_a_warning(load, extra, code):
    assert codes(load(extra, sample(1))[1]) == [code]


def test_each_thread_that_inherits_an_event_has_its_own_counter(load):
    def reading(thread, value):
        return record(9, u64(thread) + i32(42, thread) + u64(value, 1) + BRANCHES)

    event = attribute(t.IP | t.TID | t.READ | t.BRANCH_STACK, read_format=4, flags=2)
    events, _ = load(reading(42, 100), reading(43, 100), reading(42, 100), event=event)
    assert [each.ip for each in events] == [42, 43]


def build_id_entry(name, build_id, mode, padding=0):
    body = struct.pack("<i20sB3x", -1, build_id, len(build_id)) + t.string(name)
    return record(0, body, mode | 1 << 15) + bytes(padding)


@pytest.mark.parametrize("padding", [0, 36], ids=["sound", "perf 6.12"])
def test_build_ids_are_found_by_name_and_mode(load, padding):
    table = b"".join(
        build_id_entry(*entry, padding)
        for entry in (
            ("/p", b"gues", 5),
            ("/p", b"prog", 2),
            ("/lib/modules/loop.ko.xz", b"loop", 1),
            ("/boot/vmlinux-7.2", b"kern", 1),
        )
    )
    names = {"/p": 42, "/lib/modules/loop.ko.xz": -1, "[kernel.kallsyms]_text": -1}
    mappings = (t.mmap2(pid, 1, 1, 0, name, trailer=trailer()) for name, pid in names.items())
    events, _ = load(*mappings, sample(1), features={2: table})
    assert [event.build_id for event in events[:3]] == [b"prog", b"loop", b"kern"]


def test_the_kernels_mapping_is_code_though_it_has_no_rights(load, tmp_path):
    expected = [
        Mmap(-1, 0xF000, 0x1000, 0, "[loop]"),
        Mmap(42, 0xF000, 0x1000, 0, "[loop]", executable=False),
    ]
    records = [
        t.mmap2(p, 0xF000, 0x1000, 0, "[loop]", rights=0, trailer=trailer()) for p in (-1, 42)
    ]
    assert load(*records, sample(1))[0][:2] == expected
    lines = [
        f"PERF_RECORD_MMAP2 {p}/0: [0xf000(0x1000) @ 0 00:00 0 0]: ---p [loop]\n" for p in (-1, 42)
    ]
    (tmp_path / "text").write_text("".join(lines) + " f004 0xf008/0xf004/P/-/-/0\n")
    assert read(tmp_path / "text")[0][:2] == expected
