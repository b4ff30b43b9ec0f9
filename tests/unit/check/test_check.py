"""`check` with no LLVM: the right answer is a committed profile that llvm-profgen 22 made."""

import gzip
import json
import os
import re
import shutil
import signal
import subprocess
import sys
from dataclasses import replace

import pytest

from profaudit import api
from profaudit.api import InputError, UsageError, Verdict
from profaudit.check import findings
from profaudit.converters import reference_for
from profaudit.converters.case import Case
from profaudit.converters.output import SAMPLE_PROFILES, read_output
from profaudit.converters.reference import Alteration, Outcome, Run
from profaudit.ledger import ledger
from profaudit.ledger.effect import Effect
from profaudit.ledger.prediction import Suspect
from profaudit.ledger.recognition import reproduces
from profaudit.results.check import FailureKind, Stage, State
from profaudit.tools import ToolKind
from profref.image.elf import Elf
from support import INPUTS, run
from support.gate import (
    BASIC,
    LINE,
    LINE_STACKS,
    LLVM_PROFILE,
    case_arguments,
    copying,
    eventually,
    fake_profgen,
    is_gone,
    script,
)

RIGHT = LLVM_PROFILE.read_text()


@pytest.fixture
def profile(tmp_path):
    def write(text):
        (tmp_path / "profile").write_text(text)
        return tmp_path / "profile"

    return write


@pytest.fixture
def off_by_one(profile):
    """Spoils the count of `sink = sum;`, four lines into `fibonacci`."""
    head, name, rest = RIGHT.partition("\nfibonacci:")
    return profile(head + name + re.sub(r"\n 4: (\d+)", lambda m: f"\n 4: {int(m[1]) + 1}", rest))


@pytest.fixture
def elsewhere(tmp_path):
    """A sound trace of some other program."""
    (tmp_path / "other").write_text(
        " 7f0010 0x7f0020/0x7f0010/P/-/-/0  0x7f0020/0x7f0010/P/-/-/0\n"
    )
    return tmp_path / "other"


def test_llvms_own_profile_agrees():
    result = api.check(*LINE, profile=LLVM_PROFILE)
    assert (result.verdict, result.exit_status, bool(result)) == (Verdict.AGREE, 0, True)


def test_no_number_can_be_off_by_one(profile):
    numbers = list(re.finditer(r"\d+", RIGHT))
    assert len(numbers) > 50
    for number in numbers:
        spoiled = f"{RIGHT[: number.start()]}{int(number[0]) + 1}{RIGHT[number.end() :]}"
        assert api.check(*LINE, profile=profile(spoiled)).verdict is Verdict.NEW_DIVERGENCE


def test_no_line_can_be_missing_or_added(profile):
    lines = RIGHT.splitlines(keepends=True)
    counts = [index for index, line in enumerate(lines) if re.match(r" +[\d.]+: \d", line)]
    assert any(lines[index].endswith(": 0\n") for index in counts)
    for index in counts:
        assert not api.check(*LINE, profile=profile("".join(lines[:index] + lines[index + 1 :])))
    assert not api.check(*LINE, profile=profile(RIGHT + " 99: 0\n"))
    assert not api.check(*LINE, profile=profile(RIGHT + "never_called:0:0\n"))
    assert not api.check(*LINE, profile=profile(RIGHT + RIGHT))


def test_the_witness_names_the_line_and_a_sample_that_ran_it(off_by_one):
    witness = api.check(*LINE, profile=off_by_one).deciding.witness
    source = (BASIC / "basic.c").read_text().splitlines()
    assert witness.function == "fibonacci"
    assert witness.source.endswith(f"basic.c:{source.index('  sink = sum;') + 1}")
    sample = LINE[1].read_text().splitlines()[int(witness.sample_place.rpartition(":")[2]) - 1]
    newer, older = witness.sample.split()
    assert re.search(rf"{newer}/\S+ +{older}/", sample)
    start, end = int(older.split("/")[1], 16), int(newer.split("/")[0], 16)
    assert start <= witness.addresses[0] <= end


