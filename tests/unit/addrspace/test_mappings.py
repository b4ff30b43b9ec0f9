"""Each rule about one mmap record, against the sets of bytes that it speaks of."""

from dataclasses import replace
from itertools import product

import pytest

from profref.addrspace import mappings
from profref.addrspace.mappings import InconsistentMappingError, Load
from profref.model.layout import Layout, Segment
from profref.model.trace import Mmap

BIAS = 0x5555_5555_7000
TEXT = Segment(0x7100, 0x3100, 0x1F00, 0x1F00, executable=True)
FAR = Segment(0x3_7000, 0x7000, 0x3000, 0x3000, executable=True)
DATA = Segment(0x5_B000, 0xB000, 0x1000, 0x1000, executable=False)
LAYOUT = Layout(("prog",), (TEXT, FAR, DATA), relocatable=True)


def mapped(offset, size=0x1000, segment=TEXT, bias=BIAS, **fields):
    start = bias + segment.address - segment.file_offset + offset
    return Mmap(1, start, size, offset, "/prog", **fields)


def test_a_mapping_shows_a_segment_if_they_share_a_byte():
    pages = range(0x3000, 0x5000)
    edges = [edge + step for edge in (0x3000, 0x3100, 0x5000) for step in (-1, 0, 1)]
    for start, end in product([0, 0x1001, *edges], [*edges, 0x9000]):
        if start < end:
            shared = range(max(start, pages.start), min(end, pages.stop))
            mapping = mapped(start, end - start)
            assert mappings.shows(mapping, TEXT) == bool(shared)
            has_start = bool(shared) and start not in range(0x3101, 0x9000)
            assert mappings.shows_start(mapping, TEXT) == has_start


@pytest.mark.parametrize("segment", [TEXT, FAR])
@pytest.mark.parametrize("page", [0, 0x1000])
def test_any_page_of_code_may_come_first(segment, page):
    mapping = mapped(segment.file_offset // 0x1000 * 0x1000 + page, segment=segment)
    assert mappings.load_after(mapping, None, LAYOUT) == (BIAS, mapping.start + 0x1000)


def test_a_mapping_of_the_whole_file_is_placed_by_the_first_segment():
    assert mappings.load_after(mapped(0, 0xC000), Load(0, 0), LAYOUT).bias == BIAS


@pytest.mark.parametrize("shift", [-0x1000, 0, 0x1000])
@pytest.mark.parametrize("writable", [False, True])
def test_a_load_continues_only_at_its_own_bias(shift, writable):
    load = Load(BIAS + shift, 0)
    code, data = (mapped(s.file_offset, segment=s, writable=writable) for s in (FAR, DATA))
    assert mappings.continues(code, load, LAYOUT) == (shift == 0)
    assert mappings.continues(data, load, LAYOUT) == (shift == 0 and writable)


@pytest.mark.parametrize(
    ("offset", "message"), [(0x2000, "File offset not found"), (0x5000, "not loaded by")]
)
def test_a_mapping_of_no_code_starts_no_load(offset, message):
    with pytest.raises(InconsistentMappingError, match=message):
        mappings.load_after(mapped(offset), None, LAYOUT)


@pytest.mark.parametrize("offset", [-1, 0, 1, 0x2FFF, 0x3000, 0x3001, 2**40])
def test_the_kernels_symbol_counts_only_inside_its_mapping(offset):
    start = 0x1_7000
    mapping = Mmap(-1, start, 0x3000, start + offset, "[kernel.kallsyms]_text")
    wanted = start + offset - 0x7123 if offset in range(0x3000) else start - 0x7000
    for anchor, bias in ("_text", wanted), ("_stext", start - 0x7000):
        assert mappings.kernel_bias(mapping, replace(LAYOUT, anchors=((anchor, 0x7123),))) == bias


LONG = bytes(range(1, 33))


@pytest.mark.parametrize(
    ("recorded", "ours", "agree"),
    [
        (LONG[:20], LONG, True),
        (LONG[:19], LONG, False),
        (b"\x05\0\0", b"\x05\0", True),
        (b"\x04", b"\x05", False),
        (b"\x06", b"\x05", False),
        (bytes(20), LONG, None),
        (None, LONG, None),
        (LONG[:20], None, None),
    ],
)
def test_build_ids_decide_and_else_names_do(recorded, ours, agree):
    mapping, layout = mapped(0, build_id=recorded), replace(LAYOUT, build_id=ours)
    assert mappings.build_ids_agree(mapping, layout) is agree
    assert mappings.is_of(mapping, layout) is (agree is not False)
    assert mappings.is_of(replace(mapping, path="/other"), layout) is (agree is True)
