import json
import os
import pickle
import pty
import re
import subprocess
import sys
from contextlib import suppress
from dataclasses import fields, is_dataclass, replace
from xml.etree import ElementTree

import pytest

from profaudit import api
from profaudit.report import html, json_report, junit, wording
from profaudit.results import check as values
from profaudit.results.check import Cause, Finding, Unverified, Verdict
from profaudit.text import demangled, readable
from support import ROOT, run
from support.gate import LINE, LLVM_PROFILE, case_arguments, copying, fake_profgen

TEMPLATE = "_Z3maxIiET_RKS0_"
AWKWARD = b'<b>&"[red]\x1b[2J\xff'


@pytest.fixture(scope="module")
def upgrade(tmp_path_factory):
    """From a tool that crashes to one that adds two functions with awkward names."""
    folder = tmp_path_factory.mktemp("upgrade")
    extra = TEMPLATE.encode() + b":9:0\n 1: 9\n" + AWKWARD + b":5:0\n 1: 5\n"
    (folder / "wrong").write_bytes(LLVM_PROFILE.read_bytes() + extra)
    old = fake_profgen(folder, "echo '<i>oops' >&2; kill -SEGV $$", name="old")
    result = api.check(*LINE, old_tool=old, tool=fake_profgen(folder, copying(folder / "wrong")))
    decorated = replace(
        result.deciding,
        findings=(Finding("some-bug", "A <title>"),),
        causes=(Cause("some-cause", "a cause", "a remedy"),),
        unverified=(Unverified(TEMPLATE, "a reason", 3),),
    )
    return replace(result, judgements=(result.judgements[0], decorated))


@pytest.fixture(scope="module")
def difference(tmp_path_factory):
    other = tmp_path_factory.mktemp("diff") / "other"
    other.write_text(f"{TEMPLATE}:9:0\n 1: 9\n")
    return api.diff(other, LLVM_PROFILE, min_overlap=50, max_hot_lost=1)


def test_results_survive_json_and_pickle(upgrade, difference):
    for result in upgrade, difference:
        assert json_report.from_document(json.loads(json_report.render(result))) == result
        assert pickle.loads(pickle.dumps(result)) == result


def test_json_leads_with_the_verdict_and_maps_names(upgrade):
    document = json.loads(json_report.render(upgrade))
    assert list(document.items())[:4] == [
        ("schema", "profaudit.check"),
        ("version", 1),
        ("verdict", "new divergence"),
        ("exit_status", 1),
    ]
    assert document["demangled"] == {TEMPLATE: "int max<int>(int const&)"}
    with pytest.raises(ValueError, match="not a version 1 report"):
        json_report.from_document(document | {"version": 2})


def test_every_json_key_is_documented(upgrade):
    documented = set(re.findall(r"`(\w+)`", (ROOT / "docs" / "reports.md").read_text()))
    comparison = upgrade.deciding.first_divergence.comparison
    first = comparison.functions[0].differences[0]
    shapes = [*vars(values).values(), comparison.functions[0], first]
    keys = {field.name for shape in shapes if is_dataclass(shape) for field in fields(shape)}
    assert (keys | set(first.entry._fields)) - documented == set()


def test_an_error_is_json_too():
    done = run("profaudit", "diff", "--json", "missing", LLVM_PROFILE)
    document = json.loads(done.stdout)
    assert (done.returncode, document["exit_status"], document["verdict"]) == (2, 2, None)


def test_names_stay_text(upgrade):
    readable = "int max<int>(int const&)", '<b>&"[red]\\x1b[2J\\xff'
    xml = "".join(ElementTree.fromstring(junit.render(upgrade).encode()).itertext())
    for text in api.report(upgrade), xml:
        assert all(name in text for name in readable)
    page = html.render(upgrade).encode().decode()
    assert "int max&lt;int&gt;(int const&amp;)" in page and "&lt;i&gt;oops" in page
    assert "<b>&" not in page and "\x1b" not in page


@pytest.mark.parametrize(
    ("change", "element"),
    [
        ({}, "failure"),
        ({"verdict": Verdict.INCONCLUSIVE, "stages": ()}, "error"),
        ({"verdict": Verdict.KNOWN_DIVERGENCE, "allowed": True}, None),
        ({"verdict": Verdict.AGREE, "stages": ()}, None),
    ],
)
def test_junit_is_green_exactly_when_the_command_is(upgrade, change, element):
    old, new = upgrade.judgements
    root = ElementTree.fromstring(
        junit.render(replace(upgrade, judgements=(old, replace(new, **change)))).encode()
    )
    for tag in "failure", "error":
        found = root.findall(f".//{tag}")
        assert bool(found) == (tag == element)
        assert root.get(f"{tag}s") == str(len(found))


def test_a_diff_in_each_report(difference):
    cases = ElementTree.fromstring(junit.render(difference).encode()).iter("testcase")
    outcomes = [(case.get("name"), case[0].tag == "failure") for case in cases]
    assert outcomes == [("min-overlap", True), ("max-hot-lost", False), ("verdict", True)]
    for text in api.report(difference), html.render(difference):
        assert "overlap 0.00% (at least 50%)" in text and "1 hot function lost" in text


def test_a_long_name_loses_its_template_arguments_only():
    argument = "A" * 100
    name = f"_ZN3BoxI{len(argument)}{argument}ElsEi.cold"
    assert demangled(name) == f"Box<{argument}>::operator<<(int).cold"
    assert readable(name) == "Box<...>::operator<<(int).cold"


def test_a_share_never_rounds_to_all_or_nothing():
    shares = 0, 1e-9, 0.5, 1 - 1e-9, 1
    assert [*map(wording.percent, shares)] == ["0.00%", "0.01%", "50.00%", "99.99%", "100.00%"]


def test_a_terminal_gets_colour_and_progress(tmp_path):
    """The tool waits until its name has been seen in the progress line."""
    go = tmp_path / "go"
    tool = fake_profgen(tmp_path, f"until [ -e {go} ]; do sleep 0.1; done; {copying(LLVM_PROFILE)}")
    ours, theirs = pty.openpty()
    environment = {"PATH": os.environ["PATH"], "TERM": "xterm", "COLUMNS": "400"}
    words = [f"{sys.prefix}/bin/profaudit", *case_arguments(LINE), "--tool", tool]
    with subprocess.Popen(words, stdout=theirs, stderr=theirs, env=environment) as command:
        os.close(theirs)
        screen = b""
        with suppress(OSError):
            while chunk := os.read(ours, 4096):
                screen += chunk
                if f"running {tool}".encode() in screen:
                    go.touch()
    os.close(ours)
    assert command.returncode == 0
    assert b"\x1b[1;32magree: " in screen