def test_an_empty_profile_fails_and_two_prove_nothing(profile, elsewhere):
    assert api.check(*LINE, profile=profile("")).exit_status == 1
    assert api.check(LINE[0], elsewhere, profile=profile("")).exit_status == 3
    assert api.check(LINE[0], elsewhere, profile=LLVM_PROFILE).exit_status == 1


def test_code_whose_dwo_is_missing_is_not_verified(tmp_path, profile):
    folder = INPUTS / "profgen"
    trace = tmp_path / "trace"
    trace.write_text((folder / "inline.perfscript").read_text())
    binary = shutil.copy(folder / "inline-split", tmp_path / "inline")
    result = api.check(binary, trace, profile=profile(""))
    assert (result.verdict, result.deciding.unverified_percent) == (Verdict.BAD_RECORDING, 100)
    assert "missing .dwo file: " in result.summary
    assert "inline-split.dwo, which is missing" in result.deciding.answer("conversion").text


def test_a_function_with_bytes_that_do_not_decode_is_not_blamed(tmp_path, profile, off_by_one):
    """0x06 is no x86-64 instruction. It replaces the first byte of `fibonacci`."""
    (symbol,) = Elf(LINE[0]).symbol_table.named("fibonacci")
    segment = Elf(LINE[0]).layout.code_segments[0]
    code = bytearray(LINE[0].read_bytes())
    code[symbol.address - segment.address + segment.file_offset] = 0x06
    (tmp_path / "line").write_bytes(code)
    judgement = api.check(tmp_path / "line", LINE[1], profile=off_by_one).deciding
    assert [each.function for each in judgement.unverified] == ["fibonacci"]
    assert "fibonacci" not in [each.function for each in judgement.stages[0].comparison.functions]
    assert judgement.exit_status != 0


def test_flags_count():
    assert not api.check(*LINE, profile=LLVM_PROFILE, flags=["--update-total-samples"])
    whole_command = ["--binary", str(LINE[0]), f"--perfscript={LINE[1]}", "-o", "x"]
    assert api.check(*LINE, profile=LLVM_PROFILE, flags=whole_command)
    with pytest.raises(UsageError, match="FLAGS name"):
        api.check(*LINE, profile=LLVM_PROFILE, flags=[f"--perfscript={LINE_STACKS[1]}"])


def test_an_unsupported_flag_is_inconclusive():
    result = api.check(*LINE, profile=LLVM_PROFILE, flags=["--no-such-flag"])
    assert result.exit_status == 3
    assert "--no-such-flag" in result.summary


def test_an_old_version_never_passes_beyond_its_model(profile):
    for version in 13, 14:
        result = api.check(*LINE, profile=LLVM_PROFILE, llvm_version=version)
        assert result.verdict is Verdict.INCONCLUSIVE
        assert api.check(*LINE, profile=profile(""), llvm_version=version).exit_status == 1


def test_a_newer_version_is_judged_as_the_newest_with_a_note(tmp_path):
    result = api.check(*LINE, tool=fake_profgen(tmp_path, copying(LLVM_PROFILE), version="25.1.0"))
    assert (result.verdict, result.deciding.judged_as) == (Verdict.AGREE, 23)
    assert "version-newer" in [note.code for note in result.deciding.notes]


@pytest.mark.parametrize(
    ("body", "kind"),
    [
        ("kill -SEGV $$", FailureKind.CRASH),
        ("echo oops >&2; exit 1", FailureKind.ERROR),
        (f"{copying(LLVM_PROFILE)}; exit 1", FailureKind.ERROR),
        ("true", FailureKind.NO_OUTPUT),
        ('mkdir "$out"', FailureKind.NO_OUTPUT),
        (f'cp {LINE[0]} "$out"', FailureKind.WRONG_OUTPUT),
        ('echo "1 f 10 1 g 0 3 70" >"$out"', FailureKind.WRONG_OUTPUT),
        ('printf "f:1:0\\n 1: x\\n" >"$out"', FailureKind.WRONG_OUTPUT),
    ],
)
def test_tool_failures(tmp_path, body, kind):
    result = api.check(*LINE, tool=fake_profgen(tmp_path, body))
    assert (result.verdict, result.exit_status) == (Verdict.TOOL_FAILURE, 1)
    assert result.deciding.stages[-1].failure.kind is kind


