"""A result is taken from the journal only while nothing that it depends on has changed."""

import os
import shutil
import signal
from dataclasses import replace
from pathlib import Path

import pytest

import profaudit
import profref
from profaudit.check.allow import read_allow_list
from profaudit.cli.main import main
from profaudit.corpus import fingerprint
from profaudit.corpus.journal import Journal
from profaudit.corpus.listing import Request
from profaudit.corpus.run import check_case
from profaudit.executor import open_executor
from profaudit.tools import Tool, ToolKind
from profref.diagnostics import InputError
from support import INPUTS, gate
from support.corpus import Site, report_of, statuses


@pytest.fixture
def site(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Site(tmp_path, "a")


@pytest.fixture
def case(site):
    folder = site.folder
    return Request(folder, folder / "app", (folder / "a.trace",), folder / "right.prof")


def key(request, *programs):
    tools = [Tool(str(path), path, ToolKind.PROFGEN, "22.1.8") for path in programs]
    return fingerprint.fingerprint(request, tools, fingerprint.files_read(request, tools))


def alter(path):
    """Its last byte, but neither its size nor its date."""
    before, data = path.stat(), path.read_bytes()
    path.write_bytes(data[:-1] + bytes([data[-1] ^ 1]))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def test_a_case_is_checked_again_only_if_it_has_changed(case):
    first = check_case(case, None)
    assert first.outcome.passed
    case.trace[0].touch()
    assert check_case(case, first.fingerprint).outcome is None
    shutil.copy("wrong.prof", case.profile)
    assert check_case(case, first.fingerprint).outcome.exit_status == 1


@pytest.mark.parametrize("name", ["app", "a.trace", "right.prof", "truth", "flags", "kallsyms"])
def test_every_file_counts(case, name):
    Path("truth").write_text("{}")
    Path("flags").write_text("--kallsyms=kallsyms ")
    Path("kallsyms").write_text("0 T _text")
    case = replace(case, truth=Path("truth"), flags=("@flags",))
    before = key(case)
    assert key(case) == before
    alter(Path(name))
    assert key(case) != before


def test_every_option_counts(case):
    changes = {"flags": ("-x",), "llvm_version": 19, "allow": ("id",), "max_unverified": 1}
    changes |= {"timeout": 1, "final_only": True, "salvage": True}
    keys = {key(case), *(key(replace(case, **{name: value})) for name, value in changes.items())}
    assert len(keys) == len(changes) + 1


def test_the_version_of_profaudit_counts(case, monkeypatch):
    monkeypatch.setattr(fingerprint, "_profaudit", fingerprint._profaudit.__wrapped__)
    before = key(case)
    monkeypatch.setattr(fingerprint, "version", lambda: "99")
    assert key(case) != before


@pytest.mark.parametrize(
    ("binary", "source", "name"),
    [
        ("split5", "split5-first.dwo", "split5-first.dwo"),
        ("split5", "split5.package", "split5.dwp"),
        ("linked", "dwarf4.debug", "dwarf4.debug"),
    ],
)
def test_debug_info_beside_the_binary_counts(case, binary, source, name):
    case = replace(case, binary=Path(shutil.copy(INPUTS / "image" / binary, case.directory)))
    without = key(case)
    shutil.copy(INPUTS / "image" / source, name)
    with_file = key(case)
    alter(Path(name))
    assert len({without, with_file, key(case)}) == 3


@pytest.mark.parametrize(
    "call", ["{tool}", '"$(dirname "$0")/converter"', '"$REAL"', "$HERE/converter"]
)
def test_the_tool_behind_a_wrapper_counts(site, case, monkeypatch, call):
    monkeypatch.setenv("REAL", str(site.tool))
    monkeypatch.setenv("HERE", str(site.folder))
    folder = site.folder if "dirname" in call else site.folder / "scratch"
    site.tool.write_text("#!/bin/sh\nexit 0\n")
    wrapper = gate.script(folder / "wrapper", f'exec {call.format(tool=site.tool)} "$@"')
    before = key(case, wrapper)
    alter(site.tool)
    assert key(case, wrapper) != before


@pytest.mark.parametrize("body", ["kill -9 $$", 'cp right.prof "$out"; echo >>a.trace'])
def test_a_killed_tool_or_an_input_that_changes_meanwhile_is_not_kept(case, body):
    tool = gate.fake_profgen(case.directory, body, name="other")
    answer = check_case(replace(case, profile=None, tool=(str(tool),), final_only=True), None)
    assert answer.outcome.judgements
    assert answer.fingerprint is None


def test_a_journal_may_be_cut_or_damaged_anywhere(site, case):
    result, other = check_case(case, None).outcome, replace(case, salvage=True)
    Journal(site.journal, pytest.fail).add(case, "first", result)
    whole = site.journal.read_bytes()
    damaged = [whole[:size] for size in (0, 5, 27, 29, 60, len(whole) // 2, len(whole) - 1)]
    damaged += [whole.replace(b"agree", b"agrEe"), whole.replace(b"version 1\n", b"version 2\n")]
    for content in [*damaged, whole]:
        site.journal.write_bytes(content)
        Journal(site.journal, pytest.fail).add(other, "second", result)
        journal = Journal(site.journal, pytest.fail)
        assert journal.fingerprint(case) == ("first" if content == whole else None)
        assert (journal.fingerprint(other), journal.result(other)) == ("second", result)


def test_a_journal_is_no_reason_to_lose_a_file_or_a_run(site, case):
    with pytest.raises(InputError, match="cannot be read as a journal"):
        Journal(site.corpus, pytest.fail)
    assert site.corpus.exists()
    warnings = []
    journal = Journal(site.folder / "no" / "folder", warnings.append)
    for _ in range(2):
        journal.add(case, "key", check_case(case, None).outcome)
    assert len(warnings) == 1


def interrupt(site, number, *, held):
    site.hold(held)
    with site.running("--jobs=1") as process:
        site.wait_for(held)
        assert gate.eventually(site.kept)
        os.killpg(process.pid, number)
        stdout, stderr = process.communicate(timeout=60)
    assert (stdout, "Traceback" in stderr) == ("", False)
    assert site.nothing_runs(held)
    assert gate.eventually(lambda: not any((site.folder / "scratch").iterdir()))
    site.release(held)
    return process.returncode, stderr


@pytest.fixture
def own_code(tmp_path):
    """A copy of profaudit, which a test may edit, and which nobody else does."""
    for package in (profaudit, profref):
        shutil.copytree(package.__path__[0], tmp_path / "code" / package.__name__)
    return tmp_path / "code"


def test_ctrl_c_leaves_no_process_and_the_run_goes_on_from_there(tmp_path, own_code):
    site = Site(tmp_path, "a", "b", "c")
    site.environment["PYTHONPATH"] = str(own_code)
    status, stderr = interrupt(site, signal.SIGINT, held="b")
    assert status == 130
    assert str(site.journal) in stderr
    resumed = site.run()
    assert sorted(site.conversions()) == ["a", "b", "b", "c"]
    assert statuses(resumed) == [("a", 0), ("b", 0), ("c", 0)]
    assert not site.journal.exists()
    assert site.run("--jobs=1") == resumed


def test_sigkill_leaves_no_process_either_and_new_code_starts_afresh(tmp_path, own_code):
    site = Site(tmp_path, "a", "b")
    site.environment["PYTHONPATH"] = str(own_code)
    interrupt(site, signal.SIGKILL, held="b")
    (own_code / "profref" / "new.py").touch()
    site.run("--jobs=1")
    assert site.conversions() == ["a", "b", "a", "b"]


def test_a_report_that_cannot_be_written_keeps_the_journal_and_restart_drops_it(site):
    assert main([*site.arguments, "--junit=no/folder.xml"]) == 2
    assert site.kept() == 1
    assert main([*site.arguments, "--restart"]) == 0
    assert site.conversions() == ["a", "a"]


def test_an_error_of_ours_survives_the_way_from_a_worker(tmp_path):
    with open_executor(1) as executor:
        error = executor.submit(read_allow_list, tmp_path / "absent").exception()
    assert (type(error), error.path) == (InputError, str(tmp_path / "absent"))
    assert error.remedy in str(error)


def test_workers_that_die_lose_no_other_case(tmp_path):
    site = Site(tmp_path, "unlucky", "fatal", "last")
    site.hold("unlucky")
    with site.running("--jobs=2") as process:
        worker = site.wait_for("unlucky")
        site.wait_for("last")
        shutil.copy(tmp_path / "unlucky.tool", tmp_path / "orphan")
        os.kill(worker, signal.SIGKILL)
        assert gate.is_gone(tmp_path / "orphan")
        site.release("unlucky")
        report = report_of(process)
    assert statuses(report) == [("unlucky", 0), ("fatal", 3), ("last", 0)]
    assert "killed by signal 9" in report["cases"][1]["summary"]
    assert sorted(site.conversions()) == ["fatal", "fatal", "last", "unlucky", "unlucky"]
    assert site.nothing_runs("fatal")
    assert not any((tmp_path / "scratch").iterdir())
    assert site.kept() == 2
