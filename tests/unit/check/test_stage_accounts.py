"""A stage changes no argument, and returns its own account."""

from copy import deepcopy

import pytest

from profaudit.converters import reference_for
from profaudit.converters.case import Case
from profaudit.converters.reference import Alteration
from profaudit.tools import ToolKind
from profref.diagnostics import Diagnostics
from profref.formats.trace import Recording
from profref.profgen import pipeline
from profref.profgen.options import Options
from support.gate import LINE_STACKS


def test_a_stage_gives_the_same_account_twice():
    options, of_image = Options(), Diagnostics()
    image = pipeline.open_image(LINE_STACKS[0], options, of_image)
    counters = pipeline.count(Recording(LINE_STACKS[1]), image, options).value
    raw = pipeline.symbolize(counters, image, options).value
    before = deepcopy((of_image, counters, raw))
    for stage in (
        lambda: pipeline.count(Recording(LINE_STACKS[1]), image, options),
        lambda: pipeline.symbolize(counters, image, options),
        lambda: pipeline.finish(raw, counters, image, options),
    ):
        first, second = stage(), stage()
        assert first.diagnostics.account.tallies
        assert first == second
    assert (of_image, counters, raw) == before


@pytest.mark.parametrize("kind", ToolKind)
def test_a_rerun_leaves_the_account_as_it_was(kind):
    reference = reference_for(Case(*LINE_STACKS), kind)
    reference.compute(reference.product)
    before = deepcopy(reference.diagnostics.account)
    for stage in reference.stages:
        reference.compute(stage)
    rerun = reference.altered(Alteration(events=iter))
    rerun.compute(rerun.product)
    assert before.read == rerun.diagnostics.account.read > 0
    assert reference.diagnostics.account == before
