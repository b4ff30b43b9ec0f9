"""`check` on the real perf2bolt, plain and behind wrappers that each spoil one thing."""

from dataclasses import replace
from functools import cache

import pytest

from profaudit import api
from profaudit.api import UsageError, Verdict
from profaudit.results.check import FailureKind, Stage, State
from profaudit.tools import identify
from profref.fast import bolt as fast
from support import require, run
from support.gate import LINE, script, wrapper


@cache
def llvm(version):
    return identify(require(f"perf2bolt-{version}"))


@pytest.fixture(scope="module")
def case(tmp_path_factory):
    """Pre-aggregated, so that no run needs `perf`."""
    path = tmp_path_factory.mktemp("bolt") / "input"
    run("profaudit", "convert", "--trace", LINE[1], "--binary", LINE[0], "--to=preagg", "-o", path)
    return LINE[0], path


def convert(case, output, *flags):
    assert run(llvm(22).path, case[0], "--pa", "-p", case[1], "-o", output, *flags).returncode == 0
    return output


@pytest.mark.parametrize("version", [15, 16, 19, 22])
def test_a_versioned_name_acts_as_perf2bolt_and_agrees(version):
    require("perf")
    result = api.check(*LINE, tool=llvm(version))
    stages = [stage.stage for stage in result.deciding.stages]
    assert result.verdict is Verdict.AGREE
    assert stages == [Stage.FINAL, Stage.STATISTICS][: 2 if version >= 19 else 1]


@pytest.mark.parametrize("version", [15, 19])
def test_an_old_perf2bolt_makes_the_same_of_its_own_kind_of_records(tmp_path, case, version):
    require("perf")
    binary, tool = LINE[0], llvm(version).path.resolve().with_name("perf2bolt")
    for form, flags in ("perfdata", []), ("preagg", ["--pa"]):
        path = tmp_path / form
        options = "--binary", binary, "--to", form, "--llvm-version", str(version)
        run("profaudit", "convert", "--trace", LINE[1], *options, "-o", path)
        run(tool, binary, *flags, "-p", path, "-o", f"{path}.fdata")
    assert api.diff(tmp_path / "perfdata.fdata", tmp_path / "preagg.fdata")
    with pytest.raises(api.InputError, match=r"too old for '[TR]' records"):
        api.check(*case, tool=llvm(version))


def test_a_wrapper_that_hides_the_name_writes_a_program(tmp_path):
    require("perf")
    result = api.check(*LINE, tool=wrapper(tmp_path, require("perf2bolt-19")))
    assert result.deciding.first_divergence.failure.kind is FailureKind.WRONG_OUTPUT
    assert "an ELF binary" in result.summary


@pytest.mark.parametrize("edit", ["1s/$/1/", "1d", r"1s/ 0 \([0-9]*\)$/ 1 \1/", "1p", "d"])
def test_spoiled_fdata(tmp_path, case, edit):
    result = api.check(*case, tool=wrapper(tmp_path, llvm(22).path, f"""sed -i '{edit}' "$out" """))
    assert result.verdict is Verdict.NEW_DIVERGENCE
    assert result.deciding.first_divergence.stage is Stage.FINAL


@pytest.mark.parametrize(
    ("edit", "status"),
    [
        ("", 0),
        ("s/ out of /1 out of /", 1),
        ("s/out of /&1/", 1),
        ("s/%) have/1&/", 1),
        ("/out of/d", 3),
    ],
)
def test_the_statistics_line(tmp_path, case, edit, status):
    tool = script(tmp_path / "tool", f"""{llvm(22).path} "$@" | sed '{edit}'""")
    assert api.check(*case, tool=tool).exit_status == status


def test_the_event_of_basic_samples_is_compared_only_if_the_trace_names_it(tmp_path):
    require("perf")
    assert api.check(*LINE, tool=llvm(22), flags=["-nl"])
    data = tmp_path / "perf.data"
    run("profaudit", "convert", "--trace", LINE[1], "--to=perfdata", "-o", data)
    renaming = wrapper(tmp_path, llvm(22).path, 'sed -i 1s/cycles/faults/ "$out"')
    assert api.check(LINE[0], data, tool=renaming, flags=["-nl"]).exit_status == 1


