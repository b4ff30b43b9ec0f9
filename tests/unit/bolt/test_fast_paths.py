"""A fast path may do too much, or give up, and still be right. So these check that it does not."""

from types import SimpleNamespace
from unittest.mock import patch

import pytest

from profref.bolt import neighbours, pipeline
from profref.bolt.counting import BranchCounter
from profref.bolt.options import Options
from profref.bolt.program import referrers
from profref.bolt.program.functions import Function, Functions
from profref.bolt.program.machine import Code
from profref.bolt.program.x86_64 import X86
from profref.diagnostics import Diagnostics
from profref.formats import trace
from profref.image.elf import Section
from profref.model.layout import Layout, Segment
from support import traces as t
from support.bolt import FIXTURES

BASE, SIZE = 83, 0x2_0003


class Sparse:
    """A program of functions of 100 bytes, in two sections, that is no-ops but for `patches`."""

    def __init__(self, patches, size=SIZE):
        self.machine, self.data, self.scanned = X86(), bytearray(b"\x90" * size), 0
        for offset, code in patches.items():
            self.data[offset : offset + len(code)] = code
        halves = (BASE, 1000), (BASE + 1000, size - 1000)
        sections = [Section(1, ".text", 1, 6, start, 0, length, 0, 0) for start, length in halves]
        sections += [Section(2, ".data", 1, 2, 3, 0, size, 0, 0)]
        self.elf = SimpleNamespace(sections=sections, read=self.read)
        segments = Segment(BASE - 77, 0, 7, 7, False), Segment(BASE, 0, size + 55, size + 99, True)
        self.layout = Layout(("prog",), segments, relocatable=False)
        starts = [*range(0, 1200, 100), size - 100]
        self.functions = Functions(Function(BASE + at, 100, None, [str(at)]) for at in starts)

    def read(self, address, size):
        return bytes(self.data[address - BASE : address - BASE + size])

    def code(self, address, size):
        self.scanned += size
        return Code(address, self.read(address, size))


def call(place, target):
    return {place: b"\xe8" + (target - place - 5).to_bytes(4, "little", signed=True)}


def users(scan, offset, besides=None):
    addresses = range(BASE + offset, BASE + offset + 1)
    return sorted(int(function.name) for function in scan.of(addresses, besides))


@pytest.mark.parametrize("target", [-78, -77, -76, 0, 1, 300, 301, SIZE + 54, SIZE + 55, SIZE + 56])
def test_the_scan_keeps_references_into_the_file_but_for_calls_to_a_start(target):
    slot = {501: b"\xff\x24\x25" + (BASE + 1300).to_bytes(4, "little")}
    slot[1300] = (BASE + target).to_bytes(8, "little")
    scan = referrers.Referrers(Sparse(call(207, target) | call(SIZE - 5, target) | slot))
    calls = [200, SIZE - 100] if target not in (0, 300) else []
    wanted = sorted([500, *calls]) if target in range(-77, SIZE + 55) else []
    assert users(scan, target) == wanted
    assert users(scan, target - 1) == users(scan, target + 1) == []


