"""Offsets change nothing, counts add, and the perf2bolt formats lose nothing."""

import io
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from profref.bolt import pipeline
from profref.bolt.offsets import signed
from profref.bolt.options import Options
from profref.diagnostics import Diagnostics
from profref.formats.fdata import read_fdata, write_fdata
from profref.formats.preaggregated import read_preaggregated, write_preaggregated
from profref.formats.trace import Recording
from profref.model.fdata import Edge, Fdata, Location, Taken
from profref.model.trace import BranchRecord, Mmap, Sample
from support.bolt import FIXTURES, convert_events, events_of


def moved(event, distance):
    if not isinstance(event, Sample):
        return event

    def move(address):
        return None if address is None else (address + distance) % 2**64

    branches = tuple(
        b._replace(source=move(b.source), target=move(b.target)) for b in event.branches
    )
    return event._replace(
        ip=move(event.ip), branches=branches, data_address=move(event.data_address)
    )


@pytest.mark.parametrize(
    ("binary", "trace", "flags"),
    [
        ("walk", "mispredicted.data", []),
        ("walk", "basic.data", ["--ba"]),
        ("walk", "loads.data", []),
        ("vmlinux", "kernel.data", []),
        ("bat", "bat.data", []),
    ],
)
@given(distance=st.integers(0, 2**64 - 1))
def test_a_custom_offset_undoes_any_shift(binary, trace, flags, distance):
    events = events_of(trace)
    expected = convert_events(binary, events, *flags)
    shifted = [moved(event, distance) for event in events]
    offset = f"--custom_offset={signed(-distance)}"
    assert convert_events(binary, shifted, offset, *flags) == expected
    assert expected.fdata.total


@given(slide=st.integers(-8, 500).map(lambda steps: steps << 21))
def test_a_kernels_slide_is_found(slide):
    events = events_of("kernel.data")
    slid = [
        replace(e, start=e.start + slide, file_offset=e.file_offset + slide)
        if isinstance(e, Mmap)
        else moved(e, slide)
        for e in events
    ]
    assert convert_events("vmlinux", slid) == convert_events("vmlinux", events)


def test_a_kernel_needs_no_mmap_record():
    events = events_of("kernel.data")
    samples = [event for event in events if isinstance(event, Sample)]
    assert convert_events("vmlinux", samples) == convert_events("vmlinux", events)


# Any byte of blocks.S, and some on either side.
addresses = st.integers(0x20FFF8, 0x2100F0)
records = st.builds(BranchRecord, addresses, addresses, st.booleans())
samples = st.lists(
    st.builds(
        Sample, st.lists(records, min_size=1, max_size=6).map(tuple), weight=st.integers(1, 3)
    ),
    min_size=1,
    max_size=8,
)


def branches(events):
    return convert_events("blocks", events, "--custom_offset=0").fdata.branches


@given(samples, samples)
def test_profiles_add(first, second):
    one, other = branches(first), branches(second)
    total = {e: one.get(e, Taken()).plus(other.get(e, Taken())) for e in {*one, *other}}
    assert branches(first + second) == total


@given(samples)
def test_a_weight_equals_copies(events):
    copies = [sample._replace(weight=1) for sample in events for _ in range(sample.weight)]
    assert branches(events) == branches(copies)


def written(write, value, folder):
    out = io.BytesIO()
    write(value, out)
    (folder / "file").write_bytes(out.getvalue())
    return folder / "file"


@given(events=samples)
def test_preaggregating_keeps_the_profile(tmp_path_factory, events):
    options, diagnostics = Options(custom_offset=0), Diagnostics()
    program = pipeline.open_program(FIXTURES / "blocks", options, diagnostics)
    aggregate = pipeline.count(Recording.of(events), program, options).into(diagnostics)
    path = written(write_preaggregated, aggregate, tmp_path_factory.getbasetemp())
    again = pipeline.attribute(
        read_preaggregated(path), program, options, diagnostics.account
    ).into(diagnostics)
    assert again.fdata.branches == branches(events)


counts = st.integers(0, 2**64 - 1)
locations = st.builds(Location, st.text("ab \\/@.[é\udcff", max_size=6), counts)
edges = st.builds(Edge, locations, locations)
profiles = st.builds(
    Fdata,
    st.dictionaries(edges, st.builds(Taken, counts, counts), max_size=5),
    st.dictionaries(edges, counts, max_size=3),
    bolted=st.booleans(),
) | st.builds(
    Fdata,
    hits=st.dictionaries(locations, counts, max_size=5),
    basic=st.just(True),
    events=st.frozensets(st.sampled_from(["cycles:u:", "cpu-clock"])),
    bolted=st.booleans(),
)


@given(fdata=profiles)
def test_fdata_round_trip(tmp_path_factory, fdata):
    assert read_fdata(written(write_fdata, fdata, tmp_path_factory.getbasetemp())) == fdata
