"""`check` on the real llvm-profgen, plain and behind wrappers that each spoil one thing."""

import os
import subprocess
import sys
from dataclasses import replace
from functools import cache

import pytest

from profaudit import api
from profaudit.api import Verdict
from profaudit.results.check import ChangeKind, Stage, State
from profaudit.tools import identify
from profref.diagnostics import Staged
from profref.fast import profgen as fast
from profref.formats.cursor import Cursor
from support import INPUTS, build, require, run
from support.gate import BASIC, LINE, LINE_STACKS, PROBE_STACKS, script, wrapper

TEXT = ["--format=text"]
PIE = BASIC / "line-pie", BASIC / "line-pie.perfscript"
CALLS = INPUTS / "profgen/calls", INPUTS / "profgen/calls.perfscript"
OLD_PROBES = INPUTS / "profgen/calls-probe-13", INPUTS / "profgen/calls-probe-13.stacks.perfscript"
NO_DWARF = INPUTS / "profgen/calls-probe-nodebug", INPUTS / "profgen/calls-probe-nodebug.perfscript"


@cache
def llvm(version):
    return identify(require(f"llvm-profgen-{version}"))


def states(result):
    return {stage.stage.value: stage.state.value for stage in result.deciding.stages}


def convert(case, output, *flags):
    files = f"--binary={case[0]}", f"--perfscript={case[1]}", f"--output={output}"
    assert run(llvm(22).path, *files, *flags).returncode == 0
    return output


@pytest.mark.parametrize("version", [19, 22])
@pytest.mark.parametrize("case", [LINE_STACKS, PROBE_STACKS])
def test_all_three_stages_agree(version, case):
    result = api.check(*case, tool=llvm(version))
    assert states(result) == {"counters": "agree", "raw": "agree", "final": "agree"}
    assert (result.verdict, result.deciding.judged_as) == (Verdict.AGREE, version)


@pytest.mark.parametrize(
    ("case", "flags"),
    [
        (PIE, ["--format=binary"]),
        (PIE, ["--use-md5", "--populate-profile-symbol-list"]),
        (PIE, ["--skip-symbolization", "--use-offset=0"]),
        (PIE, ["--skip-symbolization"]),
        (PROBE_STACKS, ["-format", "text", "--gen-cs-nested-profile=0", "--trim-cold-profile"]),
        (PROBE_STACKS, ["--csspgo-preinliner=0", "--use-md5"]),
    ],
)
def test_each_format_as_a_tools_output_and_as_a_profile(tmp_path, case, flags):
    assert api.check(*case, tool=llvm(22), flags=flags)
    assert api.check(*case, profile=convert(case, tmp_path / "made", *flags), flags=flags)


def test_counters_as_the_profile_and_as_the_trace(tmp_path):
    counters = convert(PIE, tmp_path / "counters", "--skip-symbolization")
    assert states(api.check(*PIE, profile=counters)) == {"counters": "agree"}
    assert states(api.check(PIE[0], counters, tool=llvm(22))) == {"final": "agree"}


def test_llvms_text_and_binary_profiles_are_the_same(tmp_path):
    for flags in [], ["--csspgo-preinliner=0"]:
        text = convert(PROBE_STACKS, tmp_path / "text", *TEXT, *flags)
        assert api.diff(text, convert(PROBE_STACKS, tmp_path / "binary", "--use-md5", *flags))


