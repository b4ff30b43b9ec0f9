"""Where most builds meet a miscount of LLVM's, `check` agrees with it and gives its size."""

import re
from unittest.mock import patch

import pytest

from profaudit import api
from profaudit.ledger import ledger
from profaudit.oracle import read_truth
from profaudit.oracle.calls import judge_call_targets
from profaudit.results.check import Verdict
from profref.diagnostics import Diagnostics
from profref.fast import profgen as fast
from profref.formats.profile import read_profile
from profref.image.binary import Image
from support import INPUTS, require, run
from support.causes import ids

FOLLOWED = INPUTS / "followed"
TAILS = FOLLOWED / "tails", FOLLOWED / "tails.perfscript"
RAW = ["--format=text", "--csspgo-preinliner=0", "--gen-cs-nested-profile=0"]


def output_of(*command):
    done = run(*command)
    assert done.returncode == 0, done.stderr
    return done.stdout


def profile_of(tool, binary, trace, *flags):
    return output_of(tool, f"--binary={binary}", f"--perfscript={trace}", "--output=-", *flags)


def fdata_of(tool, binary, trace, folder, *flags):
    output_of(tool, FOLLOWED / binary, "--pa", "-p", FOLLOWED / trace, "-o", folder / "out", *flags)
    return (folder / "out").read_text().splitlines()


def notes_of(binary, trace, tool, flags=()):
    result = api.check(binary, trace, tool=require(tool), flags=flags)
    assert result.verdict is Verdict.AGREE
    return {note.code: note.text for note in result.deciding.notes}


def test_calls_credited_twice():
    inputs = INPUTS / "profgen" / "recursion", FOLLOWED / "twice.perfscript"
    assert "pong:200" in profile_of(require("llvm-profgen-22"), *inputs, *RAW)
    assert "moves 100 counts" in notes_of(*inputs, "llvm-profgen-22")["calls-credited-twice"]
    exact = profile_of("profref-profgen", *inputs, *RAW, "--exact")
    assert re.findall(r"(?m) pong:(\d+)$", exact) == ["100"]


def test_the_fall_through_after_a_self_call(tmp_path):
    notes = notes_of(FOLLOWED / "self", FOLLOWED / "self.preagg", "perf2bolt-22")
    assert "moves 5 counts" in notes["lost-after-self-calls"]
    theirs = fdata_of(require("perf2bolt-22"), "self", "self.preagg", tmp_path)
    exact = fdata_of("profref-perf2bolt", "self", "self.preagg", tmp_path, "--exact")
    assert set(exact) ^ set(theirs) == {"1 descend 4 1 descend 9 0 5"}


def test_the_fall_through_into_a_block_that_bolt_added(tmp_path):
    notes = notes_of(FOLLOWED / "self.bolt", FOLLOWED / "added-block.preagg", "perf2bolt-22")
    assert "moves 6 counts" in notes["invented-self-calls"]
    inputs = "self.bolt", "added-block.preagg", tmp_path
    theirs = fdata_of(require("perf2bolt-22"), *inputs)
    exact = fdata_of("profref-perf2bolt", *inputs, "--exact")
    assert set(theirs) ^ set(exact) == {"1 maybe 0 1 maybe 0 0 6"}


def test_the_exact_preinliner_loses_no_count():
    def weight(tool, *flags):
        inputs = INPUTS / "profgen/recursion", INPUTS / "profgen/recursion.stacks.perfscript"
        text = profile_of(tool, *inputs, "--format=text", "--gen-cs-nested-profile=0", *flags)
        return sum(int(t) + int(h) for t, h in re.findall(r"(?m)^\[.*\]:(\d+):(\d+)$", text))

    llvm, exact = [require("llvm-profgen-22")], ["profref-profgen", "--exact"]
    assert weight(*llvm) < weight(*llvm, "--csspgo-preinliner=0")
    assert weight(*exact) == weight(*exact, "--csspgo-preinliner=0")


def llvms_and_exact(case, folder):
    theirs, exact = folder / "theirs", folder / "exact"
    theirs.write_text(profile_of(require("llvm-profgen-22"), *case, "--format=text"))
    exact.write_text(profile_of("profref-profgen", *case, "--format=text", "--exact"))
    return theirs, exact


def entry_counts(profile, source=FOLLOWED / "tails.c", flag="-fdebug-info-for-profiling"):
    """What clang gives each function of the source; -1 is no profile."""
    flags = ["-O2", "-g", flag, f"-fprofile-sample-use={profile}"]
    ir = output_of(require("clang-22"), *flags, "-S", "-emit-llvm", source, "-o-")
    counts = dict(re.findall(r'(?m)^(!\d+) = !\{!"function_entry_count", i64 (-?\d+)', ir))
    return {n: int(counts[m]) for n, m in re.findall(r"(?m)^define .*@(\w+)\(.* !prof (!\d+)", ir)}


def test_invented_calls_fail_where_clang_then_has_no_profile_of_a_hot_function(tmp_path):
    theirs, exact = llvms_and_exact(TAILS, tmp_path)
    result = api.check(*TAILS, profile=theirs)
    assert (result.exit_status, ids(result)) == (1, ["tail-calls-invent-calls"])
    lost = result.deciding.findings[0].size.lost_hot_functions
    assert lost
    assert "--exact" in result.deciding.mend
    assert all(entry_counts(theirs)[name] <= 0 < entry_counts(exact)[name] for name in lost)
    assert api.check(*TAILS, profile=exact, strict=True, truth=FOLLOWED / "tails.truth.json")


