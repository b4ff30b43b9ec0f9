"""An ordinary C++ program, linked statically: libstdc++ and glibc have no debug info, no probes
and no frame pointers, and are where llvm-profgen 19 and 22 differ."""

import pytest

from profaudit import api
from profaudit.results.check import State
from support import build, require, run

SOURCE = """
#include <cstdio>
#include <map>
#include <string>
int main() {
  std::map<std::string, int> seen;
  char name[16];
  for (unsigned i = 0, r = 1; i < 150; ++i, r = r * 1103515245 + 12345) {
    std::snprintf(name, sizeof name, "%u", r >> 25);
    seen[name] += i;
  }
  return seen.empty();
}
"""


@pytest.fixture(scope="module")
def case(tmp_path_factory):
    require("qemu-x86_64")
    folder = tmp_path_factory.mktemp("static")
    binary, trace = folder / "app", folder / "trace"
    flags = "-O2 -g -fno-omit-frame-pointer -fpseudo-probe-for-profiling -static -fuse-ld=lld"
    build("clang++-22", *flags.split(), "-xc++", "-", "-o", binary, input=SOURCE)
    recorded = run("profaudit", "record", "-o", trace, "--period=97", "--stacks", "--", binary)
    assert recorded.returncode == 0, recorded.stderr
    return binary, trace


def test_one_policy_is_all_that_differs_from_19_to_22(case):
    result = api.check(*case, old_tool=require("llvm-profgen-19"), tool=require("llvm-profgen-22"))
    assert [each.verdict for each in result.judgements] == [api.Verdict.AGREE] * 2
    (change,) = result.upgrade.changes
    assert result.upgrade.stages[-1].state is State.DIFFER
    assert change.comparison == result.upgrade.stages[-1].comparison
    assert api.report(result).rstrip().endswith("the upgrade: functions-from-symbols (policy)")


def test_the_libraries_do_not_make_the_recording_unhealthy(case):
    result = api.doctor(*case)
    assert result, api.report(result)
    assert {"frameless-libraries", "code-without-debug-info"} <= {n.code for n in result.notes}
