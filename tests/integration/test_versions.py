"""The table of versions and the reference, against what each LLVM wrote.

`tools/llvm_versions.py refresh` stored those outputs, so no test here needs the tools.
"""

import json
import re
import tomllib
from collections import defaultdict

import pytest

import support
from profaudit import api
from profaudit.results.check import Verdict
from profaudit.suite.lit_runner import Outcome, run_lit
from profaudit.tools import ToolKind
from profref.dialect import for_llvm, policies
from profref.profgen.string_hash import CxxLibrary
from profref.versions import DEFAULT, Trait, has, measured
from support import INPUTS, ROOT

STORED = {kind: json.loads((INPUTS / f"versions/{kind}.json").read_text()) for kind in ToolKind}
CASES = tomllib.loads((INPUTS / "versions/cases.toml").read_text())


def stored(kind, part, name):
    outputs = STORED[kind][part][name]
    return {int(v): each["lines"] for each in outputs for v in each["versions"].split()}


def lit_test(policy):
    name = policy.name.replace("_", "-")
    return ROOT / "tests/lit" / ToolKind(policy.tool).tests / "policies" / f"{name}.test"


def holds(policy, version):
    return getattr(for_llvm(version), policy.name)


@pytest.mark.parametrize("policy", policies(), ids=lambda policy: policy.name)
def test_each_version_is_on_the_side_of_a_policy_that_the_table_says(policy):
    test = lit_test(policy)
    sides = {
        side: re.findall(rf"(?m)^{prefix}(?:-NEXT|-EMPTY)?:(.*)", test.read_text())
        for side, prefix in ((True, "YES"), (False, "NO"))
    }
    outputs = stored(policy.tool, "policies", test.stem)
    assert sides[True] != sides[False]
    assert {holds(policy, version) for version in outputs} == {True, False}
    assert outputs == {version: sides[holds(policy, version)] for version in outputs}


def test_the_reference_takes_the_other_side_of_each_policy(tmp_path):
    """The lit suite itself runs the side of the default version."""
    tests = defaultdict(list)
    for policy in policies():
        if policy.name == "delta_encoded_bat":  # The reference reads either layout.
            continue
        versions = stored(policy.tool, "policies", lit_test(policy).stem)
        others = [v for v in versions if holds(policy, v) != holds(policy, DEFAULT)]
        tests[max(others)].append(lit_test(policy))
    for version, paths in tests.items():
        parameters = {"llvm-version": str(version)}
        results = run_lit(paths, tmp_path, parameters=parameters, pattern=None, jobs=2, timeout=600)
        assert len(results) == len(paths)
        assert [each.log for each in results if each.outcome is not Outcome.PASS] == []


@pytest.mark.parametrize(("kind", "name"), [(k, name) for k in ToolKind for name in CASES[k]])
def test_what_each_version_wrote_agrees(kind, name, tmp_path):
    case, outputs = CASES[kind][name], stored(kind, "profiles", name)
    modelled = [v for v in measured(kind) if has(v, Trait.PROFILES_MODELLED)]
    assert sorted(outputs) == [v for v in modelled if v >= case.get("since", 0)]
    for version, lines in outputs.items():
        (profile := tmp_path / "profile").write_text("\n".join([*lines, ""]))
        files, flags = (INPUTS / case["binary"], INPUTS / case["trace"]), case.get("flags", ())
        result = api.check(*files, profile=profile, flags=flags, llvm_version=version)
        bug = case.get("bugs", {}).get(str(version))
        assert [each.id for each in result.deciding.findings if not each.followed] == [bug] * bool(
            bug
        )
        assert bool(result.deciding.first_divergence) == bool(bug), version
        assert result.deciding.obstacle is None, version


@pytest.mark.parametrize("version", measured("profgen")[2:])
def test_a_changed_count_fails_as_any_version(version, tmp_path):
    lines = stored("profgen", "profiles", "lines-stacks")[version]
    text, changed = re.subn(r"(?m)^( +\d+: [1-9]\d*)$", r"\g<1>9", "\n".join(lines), count=1)
    (profile := tmp_path / "profile").write_text(text + "\n")
    files = INPUTS / "profgen/inline", INPUTS / "profgen/inline.stacks.perfscript"
    result = api.check(*files, profile=profile, llvm_version=version)
    assert (changed, result.verdict) == (1, Verdict.NEW_DIVERGENCE)


def test_llvm_15_marks_the_outside_of_a_pie_by_its_load(tmp_path):
    text = (INPUTS / "profgen/calls-pie.perfscript").read_text()
    text, changed = re.subn(r"(?m)0x\w+(/\S+ *)$", r"0x7f0000001000\1", text)
    (trace := tmp_path / "trace").write_text(text)
    result = api.check(INPUTS / "profgen/calls-pie", trace, tool=support.require("llvm-profgen-15"))
    assert changed
    assert result.verdict is Verdict.AGREE, api.report(result)


@pytest.mark.parametrize("library", CxxLibrary)
def test_string_hashes_are_the_libraries_own(library):
    """`hashes.cpp` printed them, for prefixes of every length that has code of its own."""
    text, *rows = (INPUTS / f"policies/{library}.hashes").read_text().splitlines()
    assert [library.hash(text[:n].encode()) for n in range(len(text) + 1)] == list(map(int, rows))


@pytest.mark.parametrize("library", CxxLibrary)
def test_the_order_of_either_library_is_right(library, tmp_path):
    """The base of `f` keeps the attributes of the context that comes first."""

    def first(a, b, hashed):
        return min(a, b, key=lambda name: hashed.hash(name.encode()))

    a, b = next(
        (a, b) for a in "abcde" for b in "vwxyz" if len({first(a, b, c) for c in CxxLibrary}) == 2
    )
    (source := tmp_path / "in").write_text(
        f"[{a}:1 @ f]:10:1\n 1: 10\n !Attributes: 1\n[{b}:1 @ f]:20:2\n 1: 20\n"
    )
    mark = " !Attributes: 1\n" * (first(a, b, library) == a)
    (profile := tmp_path / "out").write_text(f"f:30:3\n 1: 30\n{mark}")
    flags = f"--llvm-sample-profile={source} --csspgo-preinliner=0 --csprof-merge-cold-context=0"
    result = api.check(
        INPUTS / "profgen/calls", source, profile=profile, flags=flags.split(), llvm_version=23
    )
    assert result.deciding.first_divergence is None
    notes = [note.code for note in result.deciding.notes]
    assert ("hash-order" in notes) == (library is CxxLibrary.LLVM)
