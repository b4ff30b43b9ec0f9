"""The scan for references may find too much and still be right. These check that it does not."""

from types import SimpleNamespace
from unittest.mock import patch

import pytest

from profref.bolt.program.functions import Function, Functions
from profref.bolt.program.machine import Code
from profref.fast import references, referrers
from profref.image.elf import Machine, Section
from profref.model.layout import Layout, Segment

BASE, SIZE = 83, 0x2_0003


class Sparse(referrers.ScannedProgram):
    """A program of functions of 100 bytes, in two sections, that is no-ops but for `patches`."""

    def __init__(self, patches, size=SIZE):
        self.data, self.scanned = bytearray(b"\x90" * size), 0
        for offset, code in patches.items():
            self.data[offset : offset + len(code)] = code
        halves = (BASE, 1000), (BASE + 1000, size - 1000)
        sections = [Section(1, ".text", 1, 6, start, 0, length, 0, 0) for start, length in halves]
        sections += [Section(2, ".data", 1, 2, 3, 0, size, 0, 0)]
        self.elf = SimpleNamespace(sections=sections, read=self.read, machine=Machine.X86_64)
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
    return sorted(int(function.name) for function in scan.referrers(addresses, besides))


@pytest.mark.parametrize("target", [-78, -77, -76, 0, 1, 300, 301, SIZE + 54, SIZE + 55, SIZE + 56])
def test_the_scan_keeps_references_into_the_file_but_for_calls_to_a_start(target):
    slot = {501: b"\xff\x24\x25" + (BASE + 1300).to_bytes(4, "little")}
    slot[1300] = (BASE + target).to_bytes(8, "little")
    scan = Sparse(call(207, target) | call(SIZE - 5, target) | slot)
    calls = [200, SIZE - 100] if target not in (0, 300) else []
    wanted = sorted([500, *calls]) if target in range(-77, SIZE + 55) else []
    assert users(scan, target) == wanted
    assert users(scan, target - 1) == users(scan, target + 1) == []


@pytest.mark.parametrize("place", [99, 100, 101, 199, 200, 201])
def test_the_scan_leaves_out_exactly_the_function_that_asks(place):
    program = Sparse(call(place, 777))
    scan, asking = program, program.functions.containing(BASE + 100)
    wanted = [] if place in range(100, 200) else [place // 100 * 100]
    assert users(scan, 777, besides=asking) == wanted


@pytest.mark.parametrize(("place", "wanted"), [(207, [150, 200]), (1250, [150]), (1300, [])])
def test_the_scan_names_a_function_that_encloses_others(place, wanted):
    program = Sparse(call(place, 777))
    program.functions = Functions([*program.functions, Function(BASE + 150, 1150, None, ["150"])])
    assert users(program, 777) == wanted


def test_the_scan_reads_each_byte_about_once_and_a_bounded_piece_at_a_time():
    size = 9 << 20
    program = Sparse({}, size)
    with patch.object(references, "x86_references", wraps=references.x86_references) as scan:
        assert users(program, 1) == []
    sizes = [len(call.args[0].data) for call in scan.call_args_list]
    assert size <= program.scanned < size + 100
    assert max(sizes) < size - 1000


@pytest.mark.parametrize(("size", "scans"), [(32 * 1024 - 1, False), (32 * 1024, True)])
def test_a_small_binary_is_not_scanned(size, scans):
    program = Sparse({}, size)
    found = users(program, 1, besides=program.functions.containing(BASE))
    assert found == ([] if scans else [*range(100, 1200, 100), size - 100])
