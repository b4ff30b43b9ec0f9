"""An empty result comes with a warning that names its cause, and no other result has one."""

import pytest

from profref.diagnostics import Diagnostics
from profref.formats.trace import Recording, open_trace
from profref.model.trace import BranchRecord, Sample
from profref.profgen import pipeline
from profref.profgen.options import Options
from support import INPUTS

FIXTURES = INPUTS / "profgen"


def warnings_of(binary, events=None):
    options, diagnostics = Options(), Diagnostics()
    image = pipeline.open_image(FIXTURES / binary, options, diagnostics)
    trace = Recording.of(events or open_trace(FIXTURES / "inline.perfscript", Diagnostics()))
    counters = pipeline.count(trace, image, options).into(diagnostics)
    pipeline.symbolize(counters, image, options).into(diagnostics)
    return {notice.code for notice in diagnostics.warnings} & {"no-samples", "nothing-symbolized"}


@pytest.mark.parametrize(
    ("events", "expected"), [(None, set()), ([Sample((BranchRecord(8, 16),))], {"no-samples"})]
)
def test_samples_that_are_all_elsewhere(events, expected):
    assert warnings_of("inline", events) == expected


def test_sampled_code_without_debug_info(tmp_path):
    # Without its name, the section is not found, and the code stays where it was recorded.
    content = (FIXTURES / "inline").read_bytes()
    (tmp_path / "inline").write_bytes(content.replace(b".debug_info\0", b".other_info\0"))
    assert warnings_of(tmp_path / "inline") == {"nothing-symbolized"}
