"""From a file to placed samples: how the binary may be named and identified in a recording."""

import pytest

from profref.addrspace import rebase
from profref.diagnostics import Diagnostics, InputError
from profref.formats.trace import open_trace
from profref.model.layout import Layout, Segment
from support import traces as t

BUILD_ID = bytes(range(1, 21))
LAYOUT = Layout(("p",), (Segment(0x1000, 0x1000, 0x100, 0x100, True),), True, BUILD_ID)


def as_text(mappings):
    lines = [
        f"PERF_RECORD_MMAP2 42/42: [{start:#x}(0x1000) @ 0x1000"
        f" {f'<{build_id.hex()}>' if build_id else '08:01 7 0'}]: {rights} {path}\n"
        for start, rights, path, build_id in mappings
    ]
    return "".join([*lines, "PERF_RECORD_LOST lost 37\n 71044 0x71055/0x71040/P/-/-/3/\n"]).encode()


def as_perf_data(mappings):
    records = [
        t.mmap2(42, start, 0x1000, 0x1000, path, rights=5 if "x" in rights else 3, build_id=found)
        for start, rights, path, found in mappings
    ]
    sample = t.u64(0x71044) + t.branch_stack([(0x71055, 0x71040, False)])
    records += [t.record(2, t.u64(1, 37)), t.record(9, sample)]
    return t.perf_file([t.attribute(t.IP | t.BRANCH_STACK)], records)


@pytest.fixture(params=[as_text, as_perf_data])
def place(request, tmp_path):
    def place(*mappings):
        (tmp_path / "trace").write_bytes(request.param(mappings))
        diagnostics = Diagnostics()
        placed = rebase(open_trace(tmp_path / "trace", diagnostics), LAYOUT, diagnostics)
        return [bias for _, bias in placed], " ".join(w.text for w in diagnostics.warnings)

    return place


@pytest.mark.parametrize(
    ("path", "build_id"),
    [("/my äpp/p", b""), ("/a/p (deleted)", b""), ("/a/p", BUILD_ID), ("/a/p.old", BUILD_ID)],
)
def test_the_binary_is_found_and_losses_are_reported(place, path, build_id):
    biases, warnings = place((0x71000, "r-xp", path, build_id))
    assert biases == [0x70000]
    assert "lost 37" in warnings


def test_a_data_mapping_moves_nothing(place):
    assert place((0x71000, "r-xp", "/a/p", b""), (0x91000, "rw-p", "/a/p", b""))[0] == [0x70000]


def test_a_renamed_pie_gets_the_mapped_names(place):
    biases, warnings = place((0x71000, "r-xp", "/a/p.old", b""))
    assert biases == []
    assert "p.old" in warnings


def test_a_wrong_build_id_is_refused(place):
    with pytest.raises(InputError, match="build id"):
        place((0x71000, "r-xp", "/a/p", b"\xff" * 20))