@pytest.mark.parametrize(
    ("when", "edit", "first"),
    [
        ("*skip-symbolization*", r"0,/->.*:/s/\(->.*:\)/\11/", Stage.COUNTERS),
        ("*preinliner=0*", r"0,/^ 1: /s/^ 1: / 1: 1/", Stage.RAW),
        ("*", r"0,/^ 1: /s/^ 1: / 1: 1/", Stage.RAW),
        ("*", r"0,/: 0$/{/: 0$/d}", Stage.RAW),
        ("*", r"0,/Checksum: /s/Checksum: \(.*\)./Checksum: \1/", Stage.RAW),
        ("*", r"0,/Attributes: 3/s/Attributes: 3/Attributes: 2/", Stage.FINAL),
        ("*", "d", Stage.COUNTERS),
    ],
)
def test_the_first_spoiled_stage_is_named(tmp_path, when, edit, first):
    tool = wrapper(
        tmp_path, llvm(22).path, f"""case "$*" in {when}) sed -i '{edit}' "$out";; esac"""
    )
    result = api.check(*PROBE_STACKS, tool=tool, flags=TEXT)
    assert (result.verdict, result.exit_status) == (Verdict.NEW_DIVERGENCE, 1)
    assert result.deciding.first_divergence.stage is first


@pytest.mark.parametrize(
    ("asked", "done"),
    [
        ("--populate-profile-symbol-list", "--populate-profile-symbol-list=0"),
        ("--populate-profile-symbol-list", "--format=text"),
        ("--use-md5", "--use-md5=0"),
        ("--format=extbinary", "--use-md5"),
        ("--format=extbinary", "--update-total-samples"),
    ],
)
def test_a_binary_profile_that_is_not_what_was_asked_for(tmp_path, asked, done):
    tool = script(tmp_path / "tool", f'exec {llvm(22).path} "$@" {done}')
    assert api.check(*LINE, tool=tool, flags=[asked]).verdict is Verdict.NEW_DIVERGENCE


def test_a_summary_may_be_short_only_of_duplicates(tmp_path):
    flags = ["--csspgo-preinliner=0", "--generate-merged-base-profiles"]
    assert api.check(*LINE_STACKS, tool=llvm(22), flags=flags)
    profile = convert(LINE, tmp_path / "profile")
    data = bytearray(profile.read_bytes())
    summary = Cursor(bytes(data), profile, "the summary")
    summary.take(int.from_bytes(data[34:42], "little"))  # The first section's offset.
    for _ in "total", "largest count", "largest head":
        summary.uleb()
    data[summary.position] -= 1  # How many counts there are.
    profile.write_bytes(data)
    (function,) = api.check(*LINE, profile=profile).deciding.stages[0].comparison.functions
    assert "summary" in function.differences[0].entry.place


def test_a_lost_sample_shows_in_the_counters_with_a_witness(tmp_path):
    short = tmp_path / "short"
    short.write_text("".join(LINE[1].read_text().splitlines(keepends=True)[:-1]))
    tool = script(tmp_path / "tool", f'exec {llvm(22).path} "$@" --perfscript={short}')
    judgement = api.check(*LINE, tool=tool, final_only=True).deciding
    witness = judgement.witness
    assert judgement.first_divergence.stage is Stage.COUNTERS
    assert witness.function and "basic.c:" in witness.source
    assert all(hex(address) in witness.sample for address in witness.addresses)


def test_final_only_runs_a_sound_tool_once():
    assert states(api.check(*LINE_STACKS, tool=llvm(22), final_only=True)) == {"final": "agree"}


@pytest.mark.parametrize(
    ("version", "case", "expected", "status"),
    [
        (16, LINE_STACKS, {"counters": "agree", "raw": "agree", "final": "agree"}, 0),
        (16, LINE, {"counters": "agree", "final": "agree"}, 0),
        (15, CALLS, {"counters": "agree", "final": "agree"}, 0),
        (15, PROBE_STACKS, {"counters": "agree", "raw": "differ", "final": "differ"}, 1),
        (14, LINE, {"counters": "agree", "final": "not judged"}, 3),
        (
            13,
            OLD_PROBES,
            {"counters": "not judged", "raw": "not judged", "final": "not judged"},
            3,
        ),
    ],
)
def test_old_versions_are_judged_where_that_is_sound(version, case, expected, status):
    result = api.check(*case, tool=llvm(version), flags=TEXT)
    assert (states(result), result.exit_status) == (expected, status)


