"""What `fit` says that clang does with a profile, held against clang's own remarks."""

import re
import runpy
from itertools import product

import pytest

from profaudit import api
from profaudit.fit.renames import base_name
from profaudit.results.fit import Fate, FitVerdict, Weights
from support import ROOT, require
from support.fitting import (
    LINE,
    PROBE,
    SOURCE,
    compiled,
    edited,
    recorded,
    sample_profile,
    succeed,
)

applied_by_clang = runpy.run_path(str(ROOT / "tools/consumers.py"))["applied_by_clang"]

MODES = {"line": LINE, "probe": PROBE, "context": PROBE}
FRAMES = "-fno-omit-frame-pointer"
NEW_BRANCH = "  unsigned sum = 0;", "  unsigned sum = 0; if (n == 999) note(n);"


@pytest.fixture(scope="module")
def profiles(tmp_path_factory):
    """Each with the sum of the counts that clang applies to the unchanged source."""
    found = {}
    for mode, flag in MODES.items():
        binary = compiled(tmp_path_factory.mktemp(mode), SOURCE, flag, FRAMES)
        is_context = mode == "context"
        flags = ["--gen-cs-nested-profile=0", "--csspgo-preinliner=0"] * is_context
        trace = recorded(binary, *["--stacks"] * is_context)
        profile = sample_profile(binary, trace, "--format=text", *flags)
        found[mode] = profile, applied(binary.parent, profile, flag)
    assert "[" in found["context"][0].read_text()
    return found


def applied(folder, profile, *flags):
    return applied_by_clang(["clang-22", "-O1", "-g", *flags, "app.c"], profile, folder)


def reasons(result):
    known = (each for each in result.misfits if not each.weights.unknown)
    return {base_name(each.function): (each.reason, base_name(each.new_name)) for each in known}


@pytest.fixture
def fit(profiles, tmp_path):
    def fit_and_compare(mode, source):
        profile, whole = profiles[mode]
        result = api.fit(compiled(tmp_path, source, MODES[mode], FRAMES), profile)
        dropped = 1 - applied(tmp_path, profile, MODES[mode]) / whole
        ours = result.weights.share(Fate.LOST) + result.weights.share(Fate.GUESSED)
        # clang has no remark for a line that holds only a branch, and `fit` weighs those too.
        margin = 0.07 if dropped else 0
        assert ours - margin <= dropped <= ours + result.weights.share(Fate.MISPLACED) + margin
        return result

    return fit_and_compare


@pytest.mark.parametrize("mode", MODES)
def test_lines_between_functions_change_nothing(fit, mode):
    assert fit(mode, edited("\nOUTLINED", "\n\n\nOUTLINED")).weights.share(Fate.EXACT) == 1


@pytest.mark.parametrize("mode", MODES)
def test_a_function_that_is_now_inlined_everywhere_is_not_gone(profiles, tmp_path, mode):
    binary = compiled(tmp_path, edited("OUTLINED static", "static"), MODES[mode])
    assert "step" not in succeed(require("nm"), binary).stdout
    result = api.fit(binary, profiles[mode][0])
    assert result.passed
    assert reasons(result) == {}


@pytest.mark.parametrize(
    ("mode", "name"),
    [*((mode, "fill") for mode in MODES), ("line", "scramble"), ("probe", "scramble")],
)
def test_a_renamed_function_loses_its_counts(fit, mode, name):
    result = fit(mode, edited(name, "other"))
    assert reasons(result) == {name: ("renamed", "other")}
    assert not result.passed


@pytest.mark.parametrize("mode", MODES)
def test_a_function_that_is_gone_has_no_new_name(fit, mode):
    result = fit(mode, edited("    note(x);", "    sink = x;", "void note", "static void note"))
    assert reasons(result)["note"] == ("gone", "")


@pytest.mark.parametrize("mode", ["probe", "context"])
def test_a_new_branch_changes_the_checksum(fit, mode):
    result = fit(mode, edited(*NEW_BRANCH))
    assert reasons(result) == {"fill": ("checksum-changed", "")}
    assert result.weights.guessed == result.misfits[0].weights.total
    assert result.exit_status == 1


def test_probes_do_not_mind_new_lines(fit):
    assert fit("probe", edited("{\n", "{\n\n")).weights.share(Fate.EXACT) == 1


@pytest.mark.parametrize(
    ("old", "new", "function", "place", "shift"),
    [
        ("  x = scramble", "\n\n\n\n\n  x = scramble", "step", "6", 5),
        ("  unsigned sum = 0;\n", "  unsigned sum = 0;\n\n", "fill", "2", 1),
        ("  }\n\n  x =", "  }\n  x =", "step", "6", -1),
    ],
)
def test_lines_that_moved(fit, old, new, function, place, shift):
    result = fit("line", edited(old, new))
    misfit = result.misfits[0]
    assert (misfit.function, misfit.reason) == (function, "lines-moved")
    assert (misfit.place, misfit.shift) == (place, shift)
    assert not result.passed


@pytest.mark.parametrize("call", ["x = blend(x);", "x += 2;"])
def test_an_inlinee_whose_call_is_gone_is_lost(fit, call):
    blend = "static unsigned blend(unsigned x) { return x * sink; }\nOUTLINED void note"
    moved = "sink = scramble(fill(round + 30));"
    source = edited(
        *("x = scramble(x);", call, "OUTLINED void note", blend, "sink = fill(round + 30);", moved)
    )
    assert reasons(fit("line", source)) == {"step": ("call-changed", "")}


