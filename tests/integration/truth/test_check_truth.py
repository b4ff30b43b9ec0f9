"""`profaudit check --truth`, on LLVM's tools and on a fault that the reference would share."""

import lzma

import pytest

from profaudit import api
from profaudit.results.check import Stage, State
from support import INPUTS, require, run

BINARY, TRUTH = INPUTS / "basic" / "line-pie", INPUTS / "truth" / "line-pie.truth.json"


def unpacked(name, folder):
    packed = INPUTS / "truth" / f"{name}.perfscript.xz"
    (folder / "trace").write_bytes(lzma.decompress(packed.read_bytes()))
    return folder / "trace"


def truth_state(result):
    return next(each.state for each in result.deciding.stages if each.stage is Stage.TRUTH)


@pytest.mark.parametrize("name", ["line-pie", "probe-aarch64"])
@pytest.mark.parametrize("tool", ["llvm-profgen-22", "perf2bolt-22"])
def test_llvm_counts_what_ran(tool, name, tmp_path):
    require("perf")
    truth, trace = INPUTS / "truth" / f"{name}.truth.json", unpacked(name, tmp_path)
    result = api.check(INPUTS / "basic" / name, trace, tool=require(tool), truth=truth)
    assert result.passed, result.summary
    assert truth_state(result) is State.AGREE


@pytest.mark.parametrize("converter", ["profgen", "perf2bolt"])
def test_agreeing_with_the_reference_is_not_enough(converter, tmp_path):
    """With a branch cut from the trace, every converter is wrong in the same way."""
    trace, profile = unpacked("line-pie", tmp_path), tmp_path / "profile"
    trace.write_text(trace.read_text().rstrip().rpartition("  ")[0] + "\n")
    flags = {
        "profgen": [f"--binary={BINARY}", f"--perfscript={trace}", f"--output={profile}"],
        "perf2bolt": [BINARY, "-p", trace, "-o", profile],
    }
    assert run(f"profref-{converter}", *flags[converter]).returncode == 0
    assert api.check(BINARY, trace, profile=profile).passed

    arguments = ["--binary", BINARY, "--trace", trace, "--profile", profile, "--truth", TRUTH]
    result = run("profaudit", "check", *arguments)
    assert result.returncode == 1, result.stderr
    assert "differs from what ran" in " ".join(result.stdout.split())


def test_the_truth_of_another_recording_is_bad_input():
    trace, profile = INPUTS / "basic/line-pie.perfscript", INPUTS / "basic/line.llvm22.prof"
    with pytest.raises(api.InputError, match="belongs to a recording of"):
        api.check(BINARY, trace, profile=profile, truth=TRUTH)
