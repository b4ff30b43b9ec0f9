"""However a run is sampled, the reference counts what ran."""

import tempfile
from collections import Counter
from functools import cache
from pathlib import Path

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from profaudit import oracle
from profaudit.truth import Sampling, Stacks, write_perfscript
from profaudit.truth.truthfile import truth_of
from profref.cli.profgen_flags import parse_options
from profref.diagnostics import Diagnostics
from profref.formats.trace import Recording
from profref.image.binary import Image
from profref.profgen import pipeline
from support import INPUTS
from support.recording import compiled, recorded

LINE, PROBE = "-fdebug-info-for-profiling", "-fpseudo-probe-for-profiling"
BASIC = ["line", "line-pie", "probe", "probe-pie", "line-aarch64", "probe-aarch64"]
SIGNED = "-mbranch-protection=pac-ret+leaf -march=armv8.3-a"
COMPILED = [
    ("x86_64", f"-O2 -xc++ {LINE} -static-libstdc++"),
    ("x86_64", f"-O1 {PROBE} -static"),
    ("aarch64", f"-O2 {PROBE} -Wl,-z,max-page-size=16384"),
    ("aarch64", f"-O0 {LINE} {SIGNED} -static"),
]

samplings = st.builds(
    Sampling,
    period=st.integers(13, 200),
    depth=st.integers(2, 64),
    stacks=st.sampled_from(Stacks),
    both_ends=st.booleans(),
)


@cache
def image_of(binary):
    return Image(binary, Diagnostics())


def relations(binary, sampling, judge=oracle.judge_reference_profgen):
    execution, _ = recorded(binary)
    with tempfile.NamedTemporaryFile() as trace:
        write_perfscript(execution, sampling, trace)
        trace.flush()
        return judge(truth_of(execution, sampling), image_of(binary), Path(trace.name))


def failures(found):
    return [f"{each}: {each.violations[:3]}" for each in found if not each.holds]


@pytest.mark.parametrize("name", BASIC)
@settings(max_examples=5)
@given(sampling=samplings)
@example(sampling=Sampling.whole_run(16, Stacks.WALKED))
def test_any_sampling_of_a_fixture(name, sampling):
    binary = INPUTS / "basic" / name
    found = relations(binary, sampling)
    found += relations(binary, sampling, oracle.judge_reference_perf2bolt)
    assert [each.violations for each in found if each.violations] == []
    assert any(each.holds for each in found)


@pytest.mark.parametrize(("architecture", "flags"), COMPILED)
def test_callbacks_longjmp_and_exceptions(architecture, flags):
    binary = compiled("truth/walk.c", architecture, f"{flags} -Wl,-q")
    for stacks in Stacks:
        assert failures(relations(binary, Sampling.whole_run(24, stacks))) == []
    assert failures(relations(binary, Sampling.whole_run(), oracle.judge_reference_perf2bolt)) == []


@pytest.mark.parametrize("name", ["line-pie", "line-aarch64"])
@pytest.mark.parametrize("depth", [2, 32, 10_000])
def test_a_whole_run_gives_the_plain_totals(name, depth, tmp_path):
    """No relation stands between the two: only the run's first and last stretch are left out."""
    binary, sampling = INPUTS / "basic" / name, Sampling.whole_run(depth)
    execution, _ = recorded(binary)
    with (tmp_path / "trace").open("wb") as out:
        samples = write_perfscript(execution, sampling, out)
    truth, image, diagnostics = truth_of(execution, sampling), image_of(binary), Diagnostics()
    trace = Recording(tmp_path / "trace")
    counted = pipeline.count(trace, image, parse_options([])).into(diagnostics).contexts[()]

    ran = Counter([*truth.steps[truth.step_history[0]].instructions, *truth.tail])
    for (first, last), count in counted.ranges.items():
        ran.update({each.address: count for each in image.code.between(first, last)})
    assert ran == truth.instruction_counts()
    # Where two samples meet, they share one branch.
    assert Counter(counted.branches) >= truth.branch_counts()
    assert sum(counted.branches.values()) == truth.branch_counts().total() + samples - 1
