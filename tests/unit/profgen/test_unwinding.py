"""From stacks and branch records to counters. Expectations follow each rule's statement."""

from functools import cache, partial
from types import SimpleNamespace

import pytest

from profref.diagnostics import Diagnostics
from profref.formats.trace import Recording
from profref.image.arch import Kind
from profref.model.counters import EXTERNAL, Counters
from profref.model.trace import BranchRecord, Sample
from profref.profgen import pipeline, ranges, samples
from profref.profgen.counting import FlatCounter
from profref.profgen.options import Options
from profref.profgen.tail_calls import TailCalls
from profref.profgen.unwinder import Unwinder, context_of
from support import INPUTS

# In `calls`: `_start` calls `run`, which calls `walk`, whose loop calls `even`.
EVEN, WALK, LOOP, BACK_EDGE = 0x201340, 0x2013B0, 0x2013E0, 0x2013FA
CALLS_EVEN, CALLS_WALK, CALLS_RUN = 0x2013F3, 0x20143C, 0x201488
AFTER_EVEN, AFTER_WALK, AFTER_RUN = 0x2013F5, 0x201441, 0x20148D
EVEN_RETURNS = 0x201353


@cache
def image(name="calls"):
    return pipeline.open_image(INPUTS / "profgen" / name, Options(), Diagnostics())


@pytest.mark.parametrize(
    ("external_leaf", "returns", "sites"),
    [
        (False, [EXTERNAL], ()),
        (False, [AFTER_WALK, EXTERNAL, EXTERNAL], (CALLS_WALK,)),
        (False, [AFTER_WALK, AFTER_RUN, EXTERNAL], (CALLS_RUN, CALLS_WALK)),
        (False, [EXTERNAL, EXTERNAL, AFTER_RUN], (CALLS_RUN, EXTERNAL)),
        (True, [EXTERNAL, AFTER_RUN], (CALLS_RUN,)),
    ],
)
def test_external_frames_merge_and_the_outermost_is_dropped(external_leaf, returns, sites):
    assert samples.walk_stack(
        external_leaf, returns, partial(samples.call_before, image=image())
    ) == (sites, None)


def counted(stack, *records, name="calls"):
    diagnostics = Diagnostics()
    sample = Sample(tuple(BranchRecord(*record) for record in records), stack=stack)
    trace = Recording.of([sample])
    return pipeline.count(trace, image(name), Options()).into(diagnostics), diagnostics


def test_external_frames_under_an_external_leaf_are_that_leaf():
    stack, records = (8, AFTER_EVEN, AFTER_WALK), ((CALLS_EVEN, 8), (BACK_EDGE, LOOP))
    wanted, diagnostics = counted(stack, *records)
    assert [len(context) for context in wanted.contexts] == [2]
    assert counted((8, 9, *stack[1:]), *records)[0] == wanted
    assert "caller-without-debug-info" not in diagnostics.account.tallies


def unwound(sites, *branches):
    unwinder = Unwinder(image())
    unwinder.unwind(sites, branches, 1)
    return {context_of(stack): counters for stack, counters in unwinder.finish().counters.items()}


def test_a_branch_from_external_code_has_no_context():
    assert unwound((CALLS_WALK,), (EXTERNAL, WALK)) == {(): Counters({}, {(EXTERNAL, WALK): 1})}


def test_a_return_to_no_call_leaves_no_call_site():
    assert list(unwound((CALLS_WALK,), (EVEN_RETURNS, LOOP))) == [(CALLS_WALK,)]


def test_external_code_that_is_entered_and_never_left_breaks_the_trace():
    found = unwound((CALLS_WALK,), (BACK_EDGE, LOOP), (BACK_EDGE, EXTERNAL), (BACK_EDGE, LOOP))
    assert {context: dict(counters.branches) for context, counters in found.items()} == {
        (CALLS_WALK,): {(BACK_EDGE, LOOP): 1},
        (): {(BACK_EDGE, LOOP): 1},
    }


def test_only_a_call_can_be_missing_from_the_stack():
    _, diagnostics = counted((LOOP, AFTER_WALK), (CALLS_EVEN - 2, LOOP))
    assert diagnostics.account.tallies["call-not-on-stack"] == 0


@pytest.mark.parametrize("weight", [0, 1, 2])
def test_a_weight_multiplies_every_pair(weight):
    counter = FlatCounter()
    counter.add([(1, 2), (3, 4)], weight)
    assert (counter.newest[1, 2], counter.pairs[(1, 2), (3, 4)]) == (weight, weight)


@pytest.mark.parametrize(
    ("span", "codes"),
    [
        ((EXTERNAL, EXTERNAL), []),
        ((EVEN, EVEN_RETURNS), []),
        ((EVEN, EVEN_RETURNS + 1), ["ends-off-branch", "crosses-functions", "impossible-range"]),
        ((EVEN, EXTERNAL), ["ends-off-branch"]),
        ((EXTERNAL, EVEN_RETURNS), ["ends-off-branch", "outside-functions"]),
    ],
)
def test_what_is_odd_about_a_range(span, codes):
    diagnostics = Diagnostics()
    ranges.report_odd_ranges({span: 1}, image(), diagnostics, detailed=False)
    found = [notice.code.removeprefix("range-") for notice in diagnostics.warnings]
    assert sorted(found) == sorted(codes)


def test_a_tail_call_needs_a_call_a_jump_and_functions_at_their_ends():
    """Function N holds the addresses from 100 N; 0 to 99 are in none, and 101 is no instruction."""
    kinds = {1: Kind.JUMP, 102: Kind.JUMP, 301: Kind.CALL, 302: Kind.PLAIN}
    fake = SimpleNamespace(
        code=SimpleNamespace(
            at=lambda a: SimpleNamespace(kind=kinds[a], target=200) if a in kinds else None
        ),
        functions=SimpleNamespace(
            range_at=lambda a: SimpleNamespace(function=a // 100) if a >= 100 else None
        ),
    )
    branches = (1, 200), (101, 200), (102, 2), (102, 200), (301, 100), (302, 100)
    tail_calls = TailCalls(branches, fake, 9)
    assert [tail_calls.restore((site,), 200) for site in (301, 302)] == [(301, 102), (302,)]


@pytest.mark.parametrize("bias", [7, -EVEN - 7, 2**64 - 7])
def test_an_address_is_rebased_in_64_bits(bias):
    assert samples.elf_address((EVEN + bias) % 2**64, bias, image()) == EVEN
    assert samples.elf_address((EVEN + bias + 2**63) % 2**64, bias, image()) == EXTERNAL