@pytest.mark.parametrize(
    ("mode", "flags"),
    [*product(MODES, [["--extbinary"], ["--extbinary", "--use-md5"]]), ("line", ["--binary"])],
)
def test_every_format_gives_the_answer_of_text(profiles, tmp_path, mode, flags):
    text, saved = profiles[mode][0], tmp_path / "saved"
    succeed(require("llvm-profdata-22"), "merge", "--sample", *flags, text, "-o", saved)
    binary = compiled(tmp_path, edited("fill", "other"), MODES[mode], FRAMES)
    expected, found = api.fit(binary, text), api.fit(binary, saved)
    assert found.weights.exact == expected.weights.exact
    assert list(reasons(found).values()) == [("renamed", "other")]


def test_a_unique_suffix_is_cut_only_if_the_format_says_that_it_has_none(profiles, tmp_path):
    text, saved, flag = profiles["line"][0], tmp_path / "saved", "-funique-internal-linkage-names"
    succeed(require("llvm-profdata-22"), "merge", "--sample", "--extbinary", text, "-o", saved)
    binary = compiled(tmp_path, SOURCE, LINE, flag)
    for profile in text, saved:
        is_whole = applied(tmp_path, profile, LINE, flag) == profiles["line"][1]
        assert api.fit(binary, profile, min_applied=100).passed == is_whole


def test_a_probe_profile_does_not_apply_to_a_build_without_probes(profiles, tmp_path):
    result = api.fit(compiled(tmp_path, SOURCE, LINE), profiles["probe"][0])
    assert result.weights.share(Fate.LOST) == 1
    assert {each.reason for each in result.misfits} == {"no-probes"}


def test_without_debug_info_there_is_no_verdict(profiles, tmp_path):
    binary, profile = compiled(tmp_path, SOURCE, LINE), profiles["line"][0]
    succeed(require("objcopy"), "--only-keep-debug", binary, tmp_path / "debug")
    succeed("objcopy", "--strip-debug", binary)
    result = api.fit(binary, profile)
    assert (result.verdict, result.exit_status) == (FitVerdict.INCONCLUSIVE, 3)
    assert api.fit(binary, profile, debug_binary=tmp_path / "debug", min_applied=100)


@pytest.mark.parametrize(
    "flags", [["-O0"], ["-O3"], ["-Os"], ["-flto=thin"], ["--target=aarch64-linux-gnu"]]
)
def test_another_optimization_of_one_source_is_not_taken_for_an_edit(profiles, tmp_path, flags):
    result = api.fit(compiled(tmp_path, SOURCE, LINE, *flags), profiles["line"][0])
    assert (result.passed, reasons(result)) == (True, {})


def test_a_build_from_another_path_has_other_unique_names(profiles, tmp_path):
    profile = tmp_path / "profile"
    profile.write_text(re.sub(r"__uniq\.\d+", "__uniq.1", profiles["probe"][0].read_text()))
    result = api.fit(compiled(tmp_path, SOURCE, PROBE), profile)
    assert reasons(result) == {"step": ("suffix", "step")}
    assert applied(tmp_path, profile, PROBE) < profiles["probe"][1] / 2


def test_clang_cuts_a_suffix_from_its_own_names_but_not_from_the_profiles(profiles, tmp_path):
    profile = tmp_path / "profile"
    profile.write_text(profiles["line"][0].read_text().replace("scramble", "scramble.llvm.7"))
    result = api.fit(compiled(tmp_path, SOURCE, LINE), profile)
    assert reasons(result) == {"scramble": ("suffix", "scramble")}
    assert applied(tmp_path, profile, LINE) < profiles["line"][1]


def test_a_function_that_was_rewritten_is_not_taken_for_optimized(fit):
    body = SOURCE[SOURCE.index("  if (x & 1)") : SOURCE.index("  return x + 1;")]
    result = fit("line", edited(body, "  sink = x;\n", "round + 30", "scramble(round)"))
    assert reasons(result) == {"step": ("rewritten", "")}
    assert result.exit_status == 1


@pytest.mark.parametrize(
    ("exact", "unknown", "gone", "status"),
    [(72, 20, 8, 0), (71, 20, 9, 1), (79, 21, 0, 3), (69, 21, 10, 3), (68, 21, 11, 1)],
)
def test_what_the_binary_cannot_tell_is_left_out_up_to_a_fifth(
    profiles, tmp_path, exact, unknown, gone, status
):
    """`fill` has no code on its fourth line."""
    lines = f"fill:1:0\n 0: 0\n 2: 0\n 3: {exact}\n 4: {unknown}\n 5: 0\nx:1:0\n 1: {gone}\n"
    (tmp_path / "profile").write_text(lines)
    result = api.fit(profiles["line"][0].with_name("app"), tmp_path / "profile")
    assert result.weights == Weights(exact, lost=gone, unknown=unknown)
    assert result.exit_status == status


def test_a_small_function_that_inlining_left_no_trace_of_is_not_gone(tmp_path):
    same = "static unsigned same(unsigned x) { return x; }\nOUTLINED void note"
    source = edited("OUTLINED void note", same, "sink += 3;", "sink += same(3);")
    plain = compiled(tmp_path, source, LINE, "-O0", name="plain")
    result = api.fit(compiled(tmp_path, source, LINE), sample_profile(plain, recorded(plain)))
    assert "same" in {each.function for each in result.misfits if each.weights.unknown}
    assert (result.passed, reasons(result)) == (True, {})
