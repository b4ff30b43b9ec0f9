"""Rules that need no binary. Each expectation is worked out from the rule's statement."""

import pytest

from profref.diagnostics import UnsupportedError
from profref.model.profile import Attribute, Frame, FunctionProfile, Location
from profref.profgen import discriminators
from profref.profgen.context_tree import build_tree, flatten_tree
from profref.profgen.nesting import inline
from profref.profgen.options import Options
from profref.profgen.preinliner import PreInliner, size_budget
from profref.profgen.ranges import flatten
from profref.profgen.recursion import LONGEST_CONTEXT, fold_recursion, innermost
from profref.profgen.thresholds import Thresholds


@pytest.mark.parametrize(
    ("calls", "longest", "folded"),
    [
        ("abc", -1, "abc"),
        ("aaab", -1, "ab"),
        ("aaab", 0, "aaab"),
        ("abbcbcd", -1, "abcd"),
        ("abbcbcd", 1, "abcbcd"),
        ("ababcbc", 2, "abc"),
        ("abcabc", 2, "abcabc"),
        ("abcabc", 3, "abc"),
        ("abcab", -1, "abcab"),
    ],
)
def test_folding(calls, longest, folded):
    assert "".join(fold_recursion(tuple(calls), longest)) == folded


def test_deep_recursion_folds_and_a_long_context_is_refused():
    assert fold_recursion((1, 2, 3) * 40_000) == (1, 2, 3)
    with pytest.raises(UnsupportedError, match="frames; the limit is"):
        fold_recursion((*range(LONGEST_CONTEXT), 0))


def test_depth_keeps_the_innermost():
    assert [innermost((1, 2), depth) for depth in (-1, 0, 1, 3)] == [(1, 2), (), (2,), (1, 2)]


@pytest.mark.parametrize(
    ("packed", "base", "factor"),
    [
        (0, 0, 1),
        (3 << 1, 3, 1),
        (4 << 1 << 1 | 1, 0, 4),
        (2 << 1 << 7 | 31 << 1, 31, 2),
        (5 << 1 << 14 | 127 << 7 | 1 << 6 | 31 << 1, 4095, 5),
        (0b111, 0, 1),
        (0xFFFF << 3 | 0b111, 0xFFFF, 1),
        (1 << 28 | 5 << 16 | 9 << 3 | 0b111, 5, 1),
    ],
)
def test_discriminators(packed, base, factor):
    raw = Location(7, packed)
    assert discriminators.decode(raw, False) == (Location(7, base), factor)
    assert discriminators.decode(raw, True) == (raw, 1)


def test_overlapping_ranges_add_and_zeros_fill_the_rest():
    assert list(flatten({(2, 5): 10, (5, 6): 1, (20, 20): 3}, [(0, 9)])) == [
        ((0, 1), 0),
        ((2, 4), 10),
        ((5, 5), 11),
        ((6, 6), 1),
        ((7, 9), 0),
        ((20, 20), 3),
    ]


def test_an_inlinee_takes_the_place_of_its_call():
    site = Location(2)
    caller = FunctionProfile("f", total=50, body={site: 9}, calls={site: {"g": 6, "h": 3}})
    inline(caller, site, FunctionProfile("g", total=100))
    assert (caller.total, caller.body, caller.calls) == (144, {site: 3}, {site: {"h": 3}})
    inline(caller, site, FunctionProfile("h", total=10))
    assert (caller.total, caller.body, caller.calls) == (151, {}, {})


def test_the_budget_is_twelve_times_the_size_within_limits():
    assert [size_budget(size, Options()) for size in (1, 10, 10**6)] == [100, 120, 50_000]


def test_promoting_a_recursive_context_loses_the_deeper_ones():
    # llvm-profgen 22 gives 11 for this profile, with --llvm-sample-profile.
    call = Frame("f", Location(1))
    contexts = {(call,) * n + (Frame("f"),): FunctionProfile("f", total=10**n) for n in range(5)}
    root = build_tree(contexts, Options())
    PreInliner(root, lambda _: 1, Thresholds(10**9, 10**9, 10**9), Options()).run()
    (base,) = flatten_tree(root).values()
    assert (base.total, base.attributes) == (11, Attribute.NONE)