@pytest.mark.parametrize("mode", ["tool", "profile"])
def test_only_a_tie_leaves_the_inlined_mark_to_hash_order(tmp_path, monkeypatch, mode):
    """Have the reference mark three contexts that LLVM does not, as ties and then not."""
    subject = {"tool": llvm(22), "profile": convert(LINE_STACKS, tmp_path / "made")}[mode]
    count = fast.count

    def check(tied):
        def counting(*arguments):
            counters, account = count(*arguments)
            marked = {*sorted(counters.called)[1:4]}
            called = counters.called if tied else counters.called - marked
            return Staged(
                replace(counters, inlined=counters.inlined | marked, called=called), account
            )

        monkeypatch.setattr(fast, "count", counting)
        return api.check(*LINE_STACKS, **{mode: subject})

    result = check(tied=True)
    assert result and "hash-order" in [note.code for note in result.deciding.notes]
    assert check(tied=False).verdict is Verdict.NEW_DIVERGENCE


def test_llvm_version_overrides_the_tools():
    assert api.check(*NO_DWARF, tool=llvm(22))
    assert api.check(*NO_DWARF, tool=llvm(22), llvm_version=19).exit_status == 1


def test_a_misread_form_is_named_only_if_it_is_the_cause(tmp_path):
    trace = tmp_path / "trace"
    trace.write_bytes(PIE[1].read_bytes().replace(b"\n", b"\r\n"))

    def blamed(tool):
        result = api.check(PIE[0], trace, tool=tool, flags=TEXT)
        assert result.exit_status == 1
        return [cause.text for cause in result.deciding.causes if cause.code == "misread-form"]

    assert "CRLF" in blamed(llvm(22))[0]
    assert not blamed(wrapper(tmp_path, llvm(22).path, ': >"$out"'))


def test_perf_data_with_and_without_perf(tmp_path, monkeypatch):
    require("perf")
    data, tool = tmp_path / "perf.data", llvm(22)
    run("profaudit", "convert", "--trace", PIE[1], "--to", "perfdata", "-o", data)
    assert api.check(PIE[0], data, tool=tool)
    monkeypatch.setenv("PATH", str(tmp_path))
    result = api.check(PIE[0], data, tool=tool)
    assert result.exit_status == 3 and "needs `perf`" in result.summary


def test_a_policy_change_passes_and_its_commands_work(tmp_path):
    result = api.check(*NO_DWARF, old_tool=llvm(19), tool=llvm(22))
    (change,) = result.upgrade.changes
    assert result.passed
    assert (change.kind, change.undo) == (ChangeKind.POLICY, "--load-function-from-symbol=0")
    assert change.comparison == result.upgrade.stages[-1].comparison

    path = f"{sys.prefix}/bin:{os.environ['PATH']}"
    shown = subprocess.run(
        change.reproduce, shell=True, cwd=tmp_path, env={"PATH": path}, capture_output=True
    )
    assert f"{change.comparison.differing} of {change.comparison.compared}".encode() in shown.stdout

    undone = api.check(*NO_DWARF, old_tool=llvm(19), tool=llvm(22), flags=[change.undo])
    assert undone.upgrade.changes == ()
    assert "flag-left-out" in [note.code for note in undone.judgements[0].notes]


def test_a_miscount_is_told_from_a_policy_change_beside_it(tmp_path):
    new = wrapper(tmp_path, llvm(22).path, """sed -i '0,/^ 1: /s/^ 1: / 1: 1/' "$out" """)
    result = api.check(*NO_DWARF, old_tool=llvm(19), tool=new, flags=TEXT)
    policy, miscount = result.upgrade.changes
    assert (policy.kind, miscount.kind, result.exit_status) == ("policy", "miscount", 1)
    assert miscount.comparison.differing == 1


def test_policies_are_named_between_16_and_19():
    case = INPUTS / "profgen/names", INPUTS / "profgen/names.stacks.perfscript"
    changes = api.check(*case, old_tool=llvm(16), tool=llvm(19)).upgrade.changes
    assert {(each.kind, each.name) for each in changes} == {
        ("policy", "drops-ambiguous-initializers"),
        ("policy", "frames-keep-suffixes"),
    }


