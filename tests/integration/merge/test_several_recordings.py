"""Several recordings of one binary. Every right profile here is LLVM's."""

import json
import re
from dataclasses import replace

import pytest

from profaudit import api
from profaudit.report import html
from profaudit.results.check import Combination, Verdict
from profref.formats.fdata import read_fdata
from support import INPUTS, require, run
from support.corpus import write_corpus

PROFGEN, BOLT, CAUSES = INPUTS / "profgen", INPUTS / "bolt", INPUTS / "causes"
PIE = PROFGEN / "calls-pie"


def split(trace, folder, cut=5):
    """The first samples and the rest, as two hosts with one pid and two load addresses had them."""
    mmap, _, body = trace.read_text().partition("\n")
    samples = re.findall(r"(?s).*?0x\S+/0x[^\n]*\n", body)
    first, second = folder / "a.perfscript", folder / "b.perfscript"
    first.write_text("".join([mmap, "\n", *samples[:cut]]))
    second.write_text("".join([mmap, "\n", *samples[cut:]]).replace("400000", "550000"))
    return [first, second]


def profgen(binary, trace, out, *flags):
    tool = require("llvm-profgen-22")
    done = run(tool, f"--binary={binary}", f"--perfscript={trace}", f"--output={out}", *flags)
    assert done.returncode == 0, done.stderr
    return out


def merge(out, *parts):
    assert not run(require("llvm-profdata-22"), "merge", "--sample", "-o", out, *parts).returncode
    return out


def codes(result):
    return [cause.code for cause in result.deciding.causes]


@pytest.fixture
def traces(tmp_path):
    return split(PROFGEN / "calls-pie.perfscript", tmp_path)


@pytest.fixture
def parts(traces):
    return [profgen(PIE, trace, trace.with_suffix(".prof")) for trace in traces]


def test_a_merge_passes_and_each_recording_has_its_line(tmp_path, traces, parts):
    arguments = ["--binary", PIE, "--trace", traces[0], "--trace", traces[1]]
    merged = merge(tmp_path / "merged", *parts)
    done = run("profaudit", "check", *arguments, "--profile", merged)
    assert done.returncode == 0, done.stdout
    assert f"trace    {traces[0]}: 5 read" in done.stdout
    counts = [len(trace.read_text().splitlines()) - 1 for trace in traces]
    for command in ["doctor"], ["check", "--profile", merged]:
        report = json.loads(run("profaudit", *command, *arguments, "--json").stdout)
        assert (report["exit_status"], report["traces"]) == (0, list(map(str, traces)))
        assert report["samples"]["read"] == sum(counts)
        assert [each["read"] for each in report["samples"]["recordings"]] == counts
    assert "b.perfscript</code>: " in html.render(api.doctor(PIE, traces))


def test_a_dropped_or_repeated_recording_is_named(tmp_path, traces, parts):
    result = api.check(PIE, traces, profile=parts[1])
    assert (result.exit_status, codes(result)) == (1, ["recording-dropped"])
    assert "a.perfscript" in result.deciding.causes[0].text
    twice = merge(tmp_path / "merged", *parts, parts[1])
    result = api.check(PIE, traces, profile=twice)
    assert (result.exit_status, codes(result)) == (1, ["recording-repeated"])
    result = api.check(PIE, [*traces, traces[1]], profile=twice)
    assert result
    assert "repeated-recording" in [note.code for note in result.deciding.notes]


def test_the_command_that_mends_does(tmp_path, traces, parts):
    mend = api.check(PIE, traces, profile=parts[1]).deciding.mend
    for step in mend.replace("llvm-profdata", require("llvm-profdata-22")).split(" && "):
        assert run(*step.split(), cwd=tmp_path).returncode == 0
    assert api.diff(tmp_path / "right.prof", merge(tmp_path / "merged", *parts))


@pytest.mark.parametrize(
    ("name", "flags"),
    [
        ("calls-probe", []),
        ("inline-probe", ["--use-md5"]),
        ("inline", ["--gen-cs-nested-profile=0", "--csspgo-preinliner=0"]),
    ],
)
def test_the_report_says_how_contexts_were_combined(tmp_path, name, flags):
    """What is cold or worth inlining in a part need not be so in the whole."""
    binary, whole = PROFGEN / name, PROFGEN / f"{name}.stacks.perfscript"
    traces = split(whole, tmp_path)
    parts = [profgen(binary, trace, trace.with_suffix(".prof"), *flags) for trace in traces]
    joint = profgen(binary, whole, tmp_path / "joint", *flags)
    merged = merge(tmp_path / "merged", "--extbinary", *parts, *{"--use-md5"} & set(flags))
    ways = [Combination.JOINT, Combination.MERGED]
    for profile, way in zip([joint, merged], ways, strict=True):
        result = api.check(binary, traces, profile=profile, flags=flags)
        assert result, api.report(result)
        assert result.deciding.combination is (
            Combination.EITHER if api.diff(joint, merged) else way
        )
    assert api.check(binary, traces, tool=require("llvm-profgen-22"), flags=flags)
    assert not api.check(binary, traces, profile=parts[1], flags=flags)


def test_a_known_bug_in_one_recording_is_recognised(traces):
    given = [traces[0], CAUSES / "two-processes.perfscript", traces[1]]
    result = api.check(PIE, given, tool=require("llvm-profgen-22"))
    assert result.verdict is Verdict.KNOWN_DIVERGENCE
    assert [finding.id for finding in result.deciding.findings] == ["two-processes"]


