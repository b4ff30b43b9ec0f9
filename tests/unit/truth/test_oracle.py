"""Each relation holds on the reference, and fails when one count is wrong."""

import io
import json
from dataclasses import replace

import pytest

from profaudit import oracle
from profaudit.truth.truthfile import write_truth
from profref.bolt.options import Options as BoltOptions
from profref.cli.profgen_flags import parse_options
from profref.diagnostics import Diagnostics, ProfrefError
from profref.fast import bolt
from profref.formats.trace import Recording
from profref.image.binary import Image
from profref.model.counters import CounterProfile
from profref.model.fdata import Taken
from profref.profgen import pipeline
from support import INPUTS

TRUTH = INPUTS / "truth" / "line-pie.truth.json"


class Run:
    def __init__(self, name):
        self.binary, self.trace = INPUTS / "basic" / name, INPUTS / f"truth/{name}.perfscript.xz"
        self.truth = oracle.read_truth(INPUTS / f"truth/{name}.truth.json", self.binary)
        self.image = Image(self.binary, Diagnostics())

    def counters(self, *flags):
        options, diagnostics = parse_options([*oracle.COUNTER_FLAGS, *flags]), Diagnostics()
        return pipeline.count(Recording(self.trace), self.image, options).into(diagnostics)

    def broken_by(self, counters):
        return broken(oracle.judge_counters(self.truth, self.image, counters))


@pytest.fixture(scope="module", params=["line-pie", "probe-aarch64"])
def run(request):
    return Run(request.param)


def broken(relations):
    return {relation.name for relation in relations if not relation.holds}


def test_the_reference_counts_what_ran(run):
    relations = [
        *oracle.judge_reference_profgen(run.truth, run.image, run.trace),
        *oracle.judge_reference_perf2bolt(run.truth, run.image, run.trace),
    ]
    assert [(r.name, r.violations) for r in relations if not r.holds or r.undetermined] == []
    assert {"contexts", "entry counts", "fall-throughs"} < {r.name for r in relations}


@pytest.mark.parametrize("change", [-1, 1])
def test_a_count_that_is_off_by_one(run, change):
    for table, names in (("branches", {"branches"}), ("ranges", {"instructions"})):
        counters = run.counters()
        counts = next(filter(None, (getattr(c, table) for c in counters.contexts.values())))
        counts[min(counts)] += change
        assert run.broken_by(counters) - {"ranges"} == names | {"contexts"}


def test_right_counts_under_the_wrong_callers(run):
    assert run.broken_by(run.counters("--compress-recursion=-1")) == {"contexts"}
    assert run.broken_by(run.counters("--csprof-max-context-depth=1")) == {"contexts"}


def test_empty_counters(run):
    assert run.broken_by(CounterProfile()) == {"branches", "instructions", "ranges"}


def test_a_wrong_entry_count(run):
    counters = run.counters("--ignore-stack-samples")
    profile = pipeline.symbolize(counters, run.image, parse_options([])).value
    next(f for f in profile.functions.values() if f.name == "fibonacci").head += 1
    (violation,) = oracle.judge_entry_counts(run.truth, run.image, profile).violations
    assert (violation.place, violation.actual - violation.expected) == ("fibonacci", 1)


def test_every_edge_of_fdata_is_judged(run):
    fdata = bolt.convert(run.binary, run.trace, BoltOptions(), Diagnostics()).fdata
    assert len(fdata.branches) > 20
    for edge, taken in fdata.branches.items():
        wrong = replace(fdata, branches={**fdata.branches, edge: Taken(taken.times + 1)})
        assert broken(oracle.judge_fdata(run.truth, run.image, wrong)), edge


def test_the_file_round_trips(run, tmp_path):
    out = io.BytesIO()
    write_truth(run.truth, out)
    (tmp_path / "truth").write_bytes(out.getvalue())
    assert oracle.read_truth(tmp_path / "truth", run.binary) == run.truth


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format": "other"}, "not a truth file"),
        ({"version": 3}, "version 3"),
        ({"steps": []}, "damaged"),
        ({"stacks": [[-1, -1]]}, "damaged"),
        ({"step_history": "AAAA"}, "damaged"),
        ({"sampling": [5, 32, "none", False]}, "damaged"),
        ({"branches": [[1, 2, 3]]}, "do not fit the history"),
        ({"code_digest": "0"}, "whose code is not that of"),
    ],
)
def test_a_wrong_file_is_refused(change, message, tmp_path):
    (tmp_path / "truth").write_text(json.dumps(json.loads(TRUTH.read_text()) | change))
    with pytest.raises(ProfrefError, match=message):
        oracle.read_truth(tmp_path / "truth", INPUTS / "basic" / "line-pie")


def test_a_file_that_is_cut_short(tmp_path):
    (tmp_path / "truth").write_bytes(TRUTH.read_bytes()[:500])
    with pytest.raises(ProfrefError, match="cut short"):
        oracle.read_truth(tmp_path / "truth", INPUTS / "basic" / "line-pie")
