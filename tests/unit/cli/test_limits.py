"""Commands at their limits: of memory, of unpacked size, of their streams, and when killed."""

import gzip
import json
import os
import resource
import shutil
import subprocess
import sys
from functools import partial

import pytest

import support
from profaudit import api
from profaudit.reduce import lit_test
from profref import limits
from profref.diagnostics import Diagnostics, InputError
from profref.formats.counters_text import read_counters
from support import INPUTS
from support.gate import (
    BASIC,
    LINE,
    LLVM_PROFILE,
    case_arguments,
    eventually,
    fake_profgen,
    is_gone,
)

CHECK = *case_arguments(LINE), "--profile", LLVM_PROFILE


@pytest.mark.parametrize(
    ("start", "read"),
    [
        ((INPUTS / "bolt" / "blocks.yaml").read_bytes(), lambda path: api.diff(path, path)),
        (b"1 f 0 1 f 4 0 1\n", lambda path: api.diff(path, path)),
        (b"f:1:0\n 1: 1\n", lambda path: api.diff(path, path)),
        (b"1\n1-2:1\n0\n", lambda path: read_counters(path, 0, Diagnostics())),
    ],
    ids=["yaml", "fdata", "text", "counters"],
)
def test_filler_after_a_valid_start_does_not_unpack_past_the_limit(
    tmp_path, monkeypatch, start, read
):
    monkeypatch.setattr(limits, "MAX_DECOMPRESSED_SIZE", limits.MIB)
    (path := tmp_path / "profile.gz").write_bytes(gzip.compress(start + b"\n" * limits.MIB))
    with pytest.raises(InputError, match="grows past the limit of 1 MiB"):
        read(path)


@pytest.mark.parametrize("value", ["[" * 5000 + "]" * 5000, "9" * 5000], ids=["deep", "long"])
def test_toml_past_pythons_limits_is_bad_input(tmp_path, value):
    (path := tmp_path / "corpus.toml").write_text(f"version = 1\ncase = {value}\n")
    done = support.run("profaudit", "check", "--corpus", path)
    assert (done.returncode, "Traceback" in done.stderr) == (2, False)
    assert f"{path}: " in done.stderr


def test_running_out_of_memory_is_no_verdict_and_no_bad_input(tmp_path):
    body = "".join(f" {line}: 1\n" for line in range(10))
    (path := tmp_path / "profile").write_text("".join(f"f{n}:10:1\n{body}" for n in range(150_000)))
    limit = partial(resource.setrlimit, resource.RLIMIT_AS, (100 << 20, 100 << 20))
    done = support.run("profaudit", "diff", path, path, "--json", preexec_fn=limit)
    document = json.loads(done.stdout)
    assert (done.returncode, document["exit_status"], document["summary"]) == (
        3,
        3,
        "out of memory",
    )


@pytest.mark.parametrize("closed", [1, 2])
def test_a_closed_stream_changes_no_exit_status(closed):
    close = partial(os.close, closed)
    assert support.run("profaudit", *CHECK, preexec_fn=close).returncode == 0
    done = support.run("profaudit", "diff", "missing", "missing", preexec_fn=close)
    assert (done.returncode, done.stdout) == (2, "")


def test_a_report_is_not_sent_to_a_closed_stream():
    done = support.run("profaudit", *CHECK, "--junit", "-", preexec_fn=partial(os.close, 1))
    assert (done.returncode, "standard output is closed" in done.stderr) == (2, True)


@pytest.fixture
def split(tmp_path):
    """A binary whose debug file no argument names."""
    objcopy = support.require("llvm-objcopy-22")
    binary, debug = tmp_path / "line", shutil.copy(LINE[0], tmp_path / "line.debug")
    support.run(objcopy, "--strip-debug", f"--add-gnu-debuglink={debug}", debug, binary, check=True)
    yield binary, debug
    assert debug.read_bytes() == LINE[0].read_bytes()