def test_a_tool_that_hangs_is_run_once_and_stopped(tmp_path):
    tool = fake_profgen(tmp_path, f"sleep 300 & echo $! >>{tmp_path}/pid; wait")
    result = api.check(*LINE, tool=tool, timeout=2)
    assert result.deciding.first_divergence.failure.kind is FailureKind.HANG
    assert is_gone(tmp_path / "pid")


def test_a_tool_that_cannot_be_identified_has_failed(tmp_path):
    broken, sound = (
        script(tmp_path / "x", "kill -SEGV $$"),
        fake_profgen(tmp_path, copying(LLVM_PROFILE)),
    )
    assert api.check(*LINE, tool=broken).verdict is Verdict.TOOL_FAILURE
    assert api.check(*LINE, old_tool=sound, tool=broken).verdict is Verdict.TOOL_FAILURE
    assert api.check(*LINE, old_tool=broken, tool=sound).verdict is Verdict.AGREE


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_leaves_no_child_and_no_file(tmp_path, number):
    pid, scratch = tmp_path / "pid", tmp_path / "scratch"
    scratch.mkdir()
    tool = fake_profgen(tmp_path, f'touch "$TMPDIR/x"; sleep 300 & echo $! >{pid}; wait')
    with subprocess.Popen(
        [f"{sys.prefix}/bin/profaudit", *case_arguments(LINE), "--tool", tool],
        env={**os.environ, "TMPDIR": str(scratch)},
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as command:
        assert eventually(lambda: pid.exists() and pid.read_text())
        command.send_signal(number)
        assert b"Traceback" not in command.communicate(timeout=60)[1]
    assert command.returncode == 128 + number
    assert is_gone(pid)
    assert not list(scratch.iterdir())


def test_the_second_tool_decides(tmp_path, off_by_one):
    right = fake_profgen(tmp_path, copying(LLVM_PROFILE), name="right")
    wrong = fake_profgen(tmp_path, copying(off_by_one), name="wrong")
    for old, new, status in (right, wrong, 1), (wrong, right, 0):
        result = api.check(*LINE, old_tool=old, tool=new)
        assert result.exit_status == status
        (change,) = result.upgrade.changes
        assert change.kind == "miscount" and change.name.endswith("wrong")
    assert not api.check(*LINE, old_tool=wrong, tool=wrong)


def test_a_stage_that_a_wrapper_cannot_run_is_shown_as_not_judged(tmp_path):
    result = api.check(*LINE, tool=fake_profgen(tmp_path, copying(LLVM_PROFILE)))
    assert [stage.state for stage in result.deciding.stages] == [State.NOT_JUDGED, State.AGREE]


def test_a_known_bug_fails_unless_every_finding_is_allowed(tmp_path, monkeypatch, off_by_one):
    culprits = [Suspect(replace(ledger()["kaslr"], id=name), Effect("always")) for name in "ab"]
    monkeypatch.setattr(findings, "recognise", lambda *_: culprits)
    listed = tmp_path / "allow.toml"
    listed.write_text('version = 1\n[[allow]]\nid = "b"\nreason = "until the upgrade"\n')
    for allowed, status in ({}, 1), ({"allow_file": listed}, 1), ({"allow": ["a"]}, 1):
        result = api.check(*LINE, profile=off_by_one, **allowed)
        assert (result.verdict, result.exit_status) == (Verdict.KNOWN_DIVERGENCE, status)
    result = api.check(*LINE, profile=off_by_one, allow=["a"], allow_file=listed)
    assert (result.verdict, result.exit_status) == (Verdict.KNOWN_DIVERGENCE, 0)


def test_allowing_a_bug_does_not_allow_a_new_divergence(off_by_one):
    assert api.check(*LINE, profile=off_by_one, allow=["two-processes"]).exit_status == 1


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("two-processes\n", "not a TOML allow list"),
        ('[[allow]]\nid = "x"\n', "has no version"),
        ("version = 2\n", "version 2 is not supported"),
        ("version = true\n", "version True is not supported"),
        ('version = 1\nallow = ["x"]\n', "needs an id"),
        ('version = 1\n[[allow]]\nid = "x"\nuntil = 19\n', "unknown key 'until'"),
    ],
)
def test_a_bad_allow_list_is_refused(profile, text, message):
    with pytest.raises(InputError, match=message):
        api.check(*LINE, profile=LLVM_PROFILE, allow_file=profile(text))


