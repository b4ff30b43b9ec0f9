"""A damaged binary is read or refused; it never gives a traceback."""

import tempfile
from contextlib import suppress
from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from profref.diagnostics import ProfrefError
from profref.image.intervals import Intervals
from profref.image.listing import disassembly
from profref.image.warnings import binary_warnings
from support.elf_fixtures import FIXTURES, copied, open_image

CASES = [
    *([name] for name in ("dwarf4", "dwarf5", "zstd", "gcc", "lto", "probe13", "parts-probe")),
    ["split5", "split5-first.dwo"],
    ["split4", "split4.package"],
    ["no-id", "no-id.debug"],
]


def read_everything(path, package):
    image = open_image(path, dwp=package)
    list(disassembly(image, source_locations=True, probes=True))
    list(binary_warnings(image))
    for function in image.functions.all():
        image.functions.profile_name(function)
        image.source_at(function.ranges[0][0])
    if image.probes:
        image.probes.of(image.functions.all())


def read_damaged(names, changes):
    """The last of `names` is the file to damage."""
    data = bytearray((FIXTURES / names[-1]).read_bytes())
    for position, value in changes:
        data[position % len(data)] = value
    with tempfile.TemporaryDirectory() as folder:
        binary, damaged = copied(Path(folder), *names), Path(folder, names[-1])
        damaged.write_bytes(data)
        with suppress(ProfrefError):
            read_everything(binary, damaged if damaged.suffix == ".package" else None)


@given(
    st.sampled_from(CASES),
    st.lists(st.tuples(st.integers(0, 2**16), st.integers(0, 255)), min_size=1, max_size=8),
)
def test_changed_bytes(names, changes):
    read_damaged(names, changes)


@given(st.lists(st.tuples(st.integers(0, 30), st.integers(0, 30))), st.integers(0, 30))
def test_intervals_equal_a_scan(ranges, address):
    items = [(start, end, number) for number, (start, end) in enumerate(ranges)]
    intervals = Intervals(items)
    expected = sorted((i for i in items if i[0] <= address < i[1]), key=lambda item: item[0])
    assert intervals.covering(address) == expected
    around = range(*intervals.around(address))
    assert address in around
    assert all(intervals.covering(other) == expected for other in around)
