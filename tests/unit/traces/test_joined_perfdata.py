"""Recordings that `cat` has joined. The second one must not vanish in silence."""

import gzip

import pytest

from profref.diagnostics import InputError
from support import traces as t

EVENTS = [t.attribute(t.IP | t.BRANCH_STACK)]
RECORDS = [t.record(9, t.u64(0x1044) + t.branch_stack([(0x1055, 0x1040, False)]))] * 500
FORMS = {
    "file": t.perf_file(EVENTS, RECORDS),
    "file with features": t.perf_file(EVENTS, RECORDS, {3: t.i32(8) + b"machine\0"}),
    "pipe": t.perf_pipe(EVENTS, RECORDS),
}


def read(folder, content, **options):
    (folder / "perf.data").write_bytes(content)
    return t.read(folder / "perf.data", **options)


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("second", ["file", "pipe"])
@pytest.mark.parametrize("first", FORMS)
def test_a_second_recording_is_refused_where_it_starts(tmp_path, first, second, pack):
    with pytest.raises(InputError, match="a second recording starts here") as refusal:
        read(tmp_path, pack(FORMS[first]) + pack(FORMS[second]))
    assert refusal.value.offset == len(FORMS[first])


def test_text_after_a_recording_is_refused(tmp_path):
    with pytest.raises(InputError, match="a second recording starts here"):
        read(tmp_path, FORMS["file"] + b" 1044 0x1055/0x1040/P/-/-/0\n")


@pytest.mark.parametrize("first", FORMS)
def test_salvage_keeps_the_first_recording_and_warns(tmp_path, first):
    events, diagnostics = read(tmp_path, FORMS[first] + FORMS["file"], salvage=True)
    assert (len(events), t.codes(diagnostics)) == (len(RECORDS), ["salvaged"])


def test_padding_is_no_recording(tmp_path):
    events, diagnostics = read(tmp_path, FORMS["file"] + bytes(512))
    assert (len(events), t.codes(diagnostics)) == (len(RECORDS), [])
