"""Trace formats round-trip, and no bytes make a reader raise anything but a clear error."""

import io
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from profref.diagnostics import ProfrefError
from profref.formats.perfdata import write_perfdata
from profref.formats.perfscript import write_perfscript
from profref.model.trace import BRANCH_TYPES, BranchRecord, Comm, Exit, Fork, Lost, Mmap, Sample
from support.traces import read

addresses = st.integers(0, 2**64 - 4096) | st.integers(0x1000, 0x1100)
pids = st.integers(1, 2**22)
names = st.text("abcé /:()[]#", min_size=1, max_size=12).map(lambda text: f"/{text}x")
branch_types = st.integers(0, len(BRANCH_TYPES) - 1)
branches = st.builds(BranchRecord, addresses, addresses, st.booleans(), branch_types)


@st.composite
def samples(draw, least_branches=0, weights=st.just(1)):  # noqa: B008
    stack = tuple(draw(st.lists(addresses, max_size=4)))
    return Sample(
        branches=tuple(draw(st.lists(branches, min_size=least_branches, max_size=4))),
        stack=stack,
        ip=stack[0] if stack else draw(addresses),
        pid=draw(pids),
        weight=draw(weights),
    )


records = st.one_of(
    st.builds(
        Mmap,
        *(pids, addresses, addresses, addresses, names, st.booleans()),
        build_id=st.none(),
        place=st.just(0),
        writable=st.booleans(),
    ),
    st.builds(Comm, pids, names, st.booleans(), st.just(0)),
    st.builds(lambda pid: Fork(pid + 1, pid), pids),
    st.builds(Exit, pids, st.just(0)),
    st.builds(Lost, st.integers(0, 2**64 - 1), st.just(0)),
)


def traces(weights=st.just(1)):  # noqa: B008
    others = st.lists(records | samples(weights=weights), max_size=8)
    return st.tuples(others, samples(1, weights), others).map(lambda t: [*t[0], t[1], *t[2]])


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("traces") / "trace"


def written(write, events, **options):
    out = io.BytesIO()
    write(events, out, **options)
    return out.getvalue()


@given(traces(st.integers(1, 2**64 - 1) | st.just(1)), st.booleans())
def test_perfscript_round_trips(path, events, with_pids):
    path.write_bytes(written(write_perfscript, events, pids=with_pids))
    if not with_pids:
        events = [e._replace(pid=None) if isinstance(e, Sample) else e for e in events]
    assert read(path)[0] == events


@given(traces(st.integers(1, 3)), st.sampled_from(["cycles:u", "a b"]), st.none() | addresses)
def test_perfdata_round_trips(path, events, name, data_address):
    events = [
        e._replace(event=name, data_address=data_address) if isinstance(e, Sample) else e
        for e in events
    ]
    path.write_bytes(written(write_perfdata, events))
    expected = []
    for event in events:
        expected += [event._replace(weight=1)] * event.weight if type(event) is Sample else [event]
    assert read(path)[0] == expected


edits = st.lists(
    st.tuples(
        st.integers(0, 4000),
        st.integers(0, 9),
        st.binary(max_size=8) | st.sampled_from([b"\n", b"\t", b" ", b"/", b"-1\n", b"\xff" * 8]),
    ),
    min_size=1,
    max_size=4,
)


@pytest.mark.parametrize("write", [write_perfscript, write_perfdata])
@given(events=traces(), edits=edits, salvage=st.booleans())
def test_damage_gives_a_clear_error_or_a_full_account(path, write, events, edits, salvage):
    data = bytearray(written(write, events))
    for place, size, content in edits:
        place %= len(data)
        data[place : place + (len(content) if size == 9 else size)] = content
    path.write_bytes(data)
    with suppress(ProfrefError):
        found, diagnostics = read(path, salvage=salvage)
        weight = sum(event.weight for event in found if isinstance(event, Sample))
        assert diagnostics.account.read == weight + diagnostics.account.dropped.total()
        assert salvage or not diagnostics.account.dropped
