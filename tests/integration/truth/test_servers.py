"""Threads, forks, execs and signal handlers. The counts follow from tests/inputs/truth/server.c."""

import re
from collections import Counter

import pytest

from profaudit import api, truth
from profaudit.truth import Origin, qemu, supervisor
from profref.model.trace import Comm, Exit, Fork
from support import require, run
from support.causes import real_tool
from support.recording import ARCHITECTURES, compiled, recorded, symbols
from support.traces import read, samples_of


def server(architecture="x86_64", link="-static"):
    return compiled("truth/server.c", architecture, f"-O1 -pthread -Wl,-q {link}")


def jobs(flow):
    """How often the flow called each job."""
    names = {at + flow.bias: n for n, at in symbols(flow.program).items() if n.startswith("in_")}
    targets = (flow.steps[step].target for step in flow.history)
    return dict(Counter(names[target] for target in targets if target in names))


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_each_flow_has_its_own_branches_and_ids(architecture):
    execution, _ = recorded(server(architecture))
    assert [(f.origin, f.pid, f.tid, jobs(f)) for f in execution.flows()] == [
        (Origin.EXEC, 1000, 1000, {"in_main": 500}),
        (Origin.THREAD, 1000, 1001, {"in_thread": 100}),
        (Origin.THREAD, 1000, 1002, {"in_thread": 200}),
        (Origin.THREAD, 1000, 1003, {"in_thread": 300}),
        (Origin.FORK, 1004, 1004, {"in_fork": 700}),
        (Origin.EXEC, 1004, 1004, {"in_exec": 400}),
        (Origin.FORK, 1005, 1005, {}),
        (Origin.EXEC, 1005, 1005, {"in_exec": 400}),
        (Origin.SIGNAL, 1000, 1000, {"in_handler": 10}),
        (Origin.SIGNAL, 1000, 1000, {"in_handler": 10}),
    ]
    assert all(flow.stacks.frames for flow in execution.flows())


def test_a_timer_interrupts_anywhere_and_breaks_no_stack():
    execution, _ = recorded(server(), "timer")
    assert jobs(execution)["in_main"] % 100 == 0 and execution.stacks.frames
    assert len(execution.children) >= 5
    assert all(jobs(handler) == {"in_handler": 10} for handler in execution.children)


def test_an_exec_by_a_thread_takes_the_id_of_its_process():
    *_, last = recorded(server(), "thread-exec")[0].flows()
    assert (last.origin, last.tid, jobs(last)) == (Origin.EXEC, 1000, {"in_exec": 400})


def test_without_ptrace_a_thread_is_refused(monkeypatch):
    monkeypatch.setattr(
        qemu, "start", lambda launch, spawn, *_: supervisor.Unsupervised(launch, spawn)
    )
    with pytest.raises(truth.UnrecordableError, match="calls clone"):
        truth.record([server()], timeout=60)


@pytest.fixture(scope="module")
def session(tmp_path_factory):
    """A shell that runs the server, as a PIE with shared libraries."""
    folder, binary = tmp_path_factory.mktemp("session"), server(link="-pie -fPIE")
    options = "-o", folder / "trace", "--truth", folder / "truth", "--pids", "--period=53"
    done = run(
        "profaudit",
        "record",
        *options,
        "--",
        "sh",
        "-c",
        f"{binary}; true",
    )
    assert done.returncode == 0, done.stderr
    return binary, folder / "trace", folder / "truth"


def test_the_trace_has_the_records_that_perf_writes(session):
    events, _ = read(session[1])
    assert [e for e in events if isinstance(e, Fork)] == [
        Fork(1001, 1000),
        Fork(1005, 1001),
        Fork(1006, 1001),
    ]
    execs = [e.pid for e in events if isinstance(e, Comm) and e.by_exec and e.name == "server"]
    assert sorted(execs) == [1001, 1005, 1006]
    assert {e.pid for e in events if isinstance(e, Exit)} == {1000, 1001, 1005, 1006}
    assert {sample.pid for sample in samples_of(events)} >= {1000, 1001, 1005, 1006}
    threads = re.findall(r"FORK\(1001:(\d+)\):\(1001:1001\)", session[1].read_text())
    assert threads == ["1002", "1003", "1004"]


@pytest.mark.parametrize("kind", ["profgen", "perf2bolt"])
def test_the_truth_of_all_flows_holds_for_llvm(session, kind, tmp_path):
    binary, trace, truth_file = session
    form = "perfscript" if kind == "profgen" else "perfdata"
    run("profaudit", "convert", "--trace", trace, "--to", form, "-o", tmp_path / "plain")
    result = api.check(binary, tmp_path / "plain", tool=real_tool(kind, 22), truth=truth_file)
    assert result, result.deciding.summary
    assert result.deciding.stages[-1].stage == "truth"


def test_the_truth_misses_the_samples_of_a_child(session, tmp_path):
    binary, trace, truth_file = session
    (tmp_path / "trace").write_text(
        re.sub(r"(?m)^ 1005/1005  (?!PERF)", " 1000/1000  ", trace.read_text())
    )
    result = api.check(
        binary, tmp_path / "trace", tool=require("profref-profgen"), truth=truth_file
    )
    assert result.deciding.first_divergence.stage == "truth"
