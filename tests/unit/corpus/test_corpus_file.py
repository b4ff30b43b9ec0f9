"""The corpus file, and the reports."""

import json
import shutil
from pathlib import Path
from xml.etree import ElementTree

import pytest

from profaudit.api import Allowance
from profaudit.cli.main import main
from profaudit.corpus.listing import Request, read_corpus
from profaudit.results.corpus import CaseResult, CorpusResult, Problem
from profref.diagnostics import InputError, UsageError
from support import gate
from support.corpus import Site, write_corpus

FILES = {"binary": "app", "trace": "a.trace"}
DEFAULTS = Request(Path("/here"), tool=("old", "new"), flags=("-x",), allow=("a",), timeout=5)


def read(folder, *cases):
    return read_corpus(write_corpus(folder / "corpus.toml", *cases), DEFAULTS).cases


def test_a_case_replaces_the_defaults_and_its_paths_start_at_the_file(tmp_path):
    (tmp_path / "allow.toml").write_text('version = 1\n[[allow]]\nid = "c"\n')
    plain, profile, tools = read(
        tmp_path,
        FILES,
        FILES | {"profile": "p", "flags": [], "allow": ["b"], "allow_file": "allow.toml"},
        FILES | {"tool": ["on-path", "./mine"], "timeout": 9},
    ).values()
    assert (plain.binary, plain.tool, plain.flags) == (tmp_path / "app", ("old", "new"), ("-x",))
    assert (plain.directory, profile.directory) == (Path("/here"), tmp_path)
    assert (profile.profile, profile.tool, profile.flags) == (tmp_path / "p", (), ())
    assert (profile.allow, profile.timeout) == (tuple(map(Allowance, "abc")), 5)
    assert (tools.tool, tools.timeout) == (("on-path", str(tmp_path / "mine")), 9)


def test_cases_get_distinct_names(tmp_path):
    cases = read(tmp_path, FILES, FILES, FILES | {"name": "n"}, FILES | {"profile": "p"}, {})
    assert list(cases) == ["a.trace #1", "a.trace #2", "n", "p", "#5"]
    with pytest.raises(InputError, match="two cases are named 'n'"):
        read(tmp_path, FILES | {"name": "n"}, FILES | {"name": "n"})


@pytest.mark.parametrize(
    ("case", "cause"),
    [
        (FILES | {"flag": []}, "unknown key 'flag'"),
        (FILES | {"flags": "-a -b"}, "`flags` is '-a -b'"),
        (FILES | {"timeout": 0}, "`timeout` is 0"),
        (FILES | {"llvm_version": True}, "`llvm_version` is True"),
        (FILES | {"trace": "a\0"}, "`trace` is"),
        (FILES | {"trace": "/dev/stdin"}, "pipe"),
        (FILES | {"profile": "p", "tool": "t"}, "a profile, or one or two tools"),
        (FILES | {"tool": ["a", "b", "c"]}, "a profile, or one or two tools"),
        (FILES | {"allow_file": "absent"}, "absent"),
        ({"binary": "app"}, "no trace"),
    ],
)
def test_a_case_that_is_written_wrongly_spoils_no_other(tmp_path, case, cause):
    sound, bad = read(tmp_path, FILES, case).values()
    assert isinstance(sound, Request)
    assert bad.exit_status == 2
    assert "corpus.toml: case 2: " in bad.summary
    assert cause in bad.summary


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no version"),
        ("version = 2", "version 2 is not supported"),
        ("app a.trace", "not a TOML corpus"),
        ("version = 1\n[[cases]]", "unknown key 'cases'"),
        ("version = 1\n[case]", r"\[\[case\]\] table"),
    ],
)
def test_a_file_that_is_no_corpus_is_refused(tmp_path, text, cause):
    (tmp_path / "corpus.toml").write_text(text)
    with pytest.raises(InputError, match=cause):
        read_corpus(tmp_path / "corpus.toml", DEFAULTS)


def test_a_tool_that_no_case_would_run_is_refused(tmp_path):
    with pytest.raises(UsageError, match="--tool applies to no case"):
        read(tmp_path, FILES | {"profile": "p"})


