"""`check --corpus --scheduler`, on a cluster of two workers that listens on loopback only."""

import json
import os
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace

import pytest

from profaudit import executor
from profaudit.cli.main import main
from profref.diagnostics import UsageError
from support import gate
from support.corpus import Site, report_of, statuses

pytestmark = pytest.mark.skipif(
    not find_spec("distributed") and not os.environ.get("CI"), reason="Dask is not installed"
)

# Dask serves HTTP even without a dashboard, and by default on every interface.
LOOPBACK = ["--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"]


@pytest.fixture
def cluster(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dask")
    contact = folder / "scheduler.json"
    with ExitStack() as cleanup:

        def start(role, *options):
            command = [sys.executable, "-m", f"distributed.cli.dask_{role}", *LOOPBACK, *options]
            process = subprocess.Popen(
                [*command, f"--scheduler-file={contact}"],
                env={**os.environ, "TMPDIR": str(folder)},
            )
            cleanup.enter_context(process)
            cleanup.callback(process.kill)
            return process

        scheduler = start("scheduler", "--port=0")
        workers = [start("worker", "--no-nanny", "--nthreads=1") for _ in range(2)]
        assert gate.eventually(lambda: contact.exists() and "}" in contact.read_text()[-2:], 120)
        address = json.loads(contact.read_text())["address"]
        assert address.startswith("tcp://127.0.0.1:")
        yield SimpleNamespace(
            option=f"--scheduler={address}",
            scheduler=scheduler,
            workers={worker.pid: worker for worker in workers},
        )


def parent_of(pid):
    return int(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[1])


def test_a_cluster_gives_the_local_report_whatever_befalls_it(tmp_path, cluster, capsys):
    """One story, because a cluster is slow to start and each mishap leaves less of it."""
    site = Site(tmp_path, "slow", "wrong", "missing", "last")
    main(site.arguments)
    local = json.loads(capsys.readouterr().out)
    assert statuses(local) == [("slow", 0), ("wrong", 1), ("missing", 2), ("last", 0)]

    # One worker is killed in the middle of a case.
    site.hold("slow")
    with site.running(cluster.option) as process:
        host = parent_of(site.wait_for("slow"))
        orphan = tmp_path / "orphan"
        orphan.write_text((tmp_path / "slow.tool").read_text())
        cluster.workers[host].kill()
        assert gate.is_gone(orphan)
        site.release("slow")
        assert report_of(process) == local
    assert site.conversions().count("slow") == 3

    # Ctrl-C stops the tool on the worker that is left.
    site = Site(tmp_path / "second", "slow")
    site.hold("slow")
    with site.running(cluster.option) as process:
        site.wait_for("slow")
        os.killpg(process.pid, signal.SIGINT)
        assert "Traceback" not in process.communicate(timeout=60)[1]
    assert process.returncode == 130
    assert site.nothing_runs("slow")

    # Without the scheduler, there is still a report, and it does not pass.
    site.hold("slow")
    with site.running(cluster.option) as process:
        site.wait_for("slow")
        cluster.scheduler.kill()
        assert statuses(report_of(process)) == [("slow", 3)]
    assert site.nothing_runs("slow")


def test_an_address_without_a_scheduler_is_bad_usage(monkeypatch):
    monkeypatch.setattr(executor, "CONNECT_SECONDS", 0.2)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        with (
            pytest.raises(UsageError, match="no Dask scheduler"),
            executor.open_executor(scheduler=address),
        ):
            pass
