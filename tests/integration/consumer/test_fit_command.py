"""`profaudit fit` as a user runs it: exit statuses, reports and bad input."""

import json
from xml.etree import ElementTree

import pytest

from profaudit import api
from profaudit.report.json_report import from_document
from support import INPUTS, run
from support.fitting import LINE, SOURCE, compiled, edited, recorded, sample_profile


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fit")
    binary = compiled(folder, SOURCE, LINE)
    sample_profile(binary, recorded(binary), "--format=text")
    compiled(folder, edited("step", "advance", "fill", "load"), LINE, name="renamed")
    return folder


def fit(folder, binary, *flags, profile="profile", **options):
    arguments = "--binary", binary, "--profile", profile, *flags
    return run("profaudit", "fit", *arguments, cwd=folder, **options)


def test_the_build_that_was_profiled_fits(folder):
    done = fit(folder, "app", "--min-applied", "100")
    assert done.returncode == 0
    assert done.stdout.splitlines()[-1].startswith("fits: clang applies 100.00%")


def test_renamed_functions_fail_and_are_named(folder):
    done = fit(folder, "renamed")
    assert done.returncode == 1
    lines = [line.split(None, 1)[1] for line in done.stdout.splitlines() if "[renamed]" in line]
    assert lines == [
        "step [renamed]: the build has no such function; it is likely advance now",
        "fill [renamed]: the build has no such function; it is likely load now",
    ]


def test_the_threshold_decides(folder):
    applied = api.fit(folder / "renamed", folder / "profile").applied_percent
    assert fit(folder, "renamed", "--min-applied", f"{applied - 0.01}%").returncode == 0
    assert fit(folder, "renamed", "--min-applied", f"{applied + 0.01}%").returncode == 1


@pytest.mark.parametrize(("binary", "failures"), [("app", "0"), ("renamed", "1")])
def test_every_report_tells_the_same(folder, tmp_path, binary, failures):
    xml, page = tmp_path / "junit.xml", tmp_path / "page.html"
    inputs = folder / binary, folder / "profile"
    done = fit(folder, inputs[0], "--json", "--junit", xml, "--html", page, profile=inputs[1])
    result, document = api.fit(*inputs), json.loads(done.stdout)
    assert (document["schema"], document["exit_status"]) == ("profaudit.fit", done.returncode)
    assert from_document(document) == result
    assert bool(result) == (done.returncode == 0)
    assert ElementTree.parse(xml).getroot().get("failures") == failures
    assert f"<h1>{result.verdict.capitalize()}</h1>" in page.read_text()
    assert ("it is likely advance now" in page.read_text()) == (binary == "renamed")


def test_a_name_stays_text(folder, tmp_path):
    (tmp_path / "profile").write_text("<b>\x1b[2J{0}:5:0\n 1: 5\n")
    done = fit(folder, "app", "--html", tmp_path / "page", profile=tmp_path / "profile")
    assert "<b>\\x1b[2J{0} [gone]" in done.stdout
    assert "&lt;b&gt;" in (tmp_path / "page").read_text()


def test_a_profile_from_a_pipe(folder):
    done = fit(folder, "app", profile="-", input=(folder / "profile").read_text())
    assert done.returncode == 0
    assert "profile  -\n" in done.stdout


def test_a_profile_that_clang_refuses_fails_at_any_threshold(folder, tmp_path):
    (tmp_path / "profile").write_text((folder / "profile").read_text(), encoding="utf-16")
    done = fit(folder, "app", "--min-applied", "0", profile=tmp_path / "profile")
    assert done.returncode == 1
    assert "problem [wide-text]" in done.stdout


@pytest.mark.parametrize(
    ("binary", "profile", "flags", "words"),
    [
        ("profile", "app", [], "ELF"),
        ("app", "app.trace", [], "a profile that clang or llvm-bolt reads"),
        ("app", "absent", [], "absent"),
        ("app", "zeros", [], "no counts"),
        (INPUTS / "bolt/names.stripped", "profile", [], "stripped"),
        ("app", "profile", ["--min-applied", "0.9"], "ambiguous"),
        ("app", "profile", ["--min-applied", "101"], "at most 100%"),
        ("app", "profile", ["--profile", "profile"], "twice"),
        ("app", "profile", ["--html", "profile"], "profile"),
    ],
)
def test_bad_input_is_refused(folder, binary, profile, flags, words):
    (folder / "zeros").write_text("step:0:0\n 1: 0\n")
    done = fit(folder, binary, *flags, profile=profile)
    assert done.returncode == 2
    assert words in done.stderr
    assert "Traceback" not in done.stderr
