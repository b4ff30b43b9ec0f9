"""Parsing on a second core gives the same events, account, warnings and errors."""

from unittest.mock import patch

import pytest

from profref.diagnostics import Diagnostics, InputError, ResourceError
from profref.fast import parallel, read_ahead, reading
from profref.formats import source
from profref.formats.trace import Recording
from support import INPUTS

CLEAN = (INPUTS / "basic" / "line.stacks.perfscript").read_text()
LAST = CLEAN.rindex("0x")


def outcome(path, salvage, size):
    diagnostics, events = Diagnostics(), []
    with (
        patch.object(reading, "READ_AHEAD_SIZE", size),
        patch.object(source, "BLOCK_SIZE", 2048),
        patch.object(read_ahead, "_BATCH", 7),
        patch.object(parallel, "usable_cores", lambda: 2),
    ):
        try:
            kinds = {"need_branches": True, "takes_stacks": False}
            events.extend(reading.BulkReading(Recording(path, salvage), diagnostics, **kinds).trace)
        except InputError as error:
            return events, diagnostics, error.line, str(error)
    return events, diagnostics


@pytest.mark.parametrize("salvage", [False, True])
@pytest.mark.parametrize(
    "text",
    [CLEAN, CLEAN.rstrip(), f"{CLEAN}# note\r\n{CLEAN}", f"{CLEAN[:LAST]}0xzz\n\n{CLEAN}"],
    ids=["clean", "no-newline", "comment", "damaged"],
)
def test_it_equals_reading_in_place(tmp_path, text, salvage):
    (path := tmp_path / "trace").write_text(text)
    assert outcome(path, salvage, 0) == outcome(path, salvage, 10**9)


def test_a_reader_that_dies_is_an_error(tmp_path):
    (path := tmp_path / "trace").write_text(CLEAN)
    with patch.object(read_ahead, "_batches", lambda *_: iter(())), pytest.raises(ResourceError):
        outcome(path, False, 0)
