"""How contexts are folded, merged and nested."""

from random import Random

import pytest

from profref.diagnostics import UnsupportedError
from profref.model.profile import Frame, FunctionProfile, Location
from profref.profgen import trimming
from profref.profgen.nesting import inline
from profref.profgen.recursion import LONGEST_CONTEXT, fold_recursion


def test_a_merged_context_that_reaches_the_threshold_is_kept():
    for total in 9, 10, 11:
        contexts = {
            (Frame(caller, Location(1)), Frame("f")): FunctionProfile("f", total=part)
            for caller, part in (("a", 5), ("b", total - 5))
        }
        assert len(trimming.merge_cold_contexts(contexts, 10, 1, trim=True)) == (total >= 10)


@pytest.mark.parametrize(("total", "left"), [(3, 0), (5, 0), (6, 1)])
def test_nesting_takes_a_total_no_lower_than_zero(total, left):
    site = Location(1)
    caller = FunctionProfile("f", total, body={site: 5}, calls={site: {"g": 5}})
    inline(caller, site, FunctionProfile("g"))
    assert caller.total == left


def test_folding_removes_adjacent_repeats_shortest_first():
    random = Random(0)
    for _ in range(400):
        calls, longest = random.choices("abc", k=random.randrange(12)), random.randint(-1, 4)
        wanted = list(calls)
        for length in range(1, 7 if longest < 0 else longest + 1):
            at = 0
            while at < len(wanted):
                if wanted[at : at + length] == wanted[at + length : at + 2 * length]:
                    del wanted[at : at + length]
                else:
                    at += 1
        assert fold_recursion(tuple(calls), longest) == tuple(wanted)


def test_the_remedy_for_a_long_context_works():
    assert LONGEST_CONTEXT == 4096
    longest = (*range(64), *range(LONGEST_CONTEXT - 1), 0)
    assert fold_recursion(longest, 65) == longest[64:]
    assert fold_recursion((*range(70), *range(70))) == tuple(range(70))
    assert len(fold_recursion((*longest, 1, 5), 64)) == LONGEST_CONTEXT + 2
    with pytest.raises(UnsupportedError, match="--compress-recursion=64"):
        fold_recursion((*longest, 5), 65)
