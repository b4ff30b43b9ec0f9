"""`profaudit.api`, and the names of `profaudit.truth` that the manual gives."""

import io
from dataclasses import FrozenInstanceError, fields
from inspect import Parameter, signature

import pytest

from profaudit import api, truth
from support import require


def check(
    binary,
    trace,
    *,
    profile=None,
    tool=None,
    old_tool=None,
    flags=(),
    llvm_version=None,
    allow=(),
    allow_file=None,
    max_unverified=0.5,
    timeout=None,
    final_only=False,
    salvage=False,
    truth=None,
    announce=None,
): ...
def diff(first, second, *, min_overlap=None, max_hot_lost=None, max_total_change=None): ...
def doctor(binary, trace, *, converter="profgen", flags=(), salvage=False, announce=...): ...
def report(result): ...
def record(
    command,
    *,
    timeout=None,
    max_branches=None,
    sysroot=None,
    cwd=None,
    env=None,
    stdin=None,
    stdout=None,
    stderr=None,
): ...
def samples(execution, sampling): ...
def write_perfscript(execution, sampling, out, *, mmap_dir=None): ...
def Sampling(period, depth=32, stacks="none", both_ends=False): ...


@pytest.mark.parametrize(
    ("module", "released"),
    [
        *((api, each) for each in (check, diff, doctor, report)),
        *((truth, each) for each in (record, samples, write_perfscript, Sampling)),
    ],
)
def test_a_call_that_the_release_took_means_the_same(module, released):
    """The functions above have the release's signatures. A default of `...` is not pinned."""
    today = signature(getattr(module, released.__name__))
    parameters = signature(released).parameters.values()
    positional = [each.name for each in parameters if each.kind is each.POSITIONAL_OR_KEYWORD]
    assert today.bind(*positional).arguments == {name: name for name in positional}
    today.bind(**{each.name: None for each in parameters})
    today.bind(**{each.name: None for each in parameters if each.default is Parameter.empty})
    for each in parameters:
        if each.default not in (Parameter.empty, ...):
            assert today.parameters[each.name].default == each.default


def test_the_names_are_exported():
    assert set(api.__all__) >= {
        *("check", "diff", "doctor", "report", "CheckResult", "DiffResult", "DoctorResult"),
        *("Verdict", "InputError", "UsageError", "ProfrefError"),
    }
    assert set(truth.__all__) >= {
        *("record", "samples", "write_perfscript", "Execution", "Mapping", "Step"),
        *("Sample", "Sampling", "Stacks", "RecordError", "UnrecordableError"),
    }
    assert issubclass(truth.UnrecordableError, truth.RecordError)
    assert {stacks.name for stacks in truth.Stacks} >= {"NONE", "WALKED", "EXACT"}


@pytest.mark.parametrize(
    "value", ["agree", "known divergence", "new divergence", "tool failure", "inconclusive"]
)
def test_a_verdict_keeps_its_name_and_its_value(value):
    assert api.Verdict[value.upper().replace(" ", "_")] == value


@pytest.fixture
def case(folder, monkeypatch):
    monkeypatch.chdir(folder)
    return "line", folder / "line.perfscript"


def test_a_result_is_true_if_the_command_would_exit_0(case):
    for kind, passing, failing in [
        (
            api.CheckResult,
            api.check(*case, profile="right.prof"),
            api.check(*case, profile="wrong.prof"),
        ),
        (
            api.DiffResult,
            api.diff("right.prof", "wrong.prof", min_overlap=10),
            api.diff("right.prof", "wrong.prof"),
        ),
        (
            api.DoctorResult,
            api.doctor(*case, converter="perf2bolt"),
            api.doctor("calls-pie", case[1]),
        ),
    ]:
        assert isinstance(passing, kind)
        assert (bool(passing), passing.passed, passing.exit_status) == (True, True, 0)
        assert (bool(failing), failing.passed, failing.exit_status) == (False, False, 1)
        assert failing.summary
        assert api.report(failing) != api.report(passing)
        with pytest.raises(FrozenInstanceError):
            setattr(passing, fields(passing)[0].name, None)


def test_an_upgrade_is_judged_by_the_new_tool_and_announces_its_steps(case):
    steps = []
    result = api.check(*case, old_tool="./wrong-19", tool="./right-22", announce=steps.append)
    assert result.verdict is api.Verdict.AGREE
    assert [each.verdict for each in result.judgements] == ["new divergence", "agree"]
    assert {type(step) for step in steps} == {str}


@pytest.mark.parametrize(
    ("kind", "options"), [(api.UsageError, {}), (api.InputError, {"profile": "missing"})]
)
def test_what_would_exit_2_raises(case, kind, options):
    with pytest.raises(kind) as raised:
        api.check(*case, **options)
    assert isinstance(raised.value, api.ProfrefError)
    assert raised.value.message in str(raised.value)
    assert raised.value.remedy in str(raised.value)


def test_one_execution_is_sampled_as_values_and_as_text(folder):
    require("qemu-x86_64")
    execution = truth.record([str(folder / "line")], timeout=120)
    assert isinstance(execution, truth.Execution)
    assert (execution.architecture, execution.bias) == ("x86_64", 0)
    assert isinstance(execution.steps[execution.history[0]], truth.Step)
    assert isinstance(execution.mappings[0], truth.Mapping)
    sampling = truth.Sampling(31, depth=16, stacks=truth.Stacks.WALKED)
    taken = list(truth.samples(execution, sampling))
    assert truth.write_perfscript(execution, sampling, out := io.BytesIO()) == len(taken)
    first = taken[0]
    assert (first.time, len(first.branches)) == (30, 16)
    assert first.ip == first.stack[0] == first.branches[0][1]
    assert b" %#x/%#x/" % first.branches[0] in out.getvalue()


def test_a_program_that_cannot_be_read_is_a_record_error(folder):
    with pytest.raises(truth.RecordError):
        truth.record([str(folder / "missing")])