@pytest.mark.parametrize("place", [99, 100, 101, 199, 200, 201])
def test_the_scan_leaves_out_exactly_the_function_that_asks(place):
    program = Sparse(call(place, 777))
    scan, asking = referrers.Referrers(program), program.functions.containing(BASE + 100)
    wanted = [] if place in range(100, 200) else [place // 100 * 100]
    assert users(scan, 777, besides=asking) == wanted


def test_the_scan_reads_each_byte_about_once_and_a_bounded_piece_at_a_time():
    size = 9 << 20
    program = Sparse({}, size)
    program.machine = SimpleNamespace(
        possible_references=lambda code: sizes.append(len(code.data)) or nothing,
        possible_slot_jumps=lambda _: (),
    )
    sizes, nothing = [], X86().possible_references(Code(0, b"\x90"))
    assert users(referrers.Referrers(program), 1) == []
    assert size <= program.scanned < size + 100
    assert max(sizes) < size - 1000


@pytest.mark.parametrize(("size", "scans"), [(32 * 1024 - 1, False), (32 * 1024, True)])
def test_a_small_binary_is_not_scanned(size, scans):
    program = Sparse({}, size)
    found = users(referrers.Referrers(program), 1, besides=program.functions.containing(BASE))
    assert found == ([] if scans else [*range(100, 1200, 100), size - 100])


def test_pairs_are_counted_by_sorting_from_half_a_million_records_on():
    counter, large = neighbours.Neighbours(), 2**32 - 1
    with patch.object(neighbours, "_pairs_by_sorting", wraps=neighbours._pairs_by_sorting) as sort:
        counter.add([1], 1)
        assert (counter.counts(), sort.call_count) == ({(0, 1): 1}, 0)
        counter.add([large, 2] * 225_000, 1)
        assert sort.call_count == 0
        counter.add([large, 2] * 50_000, 1)
        assert sort.call_count == 1
        wanted = {(0, 1): 1, (0, large): 2, (large, 2): 275_000, (2, large): 274_998}
        assert (counter.counts(), sort.call_count) == (wanted, 2)


FOREIGN = ["ba"]
"""This sample is of another process."""


def read(tmp_path, binary, samples, in_bulk):
    """All that reading gives, how many samples were counted singly, and in how many batches."""
    options, diagnostics = Options(custom_offset=0, pid=1), Diagnostics()
    program = pipeline.open_program(FIXTURES / binary, options, diagnostics)
    places = {"a": program.elf.entry, "b": program.elf.entry + 1, "o": 8, "k": 2**64 - 8}

    def record(sample):
        stack = b"".join(t.u64(places[ends[0]], places[ends[1]], 2) for ends in sample)
        pid = 2 if sample == FOREIGN else 1
        return t.record(9, t.u64(0) + t.i32(pid, pid) + t.u64(len(sample)) + stack)

    attribute = t.attribute(t.IP | t.TID | t.BRANCH_STACK, flags=0, branch_type=8)
    (tmp_path / "in").write_bytes(t.perf_file([attribute], list(map(record, samples))))
    add, add_array = BranchCounter.add, neighbours.Neighbours.add_array
    with (
        patch.object(trace, "SIFTING_SIZE", 0 if in_bulk else 2**62),
        patch.object(BranchCounter, "add", autospec=True, side_effect=add) as singly,
        patch.object(neighbours.Neighbours, "add_array", autospec=True) as batches,
    ):
        batches.side_effect = add_array
        result = pipeline.read_input(tmp_path / "in", program, options).into(diagnostics)
    return (result, diagnostics), singly.call_count, batches.call_count


SHAPES = ["ab", "oo", "ak", "ab ab", "ab ka ab ba", "oo oo", "oo oo ab", "ab ab oo", "ak ao oa"]


def test_only_samples_that_may_cause_a_warning_are_counted_singly(tmp_path):
    """They are the first, and in a BOLTed binary those of 32 records or more, until one has 32."""
    shapes = [*map(str.split, SHAPES), FOREIGN, *[["oo"]] * 9]
    deep = [["ab", "ba", "oa"] * 10 + ["bb"] * extra for extra in (1, 3, 2, 2)]
    samples = [*shapes, *shapes, *deep, *shapes, *shapes[:5]]
    for binary, singly in ("walk", 1), ("bat", 3):
        plain, everything, _ = read(tmp_path, binary, samples, in_bulk=False)
        assert read(tmp_path, binary, samples, in_bulk=True)[:2] == (plain, singly)
        assert everything == len(samples) - samples.count(FOREIGN)


def test_samples_wait_in_batches_of_thousands(tmp_path):
    (_, diagnostics), _, batches = read(tmp_path, "walk", [["ab"]] * 9000, in_bulk=True)
    assert diagnostics.account.used == 9000
    assert 3 <= batches <= 9
