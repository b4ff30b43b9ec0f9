"""Generating cases, and keeping the score of a campaign."""

import json
import threading
import time
from collections import Counter
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import pytest

from profaudit.fuzz import campaign, report
from profaudit.fuzz.builds import choose_build
from profaudit.fuzz.campaign import Campaign
from profaudit.fuzz.case import CaseResult, Kind, Plan, Sighting
from profaudit.fuzz.dice import Dice
from profaudit.fuzz.programs import generate
from profaudit.fuzz.statements import Feature
from profaudit.fuzz.toolchain import Bolt, Compiler, Toolchain
from profaudit.results.check import Verdict
from profaudit.tools import Tool, ToolKind
from profref.diagnostics import InputError

COMPILERS = (Compiler(("clang-22",), 22, ("lld", "bfd")), Compiler(("gcc",), None, ("bfd",)))
TOOLCHAIN = Toolchain("x86_64", COMPILERS, True, True, (Bolt("llvm-bolt-22", 22),), ())


def tool(kind=ToolKind.PROFGEN, version="22.1.8"):
    return Tool("tool", Path("tool"), kind, version)


PLAN = Plan(tool(), TOOLCHAIN, seed=5, timeout=1)


def scripts(for_tool):
    dice = Dice.of(1)
    programs = [generate(dice) for _ in range(12)]
    return "".join(choose_build(dice, p, TOOLCHAIN, for_tool).script() for p in programs * 20)


def test_a_seed_gives_one_program():
    assert generate(Dice.of(1, 2)) == generate(Dice.of(1, 2))
    assert generate(Dice.of(1, 2)) != generate(Dice.of(1, 3))


def test_programs_use_every_feature():
    programs = [generate(Dice.of(seed)) for seed in range(80)]
    assert {feature for program in programs for feature in program.features} == set(Feature)
    bodies = "".join(p.files[unit] for p in programs for unit in p.units)
    for text in ("switch (", "qsort(", "throw x", "_longjmp(", "co_yield", "steps[x", "MUSTTAIL"):
        assert text in bodies


def test_without_libraries_programs_need_none():
    assert not any(generate(Dice.of(seed), libc=False).uses_libc for seed in range(20))


def test_builds_cover_every_way():
    words = set((scripts(tool()) + scripts(tool(ToolKind.PERF2BOLT))).split())
    assert words >= {
        *("-O0", "-O1", "-O2", "-O3", "-fpseudo-probe-for-profiling", "-flto=thin", "-flto=full"),
        *("-fuse-ld=lld", "-fuse-ld=bfd", "-pie", "-static", "-Wl,--icf=all", "-hot-cold-split"),
        *("-Wl,-z,max-page-size=65536", "llvm-bolt-22", "--enable-bat", "--split-functions"),
    }


def test_an_old_tool_gets_nothing_from_a_newer_one():
    assert "probe" not in scripts(tool(version="15.0.6"))
    assert "llvm-bolt-22" not in scripts(tool(ToolKind.PERF2BOLT, "19.1.7"))


def result(index, *sightings, verdict=Verdict.AGREE):
    return CaseResult(index, Counter({verdict: 1}), sightings=list(sightings))


NEW = Sighting(Kind.NEW, "final: body too low", "", {"program": b"ELF"})
KNOWN = Sighting(Kind.KNOWN, "small-pie", "")


def test_a_cause_is_saved_once_and_a_known_one_never(tmp_path):
    search = Campaign(PLAN, tmp_path, keep=1)
    news = [search.add(result(index, NEW, KNOWN)) for index in range(3)]
    assert [len(groups) for groups in news] == [2, 0, 0]
    (saved,) = tmp_path.glob("*/*/*")
    assert saved == tmp_path / "new-final-body-too-low/x86_64-5-0/program"
    findings = json.loads(report.render_json(search))["findings"]
    assert [(each["cause"], each["count"], each["saved"]) for each in findings] == [
        ("small-pie", 3, []),
        ("final: body too low", 3, [str(saved.parent)]),
    ]


def test_an_earlier_run_is_not_overwritten(tmp_path):
    for _ in range(2):
        Campaign(PLAN, tmp_path, keep=1).add(result(0, NEW))
    assert sorted(path.name for path in tmp_path.glob("*/*")) == ["x86_64-5-0", "x86_64-5-0.2"]


@pytest.mark.parametrize(
    ("outcome", "allowed", "status"),
    [
        (result(0), frozenset(), 0),
        (result(0, verdict=Verdict.INCONCLUSIVE), frozenset(), 3),
        (CaseResult(0), frozenset(), 3),
        (result(0, KNOWN), frozenset(), 1),
        (result(0, KNOWN), frozenset({"kaslr"}), 1),
        (result(0, KNOWN), frozenset({"small-pie"}), 0),
        (result(0, KNOWN), None, 0),
        (result(0, NEW), None, 1),
        (result(0, Sighting(Kind.REFERENCE, "truth: ranges", "")), None, 1),
    ],
)
def test_exit_status(tmp_path, outcome, allowed, status):
    search = Campaign(PLAN, tmp_path, 1, allowed)
    search.add(outcome)
    assert search.exit_status == status


def test_a_file_in_the_way_is_refused_before_the_search(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="not a folder"):
        campaign.require_writable(tmp_path / "file" / "findings")


def test_results_come_in_order_and_end_with_the_time(monkeypatch):
    all_running = threading.Barrier(3)

    def run_case(_plan, index, _deadline):
        if index < 3:
            all_running.wait(60)
        time.sleep(0.03 if index == 0 else 0)
        return CaseResult(index)

    monkeypatch.setattr(campaign, "run_case", run_case)
    with ThreadPoolExecutor(3) as pool:
        assert [r.index for r in campaign.results(PLAN, range(7), pool, 3, None)] == [*range(7)]
        assert [r.index for r in campaign.results(PLAN, range(7), pool, 3, -1)] == [0, 1, 2]


def test_cases_that_are_still_queued_end_with_the_time():
    class Busy:
        def submit(self, _run_case, _plan, index, _deadline):
            future = Future()
            if index == 0:
                future.set_result(CaseResult(index))
            return future

    assert [r.index for r in campaign.results(PLAN, range(64), Busy(), 64, -1)] == [0]