def test_yaml_counts(tmp_path, case):
    flags = ["--profile-format=yaml"]
    assert api.check(*case, tool=llvm(22), flags=flags)
    right, wrong = convert(case, tmp_path / "right", *flags), tmp_path / "wrong"
    wrong.write_text(right.read_text().replace("cnt: ", "cnt: 1", 1))
    assert api.check(*case, profile=right)
    assert api.check(*case, profile=wrong).exit_status == 1
    assert api.diff(right, right) and api.diff(right, wrong).comparison.differing == 1


@pytest.mark.parametrize(
    ("after", "status"),
    [
        ("", 0),
        ('sed -i "s/cnt: /&1/" "$out.yaml"', 1),
        (': > "$out.yaml"', 1),
        ('rm "$out.yaml"', 1),
    ],
)
def test_the_yaml_beside_the_fdata(tmp_path, case, after, status):
    result = api.check(*case, tool=wrapper(tmp_path, llvm(22).path, after), flags=["-w", "y"])
    final, yaml, _ = result.deciding.stages
    assert (final.state, yaml.stage) == (State.AGREE, Stage.YAML)
    assert result.exit_status == status


def test_yaml_that_cannot_be_verified_leaves_the_fdata_judged(case):
    result = api.check(*case, tool=llvm(22), flags=["-w", "y", "--profile-use-dfs"])
    assert [s.state for s in result.deciding.stages] == [State.AGREE, State.NOT_JUDGED, State.AGREE]
    assert result.exit_status == 3


def test_output_files_in_flags_are_left_alone(tmp_path, case):
    flags = [str(case[0]), "-p", str(case[1]), "-o", f"{tmp_path}/a", "-w", f"{tmp_path}/b"]
    assert api.check(*case, tool=llvm(22), flags=flags)
    assert not list(tmp_path.iterdir())


def test_a_function_beyond_the_reference_is_not_blamed_on_the_tool(tmp_path, case, monkeypatch):
    attribute = fast.attribute
    reasons = {"checksum": "it has an odd jump"}

    def distrusting(*arguments):
        staged = attribute(*arguments)
        return staged._replace(value=replace(staged.value, unverified=reasons))

    monkeypatch.setattr(fast, "attribute", distrusting)
    records = [line.split() for line in convert(case, tmp_path / "right").read_text().splitlines()]

    def check(is_spoiled, **options):
        index = next(i for i, words in enumerate(records) if is_spoiled(*words))
        kept = records[:index] + records[index + 1 :]
        (tmp_path / "wrong").write_text("".join(" ".join(words) + "\n" for words in kept))
        return api.check(*case, profile=tmp_path / "wrong", **options)

    def forward(_a, source, start, _b, target, end, *_):
        return source == target == "checksum" and int(start, 16) < int(end, 16)

    def backward(_a, source, start, _b, target, end, *_):
        return source == target == "checksum" and int(start, 16) > int(end, 16)

    assert api.check(*case, profile=tmp_path / "right").deciding.unverified == ()
    result = check(forward)
    assert result.verdict is Verdict.INCONCLUSIVE
    assert [each.function for each in result.deciding.unverified] == ["checksum"]
    assert check(forward, max_unverified=100).verdict is Verdict.AGREE
    assert check(backward, max_unverified=100).verdict is Verdict.NEW_DIVERGENCE


def test_without_perf_the_tool_is_not_at_fault(tmp_path, monkeypatch):
    tool = llvm(22)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert api.check(*LINE, tool=tool).exit_status == 3


def test_the_upgrade_that_dropped_return_edges():
    require("perf")
    result = api.check(*LINE, old_tool=llvm(16), tool=llvm(19))
    assert result.passed
    assert [(each.kind, each.name) for each in result.upgrade.changes] == [
        ("policy", "returns-are-edges")
    ]


def test_input_too_new_for_the_old_tool_leaves_the_decision_to_the_new(case):
    result = api.check(*case, old_tool=llvm(19), tool=llvm(22))
    assert [each.verdict for each in result.judgements] == [Verdict.INCONCLUSIVE, Verdict.AGREE]


def test_two_kinds_of_tool_are_no_upgrade():
    with pytest.raises(UsageError, match="two versions of one converter"):
        api.check(*LINE, old_tool=require("llvm-profgen-22"), tool=llvm(22))