def test_a_prediction_must_equal_the_output():
    reference = reference_for(Case(*LINE), ToolKind.PROFGEN)
    output = read_output(LLVM_PROFILE, SAMPLE_PROFILES, "a profile")
    outcome = Outcome("tool", {Stage.FINAL: Run(output)})
    assert reproduces(reference, [], outcome)
    one_less = Effect("always", Alteration(events=lambda events: list(events)[:-1]))
    assert not reproduces(reference, [one_less], outcome)
    skipped = Outcome("tool", {Stage.FINAL: Run(skipped="no perf")})
    assert not reproduces(reference, [], skipped)


def test_a_damaged_trace_is_refused_unless_salvaged(tmp_path):
    cut = tmp_path / "cut"
    cut.write_text(LINE[1].read_text() + " 201000 0x201010/0x20")
    with pytest.raises(InputError, match="accepts this trace and exits with status 0"):
        api.check(LINE[0], cut, tool=fake_profgen(tmp_path, copying(LLVM_PROFILE)))
    result = api.check(LINE[0], cut, profile=LLVM_PROFILE, salvage=True)
    assert result and result.samples.dropped == {"damaged": 1}


def test_a_piped_trace_reaches_both_the_reference_and_the_tool(tmp_path):
    same = f'[ "$2" = "${{2#--perfscript=}}" ] || cmp "${{2#*=}}" {LINE[1]} || exit'
    tool = fake_profgen(tmp_path, f"{same}; {copying(LLVM_PROFILE)}")
    arguments = *case_arguments((LINE[0], "-")), "--tool", tool, "--json"
    done = run("profaudit", *arguments, input=LINE[1].read_text())
    assert (done.returncode, json.loads(done.stdout)["trace"]) == (0, "-")


def test_a_form_that_tools_misread_is_suspected(tmp_path, profile):
    (tmp_path / "trace").write_bytes(gzip.compress(LINE[1].read_bytes()))
    assert api.check(LINE[0], tmp_path / "trace", profile=LLVM_PROFILE).deciding.causes == ()
    causes = api.check(LINE[0], tmp_path / "trace", profile=profile("")).deciding.causes
    assert any("is compressed" in each.text and "convert" in each.remedy for each in causes)


@pytest.mark.parametrize(
    ("binary", "trace", "given", "message"),
    [
        (LINE[0], "missing", LLVM_PROFILE, "missing: No such file"),
        (LINE[0], os.devnull, LLVM_PROFILE, f"{os.devnull}: .* the file is empty"),
        (LINE[1], LINE[0], LLVM_PROFILE, "expected an ELF binary(?s:.*)swapped"),
        (LINE[0], LLVM_PROFILE, LLVM_PROFILE, "expected a trace"),
        (*LINE, LINE[1], "expected a profile"),
    ],
)
def test_bad_input_raises(binary, trace, given, message):
    with pytest.raises(InputError, match=message):
        api.check(binary, trace, profile=given)


def test_the_commands_exit_statuses(off_by_one):
    def status(*more):
        done = run("profaudit", *case_arguments(LINE), *more)
        assert "Traceback" not in done.stderr and "\x1b" not in done.stdout
        return done.returncode, done.stdout.splitlines()[-1].partition(":")[
            0
        ] if done.stdout else ""

    assert status("--profile", LLVM_PROFILE) == (0, "agree")
    assert status("--profile", off_by_one) == (1, "new divergence")
    assert status("--profile", off_by_one, "--profile", LLVM_PROFILE) == (2, "")
    assert status("--profile", off_by_one, "--html", off_by_one) == (2, "")
    assert status("--profile", LLVM_PROFILE, "--", "--no-such-flag") == (3, "inconclusive")
