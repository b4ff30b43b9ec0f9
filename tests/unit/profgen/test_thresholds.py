"""Defaults, the hottest count and density, each against its definition."""

from dataclasses import asdict

import pytest

from profref.diagnostics import Diagnostics
from profref.model.profile import Frame, FunctionProfile, Location, Profile
from profref.profgen import density
from profref.profgen.options import Options
from profref.profgen.thresholds import thresholds_of


def test_defaults_are_llvm_profgens():
    """As LLVM declares them. Every other switch is off."""
    theirs = {
        "cutoff_hot": 990_000,
        "cutoff_cold": 999_999,
        "max_search_depth": 4_294_967_294,
        "hot_inline_threshold": 1500,
        "cold_inline_threshold": 0,
        "previous_inlining_multiplier": 100,
        "inline_growth_limit": 12,
        "inline_limit_min": 100,
        "max_cold_context_depth": 1,
        "profile_density_threshold": 50,
        "profile_density_cutoff_hot": 990_000,
        "compress_recursion": -1,
        "max_context_depth": -1,
        "max_unsymbolized_context_depth": -1,
    }
    switches = "infer_missing_frames preinliner use_context_cost sort_call_cycles nest_contexts"
    theirs |= dict.fromkeys([*switches.split(), "use_offset"], True)
    ours = {name: value for name, value in asdict(Options()).items() if isinstance(value, int)}
    assert ours == dict.fromkeys(ours, False) | theirs


def profile_of(*bodies):
    functions = {
        (Frame(str(n)),): FunctionProfile(
            str(n), body={Location(at): c for at, c in enumerate(body)}
        )
        for n, body in enumerate(bodies)
    }
    return Profile(functions)


@pytest.mark.parametrize(("first", "hottest"), [(100_000, 100_000), (99_999, 90_000)])
def test_the_hottest_count_is_that_of_the_top_tenth(first, hottest):
    profile = profile_of([first, *[90_000] * 10, 100_000 - first])
    assert thresholds_of(profile, Options()).hottest == hottest


@pytest.mark.parametrize(
    ("cutoff", "wanted"), [(0, 0), (1, 600_000), (600_000, 600_000), (600_001, 399_999 / 2)]
)
def test_density_is_that_of_the_last_function_needed(cutoff, wanted):
    profile = profile_of([399_998, 1], [], [600_000], [1])
    assert density.density_of(profile, cutoff) == wanted
    assert density.density_of(profile, 1_000_000) == 1
    assert density.density_of(profile_of([10**7], [1]), 1_000_000) == 1


def test_advice_is_for_a_density_below_the_threshold():
    diagnostics = Diagnostics()
    for found in 0.0, 1.0, 2.5, 2.6:
        density.advise(found, 2.5, diagnostics)
    assert [notice.code for notice in diagnostics.warnings] == ["no-density", "low-density"]
    assert "2.5x more" in diagnostics.warnings[1].text