def test_what_16_does_differently_is_traced_to_its_pre_inliner():
    flags = ["--sample-profile-hot-inline-threshold=1"]
    result = api.check(*PROBE_STACKS, old_tool=llvm(16), tool=llvm(19), flags=flags)
    assert [stage.state for stage in result.upgrade.stages] == [State.AGREE] * 2 + [State.DIFFER]
    assert [(each.kind, each.name) for each in result.upgrade.changes] == [
        ("policy", "preinliner-keeps-inlining")
    ]
    assert result.passed


@pytest.mark.parametrize(
    ("case", "flag"),
    [
        (LINE, "--populate-profile-symbol-list"),
        (PROBE_STACKS, "--gen-cs-nested-profile=0"),
        (PROBE_STACKS, "--use-dwarf-correlation"),
    ],
)
def test_a_forgotten_flag_fails_and_is_suggested(tmp_path, case, flag):
    profile = tmp_path / "profile"
    run(llvm(22).path, f"--binary={case[0]}", f"--perfscript={case[1]}", f"-o={profile}", flag)
    result = api.check(*case, profile=profile)
    assert result.exit_status == 1
    assert any(note.text.endswith(f"suggests {flag}") for note in result.deciding.notes)
    assert api.check(*case, profile=profile, flags=[flag])


def test_debug_info_that_the_tool_does_not_read_is_named_with_a_remedy_that_works(tmp_path):
    objcopy, binary, debug = require("objcopy"), tmp_path / "line", tmp_path / "line.debug"

    def check(*flags):
        result = api.check(binary, LINE[1], tool=llvm(22), flags=flags, final_only=True)
        return result.exit_status, [cause.code for cause in result.deciding.causes]

    run(objcopy, "--only-keep-debug", LINE[0], debug)
    run(objcopy, "--strip-debug", f"--add-gnu-debuglink={debug}", LINE[0], binary)
    assert check() == (1, ["separate-debug-file"])
    assert check(f"--debug-binary={debug}") == (0, [])
    run(objcopy, "--compress-debug-sections=zlib-gnu", LINE[0], binary)
    assert check() == (1, ["zdebug-sections"])
    run(objcopy, "--decompress-debug-sections", binary)
    assert check() == (0, [])


def test_a_discarded_function_is_listed_where_code_starts_at_zero(tmp_path):
    require("qemu-x86_64")
    binary, trace = tmp_path / "app", tmp_path / "trace"
    source = """volatile int v; int first(void) { return v; } int second(void) { return v + 1; }
    int main(void) { for (int i = 0; i < 2000; i++) v += i; return 0; }"""
    flags = "-xc - -g -pie -fPIE -ffunction-sections -Wl,--gc-sections,-z,noseparate-code"
    build("gcc", *flags.split(), "-o", binary, input=source)
    run("profaudit", "record", "-o", trace, "--period=29", "--", binary, check=True)
    flags, tool = ["--populate-profile-symbol-list"], require("llvm-profgen-22")
    result = api.check(binary, trace, tool=tool, flags=flags, allow=["discarded-call"])
    assert result, api.report(result)


def test_stacks_that_are_all_outside_the_binary_give_no_flat_profile(tmp_path):
    binary, trace = INPUTS / "profgen/calls", tmp_path / "trace"
    trace.write_text(
        "\t7f0000000010\n\t7f0000000020\n" + " 0x7f0000000000/0x7f0000000010/P/-/-/0 " * 2 + "\n"
    )
    for tool in require("llvm-profgen-22"), "profref-profgen":
        files = f"--binary={binary}", f"--perfscript={trace}", f"--output={tmp_path}/out"
        run(tool, *files, "--format=text", "--fill-zero-for-all-funcs", check=True)
        assert (tmp_path / "out").read_text() == ""