@pytest.mark.parametrize(("statuses", "worst"), [((3, 1, 2), 1), ((3, 2), 2), ((3,), 3), ((), 3)])
def test_the_worst_case_decides(statuses, worst):
    cases = tuple(CaseResult(str(each), Problem(each, "", "")) for each in statuses)
    assert CorpusResult("c", cases).exit_status == worst


def test_an_empty_corpus_passes_in_no_report(tmp_path, capsys):
    corpus, junit = write_corpus(tmp_path / "corpus.toml"), tmp_path / "junit.xml"
    assert main(["check", "--corpus", str(corpus), "--junit", str(junit)]) == 3
    assert capsys.readouterr().out.startswith("inconclusive: the corpus lists no case")
    assert ElementTree.parse(junit).getroot().get("errors") == "1"


def test_every_report_has_every_case_in_order(tmp_path, capsys):
    Site(tmp_path, "a")
    (tmp_path / "more.flags").write_text("--format=text")
    corpus = write_corpus(
        tmp_path / "corpus.toml",
        FILES | {"name": "right", "profile": "right.prof", "flags": ["@more.flags"]},
        FILES | {"name": "<wrong>", "profile": "wrong.prof"},
        FILES | {"name": "missing", "profile": "missing.prof"},
        FILES | {"name": "unsure", "profile": "right.prof", "flags": ["--no-such-flag"]},
        {"name": "typo", "bnary": "app"},
    )
    junit, html = tmp_path / "junit.xml", tmp_path / "page.html"
    reports = ["--junit", str(junit), "--html", str(html)]
    assert main(["check", "--corpus", str(corpus), "--jobs", "1", *reports]) == 1
    text, progress = capsys.readouterr()
    assert [line.split()[:2] for line in text.splitlines()[-7:-2]] == [
        ["right", "agree"],
        ["<wrong>", "new"],
        ["missing", "bad"],
        ["unsure", "inconclusive"],
        ["typo", "bad"],
    ]
    assert text.endswith(": 1 of 5 cases passed, 1 failed, 2 with bad input, 1 not verified\n")
    assert "first stage that diverges" in text
    assert "[5/5]" in progress
    verdicts = [t for t in ElementTree.parse(junit).iter("testcase") if "verdict" in t.get("name")]
    assert [(test.get("classname"), test[0].tag) for test in verdicts] == [
        ("right", "system-out"),
        ("<wrong>", "failure"),
        ("missing", "error"),
        ("unsure", "error"),
        ("typo", "error"),
    ]
    page = html.read_text()
    places = [page.index(f"<b>{n}</b>") for n in ("right", "&lt;wrong&gt;", "missing", "typo")]
    assert places == sorted(places)
    assert "Differences by function" in page
    assert not Path(f"{corpus}.journal").exists()


def test_a_case_is_reported_as_it_is_alone(tmp_path, capsys):
    corpus = write_corpus(tmp_path / "corpus.toml", {"name": "n"})
    words = [*map(str, gate.case_arguments(gate.LINE)), "--profile", str(gate.LLVM_PROFILE)]
    assert main([*words, "--json"]) == 0
    alone = json.loads(capsys.readouterr().out)
    assert main([*words, "--json", "--corpus", str(corpus)]) == 0
    report = json.loads(capsys.readouterr().out)
    assert (report["schema"], report["verdict"]) == ("profaudit.corpus", "agree")
    assert report["cases"] == [{"name": "n", **alone}]


@pytest.mark.parametrize("option", ["--junit", "--html", "--journal"])
@pytest.mark.parametrize("victim", ["corpus.toml", "a.trace"])
def test_no_output_replaces_an_input(tmp_path, option, victim):
    site = Site(tmp_path, "a")
    before = shutil.copy(tmp_path / victim, tmp_path / "copy").read_bytes()
    words = ["--corpus", site.corpus, "--tool", site.tool, option, tmp_path / victim]
    assert main(["check", *map(str, words)]) == 2
    assert (tmp_path / victim).read_bytes() == before


def test_the_options_of_a_corpus_need_one(capsys):
    assert main(["check", "--jobs", "2"]) == 2
    assert "--jobs is for many cases" in capsys.readouterr().err
