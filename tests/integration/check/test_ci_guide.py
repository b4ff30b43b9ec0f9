"""The script, the allow list and the Python example of docs/ci.md, run as they are printed."""

import os
import re
import shutil
import sys
from xml.etree import ElementTree

from support import ROOT, build, require, run
from support.gate import LINE_STACKS, script, wrapper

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


PROGRAM = """
volatile long sink;
__attribute__((noinline)) void fill(long n) {
  for (long i = 0; i < n; i++)
    sink = i % 3 ? sink + i : sink / 7;
}
__attribute__((noinline)) void drain(long n) {
  while (n--)
    if (sink & 1)
      sink = sink * 3 + 1;
    else
      sink >>= 1;
}
int main(int argc, char **argv) {
  for (int round = 0; round < 100; round++)
    argc > 1 ? drain(200) : fill(200);
}
"""


def test_the_whole_chain(tmp_path, monkeypatch):
    require("llvm-profgen-22")
    require("qemu-x86_64")
    profdata = require("llvm-profdata-22")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{tmp_path}:{sys.prefix}/bin:{os.environ['PATH']}")
    (tmp_path / "chain.sh").write_text(block("ci/refresh-profile.sh"))
    sources = {
        "app": PROGRAM,
        "grown": f"int added(void) {{ return 1; }}\n{PROGRAM}",
        "renamed": PROGRAM.replace("drain", "empty"),
    }
    for name, source in sources.items():
        flags = "-O1", "-g", "-fdebug-info-for-profiling", "-xc", "-"
        build("clang-22", *flags, "-o", name, input=source)
    for trace, arguments in ("host a", []), ("host b", ["drain"]):
        done = run("profaudit", "record", "-o", trace, "--period=101", "--", "./app", *arguments)
        assert done.returncode == 0, done.stderr

    def chain(next_binary):
        done = run("sh", "chain.sh", "app", next_binary, "app.prof", "host a", "host b")
        return done.returncode, done.stdout, {path.stem for path in tmp_path.glob("reports/*")}

    status, text, reports = chain("grown")
    assert (status, reports) == (0, {"merge", "profile", "fit"}), text
    assert "trace    host b: " in text
    status, text, reports = chain("renamed")
    assert (status, reports) == (1, {"merge", "profile", "fit"})
    assert "it is likely empty now" in text

    script(tmp_path / "llvm-profdata-22", f"{profdata} merge --sample parts/2.prof -o app.prof")
    status, text, reports = chain("grown")
    assert (status, reports) == (1, {"merge"})
    assert "the merge lacks all of parts/1.prof" in text
