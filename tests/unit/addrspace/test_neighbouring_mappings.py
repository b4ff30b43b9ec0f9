"""What a mapping next to the binary's does to its placement."""

import pytest

from profref.addrspace import rebase
from profref.diagnostics import Diagnostics, InputError
from profref.formats.trace import Trace
from profref.model.layout import Layout, Segment
from profref.model.trace import BranchRecord, Mmap, Sample

BIAS = 0x5500_0000_0000

LAYOUT = Layout(("prog",), (Segment(0x2000, 0x2000, 0x1000, 0x1000, True),), relocatable=True)


def place(*events):
    diagnostics = Diagnostics()
    placed = rebase(Trace.of(events, diagnostics), LAYOUT, diagnostics)
    return [bias for _, bias in placed], {w.code: w.text for w in diagnostics.warnings}


def page(offset, path="/prog", bias=BIAS):
    return Mmap(1, bias + offset, 0x1000, offset, path)


def test_a_mapping_outside_the_segment_must_start_where_the_last_one_ended():
    sample = Sample((BranchRecord(BIAS + 0x2008, BIAS + 0x2000),))
    assert place(page(0x2000), page(0x3000), sample) == ([BIAS], {})
    for offset in 0x1000, 0x4000:
        with pytest.raises(InputError):
            place(page(0x2000), page(offset))


def test_another_file_leaves_the_binary_loaded_if_it_only_touches_it():
    sample = Sample((BranchRecord(BIAS + 0x2008, BIAS + 0x2000),), pid=1)
    assert place(page(0x2000), page(0x1000, "/a"), page(0x3000, "/b"), sample) == ([BIAS], {})


@pytest.mark.parametrize(("files", "ending"), [(11, "10"), (12, "10, 11"), (13, "10, 11, ...")])
def test_twelve_other_files_are_listed(files, ending):
    _, warnings = place(*(page(0x1000 * n, f"/{n}") for n in range(files)))
    assert warnings["other-names"].endswith(f": 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, {ending}")