def test_one_recording_of_another_build_fails_them_all(tmp_path):
    """It is a small part of the whole, which must not hide it."""
    binary, good = PROFGEN / "calls", PROFGEN / "calls.perfscript"
    other, _ = split(PROFGEN / "inline.perfscript", tmp_path, cut=12)
    other.write_text(other.read_text().replace("/inline", "/calls"))
    traces = [*[good] * 8, other]
    result = api.check(binary, traces, tool=require("llvm-profgen-22"))
    assert result.verdict is Verdict.BAD_RECORDING
    assert result.summary.startswith(f"{other}: ")
    assert api.doctor(binary, traces).problems[0].text.startswith(f"{other}: ")


def test_shortfalls_are_of_all_recordings_together(traces):
    used = api.doctor(PIE, PROFGEN / "calls-pie.perfscript").samples.used
    assert api.doctor(PIE, traces, min_samples=used)
    assert not api.doctor(PIE, traces, min_samples=used + 1)


def test_a_loss_counts_by_the_size_of_its_recording():
    binary, trace = CAUSES / "half-probed", CAUSES / "half-probed.perfscript"
    kept = api.doctor(binary, trace).samples.own_counts_kept
    assert kept < 99
    assert api.doctor(binary, [trace] * 3).samples.own_counts_kept == pytest.approx(kept)


def test_an_idle_host_is_a_note_unless_all_are(tmp_path, traces, parts):
    idle = tmp_path / "idle.perfscript"
    mmap = traces[0].read_text().partition("\n")[0]
    idle.write_text(f"{mmap}\n 7f0000000010 0x7f0000000020/0x7f0000000010/P/-/-/0 \n")
    result = api.check(PIE, [idle, traces[1]], profile=parts[1])
    assert result
    assert "idle-recording" in [note.code for note in result.deciding.notes]
    assert api.doctor(PIE, [idle, traces[1]])
    assert not api.doctor(PIE, [idle, idle])
    assert not api.check(PIE, [idle, idle], tool=require("llvm-profgen-22"))


def test_what_cannot_be_combined_is_refused(traces, parts):
    with pytest.raises(api.InputError, match="cannot be added"):
        api.check(PIE, [traces[0], PROFGEN / "calls-pie.stacks.perfscript"], profile=parts[0])
    with pytest.raises(api.InputError, match=r"calls-pie\.damaged\.perfdata"):
        api.check(PIE, [traces[0], PROFGEN / "calls-pie.damaged.perfdata"], profile=parts[0])
    with pytest.raises(api.UsageError, match="empty"):
        api.doctor(PIE, [])
    with pytest.raises(api.UsageError, match="--truth"):
        api.check(PIE, traces, profile=parts[0], truth=parts[0])
    inputs = [f"--perfscript={trace}" for trace in traces]
    done = run("profref-profgen", f"--binary={PIE}", *inputs, "--output=-")
    assert done.returncode
    assert "--perfscript is given twice" in done.stderr


def test_a_case_of_a_corpus_takes_a_list(tmp_path, traces, parts):
    case = {"binary": str(PIE), "trace": [trace.name for trace in traces]}
    profiles = merge(tmp_path / "merged", *parts), parts[1]
    write_corpus(tmp_path / "corpus.toml", *(case | {"profile": each.name} for each in profiles))
    report = json.loads(
        run("profaudit", "check", "--corpus", tmp_path / "corpus.toml", "--json").stdout
    )
    assert [each["exit_status"] for each in report["cases"]] == [0, 1]


@pytest.mark.parametrize(
    ("names", "flags"),
    [(["pie.data", "processes.data"], []), (["pie-basic.data", "pie-basic.data"], ["-nl"])],
)
def test_perf2bolts_inputs_add_up(tmp_path, names, flags):
    binary, traces = BOLT / "pie", [BOLT / name for name in names]
    tool, parts = require("perf2bolt-22"), [tmp_path / "a", tmp_path / "b"]
    for trace, part in zip(traces, parts, strict=True):
        assert run(tool, binary, "-p", trace, "-o", part, *flags).returncode == 0
    merged, ours = tmp_path / "merged", tmp_path / "ours"
    assert run(require("merge-fdata-22"), *parts, "-o", merged).returncode == 0
    result = api.check(binary, traces, profile=merged, flags=flags)
    assert result, api.report(result)
    assert result.samples.read == sum(each.read for each in result.samples.recordings) > 0
    assert not api.check(binary, traces, profile=parts[1], flags=flags)
    ways = {tool: Combination.MERGED, "profref-perf2bolt": Combination.JOINT}
    for each, way in ways.items():
        result = api.check(binary, traces, tool=each, flags=flags)
        assert (result.exit_status, result.deciding.combination) == (0, way)
    for inputs in ["-p", traces[0], "-p", traces[1]], ["-p", f"{traces[0]},{traces[1]}"]:
        assert run("profref-perf2bolt", binary, *inputs, "-o", ours, *flags).returncode == 0
        assert replace(read_fdata(ours), events=frozenset()) == read_fdata(merged)
        words = [*map(str, inputs), *flags]
        assert api.check(binary, traces, profile=merged, flags=words)
        with pytest.raises(api.UsageError, match="FLAGS name"):
            api.check(binary, traces[1], profile=parts[1], flags=words)
