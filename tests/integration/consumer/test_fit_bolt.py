"""What `fit` says that llvm-bolt does with a profile, held against llvm-bolt's list."""

import re

import pytest

from profaudit import api
from profaudit.results.fit import Fate
from support import require
from support.fitting import SOURCE, bolt_profile, compiled, edited, recorded, succeed

AARCH64 = "--target=aarch64-linux-gnu"
FORMS = ["fdata", "yaml"]
EDITS = {
    "new lines": (edited("{\n", "{\n\n"), set()),
    "new branch": (edited("sum = 0;", "sum = 0; if (n == 999) note(n);"), {"fill"}),
    "new statement": (edited("sink += 3;", "sink += 3; sink = 0;"), {"step/1"}),
}


@pytest.fixture(scope="module", params=[(), (AARCH64,)], ids=["x86-64", "aarch64"])
def target(request):
    return request.param


@pytest.fixture(scope="module")
def folder(tmp_path_factory, target):
    binary = compiled(tmp_path_factory.mktemp("bolt"), SOURCE, *target)
    bolt_profile(binary, recorded(binary), "-w", binary.with_name("yaml"), name="fdata")
    return binary.parent


def stale_for_bolt(binary, profile):
    flags = "-o", "/dev/null", f"--data={profile}", "--report-stale", "--stale-threshold=100"
    log = succeed(require("llvm-bolt-22"), binary, *flags).stdout
    listed = re.search(r"Functions with stale profile:\n((?:  .*\n)*)", log)
    return {name.partition("(*")[0] for name in listed[1].split()} if listed else set()


def reasons(result):
    return {each.function: (each.reason, each.new_name) for each in result.misfits}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("edit", EDITS)
def test_the_stale_functions_are_those_that_bolt_lists(folder, target, tmp_path, form, edit):
    source, stale = EDITS[edit]
    binary = compiled(tmp_path, source, *target)
    assert stale_for_bolt(binary, folder / form) == stale
    result = api.fit(binary, folder / form)
    assert reasons(result) == dict.fromkeys(stale, ("graph-changed", ""))
    assert result.passed == (not stale)


@pytest.mark.parametrize("form", FORMS)
def test_a_renamed_function_loses_its_counts(folder, target, tmp_path, form):
    result = api.fit(compiled(tmp_path, edited("step", "advance"), *target), folder / form)
    assert reasons(result) == {"step/1": ("renamed", "advance/1")}
    assert result.exit_status == 1


def test_a_volatile_suffix_may_change(folder, target, tmp_path):
    def with_suffix(number):
        label = f'unsigned fill(unsigned) __asm__("fill.llvm.{number}");\nOUTLINED unsigned fill'
        return edited("OUTLINED unsigned fill", label)

    profile = tmp_path / "profile"
    profile.write_text((folder / "fdata").read_text().replace(" fill ", " fill.llvm.1 "))
    binary = compiled(tmp_path, with_suffix(2), *target)
    flags = "-o", "/dev/null", f"--data={profile}", "-w", tmp_path / "taken"
    succeed(require("llvm-bolt-22"), binary, *flags)
    assert "fill.llvm.2" in (tmp_path / "taken").read_text()
    assert api.fit(binary, profile, min_applied=100)


def test_basic_samples_inside_an_instruction_show_that_the_code_moved(tmp_path):
    """`note` starts with an instruction of several bytes."""
    (tmp_path / "profile").write_text("no_lbr\n1 note 1 30\n1 fill 0 70\n")
    result = api.fit(compiled(tmp_path, SOURCE), tmp_path / "profile")
    assert reasons(result) == {"note": ("code-moved", "")}
    assert result.weights.share(Fate.MISPLACED) == 0.3


def test_a_profile_of_another_architecture_does_not_pass(folder, target, tmp_path):
    binary = compiled(tmp_path, SOURCE, *(() if target else (AARCH64,)))
    assert not api.fit(binary, folder / "yaml")
    if target:
        assert not api.fit(binary, folder / "fdata")
    else:
        with pytest.raises(api.InputError, match="another architecture"):
            api.fit(binary, folder / "fdata")


def test_a_binary_that_bolt_has_optimized_is_refused(folder, tmp_path):
    succeed(require("llvm-bolt-22"), folder / "app", "-o", tmp_path / "bolted")
    with pytest.raises(api.InputError, match="already optimized"):
        api.fit(tmp_path / "bolted", folder / "fdata")
