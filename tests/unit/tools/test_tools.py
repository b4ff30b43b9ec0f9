import signal
import subprocess
import sys

import pytest

from profaudit.tools import Ending, ToolKind, UnresponsiveToolError, execute, identify, process
from profref.diagnostics import UsageError
from support.gate import fake_profgen, is_gone, script


def shell(body, timeout=60):
    return execute(["sh", "-c", body], timeout=timeout)


def test_streams_and_status_are_kept_apart():
    done = shell(r"echo out; printf 'err\377' >&2; exit 7")
    assert (done.ending, done.status, done.succeeded) == (Ending.EXITED, 7, False)
    assert (done.stdout, done.stderr) == ("out\n", "err\ufffd")


@pytest.mark.parametrize("body", ["kill -SEGV $$", "sh -c 'kill -SEGV $$'; exit $?"])
def test_a_crash_is_seen_through_a_wrapper(body):
    done = shell(body)
    assert (done.ending, done.status) == (Ending.CRASHED, 11)


@pytest.mark.parametrize("launch", ["", "setsid", "timeout 300"])
def test_a_hang_is_stopped_with_children_that_left_its_group(tmp_path, launch):
    pid = tmp_path / "pid"
    done = shell(f"trap '' TERM; {launch} sh -c 'echo $$ >{pid}; exec sleep 300' & wait", timeout=1)
    assert done.ending is Ending.HUNG
    assert is_gone(pid)


def test_closing_its_streams_does_not_hide_a_hang():
    assert shell("exec >&- 2>&-; sleep 300", timeout=0.3).ending is Ending.HUNG


def test_a_child_that_holds_the_streams_is_no_hang_and_does_not_stay(tmp_path):
    done = shell(f"sleep 300 & echo $! >{tmp_path}/pid; echo done")
    assert (done.succeeded, done.stdout) == (True, "done\n")
    assert is_gone(tmp_path / "pid")


def test_endless_output_keeps_only_its_two_ends(monkeypatch):
    monkeypatch.setattr(process, "KEPT_BYTES", 100)
    done = shell("echo first; seq 100000; echo last")
    assert len(done.stdout) == 200
    assert done.stdout.startswith("first\n") and done.stdout.endswith("100000\nlast\n")


def test_kind_and_version_come_from_the_tool_not_its_name(tmp_path):
    tool = identify(fake_profgen(tmp_path, "", version="23.0.0git", name="perf2bolt-15"))
    assert (tool.kind, tool.version, tool.major) == (ToolKind.PROFGEN, "23.0.0git", 23)


@pytest.mark.parametrize("kind", ToolKind)
def test_the_drop_ins_are_recognised(kind):
    tool = identify(f"{sys.prefix}/bin/profref-{kind}")
    assert (tool.kind, tool.major, tool.is_reference) == (kind, 22, True)


def test_another_llvm_program_is_refused(tmp_path):
    other = script(tmp_path / "profgen", "echo 'LLVM version 22.1.8'; echo 'OVERVIEW: LLVM linker'")
    with pytest.raises(UsageError, match="neither llvm-profgen's nor perf2bolt's"):
        identify(other)


def test_what_cannot_be_run_is_bad_usage(tmp_path):
    with pytest.raises(UsageError, match="no such program"):
        identify(tmp_path / "missing")
    path = tmp_path / "tool"
    path.write_text("#!/no/such/shell\n")
    with pytest.raises(UsageError, match="not executable"):
        identify(path)
    path.chmod(0o755)
    with pytest.raises(UsageError, match="cannot be run"):
        identify(path)


@pytest.mark.parametrize("body", ["sleep 300", "kill -ABRT $$", "exit 1"])
def test_a_tool_that_cannot_say_what_it_is(tmp_path, body):
    with pytest.raises(UnresponsiveToolError):
        identify(script(tmp_path / "tool", body), timeout=0.5)


def test_an_interrupt_while_a_tool_starts_still_stops_it(monkeypatch):
    started = []

    class Interrupted(subprocess.Popen):
        def __init__(self, *arguments, **options):
            super().__init__(*arguments, **options)
            if self.args[-1] == "sleep 300":  # Its guard starts first.
                started.append(self)
                signal.raise_signal(signal.SIGTERM)

    monkeypatch.setattr(subprocess, "Popen", Interrupted)
    with pytest.raises(SystemExit):
        shell("sleep 300")
    assert started[0].returncode == -signal.SIGKILL