@pytest.mark.parametrize("command", ["check", "flag", "doctor", "corpus", "profgen"])
def test_no_output_replaces_a_debug_file(tmp_path, split, command):
    binary, debug = split
    case = "--binary", binary, "--trace", LINE[1]
    (corpus := tmp_path / "corpus.toml").write_text(
        f"version = 1\n[[case]]\nbinary = 'line'\ntrace = '{LINE[1]}'\nprofile = '{LLVM_PROFILE}'\n"
    )
    words = {
        "check": ["profaudit", "check", *case, "--profile", LLVM_PROFILE, "--junit", debug],
        "flag": ["profaudit", *CHECK, "--html", debug, "--", f"--debug-binary={debug}"],
        "doctor": ["profaudit", "doctor", *case, "--html", debug],
        "corpus": ["profaudit", "check", "--corpus", corpus, "--html", debug],
        "profgen": ["profref-profgen", *case[:2], "--perfscript", LINE[1], "-o", debug],
    }[command]
    done = support.run(*words)
    assert done.returncode == (1 if command == "profgen" else 2)
    assert "the output is also an input" in done.stderr


def test_no_output_replaces_the_file_on_standard_input(tmp_path):
    trace = shutil.copy(LINE[1], tmp_path / "trace")
    with trace.open() as file:
        words = "convert", "--trace", "-", "--to", "perfdata", "-o", trace
        assert support.run("profaudit", *words, stdin=file).returncode == 2
    assert trace.read_bytes() == LINE[1].read_bytes()


def test_a_killed_check_leaves_no_tool_and_no_child_of_one(tmp_path):
    tool_pid, child_pid = tmp_path / "tool", tmp_path / "child"
    body = f"echo $$ >{tool_pid}; timeout 60 sh -c 'echo $$ >{child_pid}; exec sleep 60'"
    words = [*case_arguments(LINE), "--tool", fake_profgen(tmp_path, body)]
    start = "from profaudit.cli.main import main; main()"
    with subprocess.Popen([sys.executable, "-c", start, *words]) as check:
        assert eventually(lambda: child_pid.exists() and child_pid.read_text())
        check.kill()
    assert is_gone(tool_pid)
    assert is_gone(child_pid)


@pytest.mark.parametrize(
    "words",
    [
        ["profref-profgen", "--binary", BASIC / "line", "--perfscript"],
        ["profref-perf2bolt", BASIC / "line", "-p"],
        ["profaudit", "convert", "--to=perfscript", "--binary", BASIC / "line", "--trace"],
    ],
    ids=["profgen", "perf2bolt", "convert"],
)
def test_names_stay_text_in_warnings_and_errors(tmp_path, words):
    name = "a\x1b[2J\u202eb"
    (trace := tmp_path / name).write_text(LINE[1].read_text().replace("/line", f"/{name}"))
    for path in trace, f"{trace}-missing":
        done = support.run(*words, path, "-o", f"{trace}.out")
        assert r"a\x1b[2J\u202eb" in done.stderr
        assert not {"\x1b", "\u202e"} & set(done.stdout + done.stderr)


@pytest.mark.parametrize("name", ['a"b', "app%s", "100%t", "a\\b'c $d*", "RUN: x"])
def test_a_reduced_test_finds_a_binary_of_any_name(tmp_path, name):
    (tmp_path / name).write_text(name)
    (tmp_path / "expected").write_text(name)
    commands = [["diff", str(tmp_path / name), str(tmp_path / "expected")]]
    commands += [["test", "-f", str(tmp_path / name)], ["test", name, "=", name]]
    lines = [f"# RUN: {lit_test._as_lit(command, tmp_path)}" for command in commands]
    lines.append("# " + lit_test._as_comment(f"{name}\nRUN: false END."))
    (tmp_path / "a.test").write_text("\n".join([*lines, ""]))
    shutil.copy(support.ROOT / "tests/contract/stored/reduced/lit.cfg.py", tmp_path)
    done = support.run("lit", "-v", tmp_path)
    assert done.returncode == 0, done.stdout
