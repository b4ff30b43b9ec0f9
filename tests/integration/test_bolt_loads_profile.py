"""A profile that llvm-bolt refuses, or reads only in part, must not read as a sound one."""

import re

import pytest

from profaudit import api
from profref.diagnostics import Diagnostics, InputError
from profref.formats.bolt_yaml import read_bolt_yaml
from profref.formats.fdata import read_fdata
from support import require, run
from support.bolt import FIXTURES

BRANCH, LOAD = "1 run 0 1 leaf 0 0 5\n", "4 run 0 3 [unknown] 8 1\n"


def bolt(profile):
    output = profile.with_suffix(".bolted")
    return run(require("llvm-bolt-22"), FIXTURES / "walk", "--data", profile, "-o", output)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (r" +binary-name:.*\n", ""),
        (r" +nblocks:.*\n", ""),
        (r" +hash:.*\n", ""),
        (r" +insns:.*\n", ""),
        (r" +exec: +0\n", ""),
        (r"(hash: +\w+)", r"\1x"),
        (r"insns: +", "insns: -"),
        (r"insns: +\d+", "insns: 4294967296"),
        (r"cnt: 12", "cnt: 1_2"),
        (r"cnt: 12", "cnt: +12"),
        (r"( +succ:.*\n)", r"\1\1"),
    ],
)
def test_yaml_that_llvm_bolt_refuses_is_refused(tmp_path, old, new):
    (path := tmp_path / "yaml").write_text(re.sub(old, new, (FIXTURES / "walk.yaml").read_text()))
    assert "syntax error parsing profile" in bolt(path).stderr
    with pytest.raises(InputError):
        read_bolt_yaml(path)


def test_yaml_with_a_block_beyond_its_function_is_refused(tmp_path):
    text = re.sub(r"nblocks: +3", "nblocks: 2", (FIXTURES / "walk.yaml").read_text(), count=1)
    (path := tmp_path / "yaml").write_text(text)
    assert "invalid (possibly stale) profile" in bolt(path).stderr
    with pytest.raises(InputError, match="leaf has 2 blocks"):
        read_bolt_yaml(path)


@pytest.mark.parametrize(
    "rest", [BRANCH, LOAD, f"\n{BRANCH}", f" {BRANCH}", f"\t{BRANCH}", LOAD + BRANCH]
)
def test_fdata_gets_a_warning_where_llvm_bolt_stops_reading(tmp_path, rest):
    (path := tmp_path / "fdata").write_text(BRANCH + rest)
    read_fdata(path, diagnostics := Diagnostics())
    theirs = re.findall(r"invalid profile data detected at line (\d+)", bolt(path).stderr)
    ours = [re.search(r":(\d+): llvm-bolt", notice.text)[1] for notice in diagnostics.warnings]
    assert ours == theirs


def test_a_check_fails_what_llvm_bolt_reads_in_part(tmp_path):
    case, path = (FIXTURES / "walk", FIXTURES / "walk.data"), tmp_path / "fdata"
    run(require("perf2bolt-22"), case[0], "-p", case[1], "-o", path)
    path.write_text(path.read_text().replace("\n", "\n\n", 1))
    result = api.check(*case, profile=path)
    assert result.verdict is api.Verdict.UNUSABLE_PROFILE
