"""The script, the allow list and the Python example of docs/ci.md, run as they are printed."""

import os
import re
import shutil
import sys
from xml.etree import ElementTree

from support import ROOT, require, run
from support.gate import LINE_STACKS, wrapper

GUIDE = (ROOT / "docs" / "ci.md").read_text()


def block(name):
    return re.search(rf"```\w+\n((?:#!.*\n)?# {name}(?s:.*?))```", GUIDE)[1]


def test_the_guide_works(tmp_path, monkeypatch):
    require("llvm-profgen-19")
    profgen = require("llvm-profgen-22")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{tmp_path}:{sys.prefix}/bin:{os.environ['PATH']}")
    (tmp_path / "ci").mkdir()
    for name in "ci/check-profile.sh", "ci/profaudit-allow.toml":
        (tmp_path / name).write_text(block(name))
    shutil.copy(LINE_STACKS[0], "app")
    trace = LINE_STACKS[1].read_text()
    (tmp_path / "perf.script").write_text(trace.replace("/line\n", "/app\n"))

    def job():
        status = run("sh", "ci/check-profile.sh", "app", "perf.script", "app.prof").returncode
        assert (tmp_path / "reports/profile.html").exists()
        return status, int(ElementTree.parse("reports/profile.xml").getroot().get("failures"))

    assert job() == (0, 0)
    example = {}
    exec(block("test_profile.py"), example)
    example["test_the_profile_is_right"]()
    example["test_the_upgrade_changes_only_policy"]()

    wrapper(tmp_path, profgen, ': >"$out"', name="llvm-profgen-22")
    assert job() == (1, 2)