def test_with_probes_a_callee_that_two_tail_calls_reach_is_nested_under_the_wrong_call(tmp_path):
    """`run` calls `choose`, which reaches `either` through `left` or through `right`."""
    case = INPUTS / "profgen" / "tail-probe", INPUTS / "profgen" / "tail-probe.stacks.perfscript"
    theirs, exact = llvms_and_exact(case, tmp_path)
    result = api.check(*case, profile=theirs)
    assert (result.exit_status, ids(result)) == (1, ["tail-calls-invent-calls"])
    assert result.deciding.findings[0].size.lost_hot_functions == ("either",)
    source = INPUTS / "profgen" / "tail.c", "-fpseudo-probe-for-profiling"
    assert entry_counts(theirs, *source)["either"] <= 0 < entry_counts(exact, *source)["either"]
    assert api.check(*case, profile=exact, strict=True)


@pytest.mark.parametrize(
    ("name", "flag"),
    [
        ("handlers-line", "-fdebug-info-for-profiling"),
        ("handlers-probe", "-fpseudo-probe-for-profiling"),
    ],
)
def test_a_function_that_an_indirect_call_reaches_mostly_by_tail_calls(tmp_path, name, flag):
    case = FOLLOWED / name, FOLLOWED / f"{name}.perfscript"
    theirs, exact = llvms_and_exact(case, tmp_path)
    result = api.check(*case, profile=theirs)
    assert (result.exit_status, ids(result)) == (1, ["tail-calls-invent-calls"])
    assert result.deciding.findings[0].size.lost_hot_functions == ("work",)
    source = FOLLOWED / "handlers.c", flag
    assert entry_counts(theirs, *source)["work"] < 0 <= entry_counts(exact, *source)["work"]
    assert api.check(*case, profile=exact, strict=True)


def test_a_call_is_not_invented_if_another_copy_of_its_probe_makes_it():
    """`apply` is inlined twice: it calls `leaf`, and `via`, which jumps to `leaf`."""
    notes = notes_of(FOLLOWED / "pointer", FOLLOWED / "pointer.perfscript", "llvm-profgen-22")
    assert "tail-calls-invent-calls" not in notes


@pytest.mark.parametrize("flag", ["--gen-cs-nested-profile=0", "--csspgo-preinliner=0"])
def test_an_exact_profile_passes_where_the_missing_frame_costs_nothing(tmp_path, flag):
    case = INPUTS / "profgen" / "tail-probe", INPUTS / "profgen" / "tail-probe.stacks.perfscript"
    exact, flags = tmp_path / "exact", ["--format=text", flag]
    exact.write_text(profile_of("profref-profgen", *case, *flags, "--exact"))
    assert exact.read_text() != profile_of(require("llvm-profgen-22"), *case, *flags)
    assert api.check(*case, profile=exact, flags=flags)


def test_trying_the_exact_profile_does_not_count_the_trace_again(tmp_path):
    case = FOLLOWED / "handlers-probe", FOLLOWED / "handlers-probe.perfscript"
    (tmp_path / "exact").write_text(
        profile_of("profref-profgen", *case, "--format=text", "--exact")
    )
    with patch.object(fast, "count", wraps=fast.count) as count:
        assert api.check(*case, profile=tmp_path / "exact")
    assert count.call_count == 1


def test_invented_calls_are_a_note_where_clang_still_finds_the_counts():
    assert "tail-calls-invent-calls" in notes_of(*TAILS, "llvm-profgen-22", RAW)


def test_ground_truth_finds_the_invented_calls(tmp_path):

    def violations(tool, *flags):
        (tmp_path / "profile").write_text(profile_of(tool, *TAILS, *RAW, *flags))
        profile = read_profile(tmp_path / "profile", Diagnostics())
        truth = read_truth(FOLLOWED / "tails.truth.json", TAILS[0])
        relation = judge_call_targets(truth, Image(TAILS[0], Diagnostics()), profile)
        return {each.place for each in relation.violations}

    assert violations(require("llvm-profgen-22")) == {
        "calls from run to in_letters",
        "calls from run to among_blanks",
    }
    assert not violations("profref-profgen", "--exact")


@pytest.mark.parametrize(("old", "new", "status"), [(19, 22, 0), (22, 19, 1)])
def test_a_version_that_loses_a_hot_static_function_fails(old, new, status):
    inputs = FOLLOWED / "lines-only", FOLLOWED / "lines-only.perfscript"
    tools = {"old_tool": require(f"llvm-profgen-{old}"), "tool": require(f"llvm-profgen-{new}")}
    result = api.check(*inputs, **tools)
    assert result.exit_status == status
    (finding,) = result.judgements[old > new].findings
    (lost,) = finding.size.lost_hot_functions
    assert (finding.id, lost.partition(".")[0]) == ("static-functions-lost", "_ZL3mixj")


def test_strict_fails_a_miscount_unless_it_is_allowed():
    inputs = FOLLOWED / "self", FOLLOWED / "self.preagg"
    options = {"tool": require("perf2bolt-22"), "strict": True}
    assert api.check(*inputs, **options).verdict is Verdict.KNOWN_DIVERGENCE
    assert not api.check(*inputs, **options)
    assert api.check(*inputs, **options, allow=["lost-after-self-calls"])
    assert ledger()["lost-after-self-calls"].followed
