"""`profaudit suite` on real tools, and on wrappers that spoil one thing each."""

import json
import re
from xml.etree import ElementTree

import pytest

import support

# Runs the tool, after `before` has had its way with a copy of the trace, and then runs `after`.
WRAPPER = """#!/bin/sh
for word; do
  shift
  case $word in
    --help | --version) exec {tool} $word ;;
    --perfscript=*) cat "${{word#*=}}" > spoiled; word=--perfscript=spoiled ;;
    --output=*) output=${{word#*=}} ;;
  esac
  set -- "$@" "$word"
done
{before}
{tool} "$@" || exit
{after}
"""


def wrapper(folder, before="", after=""):
    path = folder / "my converter"
    tool = support.require("llvm-profgen-22")
    path.write_text(WRAPPER.format(tool=tool, before=before, after=after))
    path.chmod(0o755)
    return path


def suite(*arguments):
    done = support.run("profaudit", "suite", "--json", *arguments)
    report = json.loads(done.stdout)
    assert report["exit_status"] == done.returncode
    return report


def outcomes(report):
    return {test["name"]: test["outcome"] for test in report["tools"][0]["tests"]}


def test_known_bugs_are_expected_and_the_references_own_tests_unsupported(tmp_path):
    tests = "rebasing/(pie|two-processes)$|input/damaged"
    junit = tmp_path / "junit.xml"
    report = suite("--tool", wrapper(tmp_path), "--filter", tests, "--junit", junit)
    assert (report["exit_status"], report["verdict"]) == (0, "agree")
    assert [
        (test["name"], test["outcome"], test["known_bugs"], test["missing"])
        for test in report["tools"][0]["tests"]
    ] == [
        ("input/damaged", "unsupported", [], ["profref"]),
        ("rebasing/pie", "pass", [], []),
        ("rebasing/two-processes", "expected-failure", ["two-processes"], []),
    ]
    totals = ElementTree.parse(junit).getroot().attrib
    assert (totals["tests"], totals["failures"], totals["skipped"]) == ("3", "0", "2")


@pytest.mark.parametrize(
    ("test", "before", "after"),
    [
        ("input/branches", "sed -i 5d spoiled", ""),
        ("rebasing/pie", "sed -i /MMAP/d spoiled", ""),
        ("lines/totals", "", "sed -i '2s/$/0/' $output"),
        ("lines/totals", "", "sed -i '1i x:1:1' $output"),
        ("lines/totals", "", "sed -i '$d' $output"),
        ("lines/totals", "", "echo ' 9: 9' >> $output"),
        ("lines/totals", "", "sed -i '2s/^/ /' $output"),
        ("formats/default", "", "truncate -s -1 $output"),
        ("input/not-a-trace", "kill -SEGV $$", ""),
        ("lines/totals", "sleep 30", ""),
    ],
)
def test_a_wrapper_that_spoils_one_thing_fails(tmp_path, test, before, after):
    timeout = 1 if "sleep" in before else 20
    tool = wrapper(tmp_path, before, after)
    report = suite("--tool", tool, "--filter", f"^{test}$", "--timeout", timeout)
    assert (report["exit_status"], outcomes(report)) == (1, {test: "fail"})


def test_a_bug_that_is_gone_is_reported(tmp_path):
    fixed = wrapper(tmp_path, before="sed -i 's/ (deleted)//' spoiled")
    report = suite("--tool", fixed, "--filter", "deleted-file")
    assert report["exit_status"] == 1
    assert outcomes(report) == {"rebasing/deleted-file": "unexpected-pass"}


def test_several_tools_give_a_matrix():
    tools = [f"--tool={support.require(f'llvm-profgen-{version}')}" for version in (16, 22)]
    done = support.run("profaudit", "suite", *tools, "--filter", "rebasing/(kernel|pie)$")
    assert done.returncode == 0
    assert re.search(r"^rebasing/kernel +- +pass +kernel$", done.stdout, re.MULTILINE)


@pytest.mark.parametrize("tests", ["no-such-test", "input/damaged"])
def test_running_nothing_is_no_pass(tests):
    report = suite("--tool", support.require("llvm-profgen-22"), "--filter", tests)
    assert (report["exit_status"], report["verdict"]) == (3, "inconclusive")


def test_a_missing_tool_is_bad_usage(tmp_path):
    assert suite("--tool", tmp_path / "absent")["exit_status"] == 2
