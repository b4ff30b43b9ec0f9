"""What CPUs add to a recording, and code on huge pages. Each is put into an emulated trace, and
taking it out must give that trace again."""

from dataclasses import replace

import pytest

from profaudit import api
from profref.model.trace import BranchRecord, Comm, Mmap
from support import INPUTS, require, run
from support.causes import PID, moved, real_tool, recording, save

LINE, PIE = INPUTS / "basic/line", INPUTS / "profgen/calls-pie"
IN_KERNEL = 0xFFFF_FFFF_8100_0100


def with_exception(sample):
    """Arm's BRBE ends a sample with the interrupt that took it."""
    return sample._replace(branches=(BranchRecord(sample.ip, 0), *sample.branches))


def with_round_trip(sample, kernel=0):
    records, at = sample.branches, sample.branches[3].target
    there_and_back = BranchRecord(kernel, at), BranchRecord(at, kernel)
    return sample._replace(branches=(*records[:3], *there_and_back, *records[3:]))


def with_padding(sample):
    return sample._replace(branches=(*sample.branches, *[BranchRecord(0, 0)] * 5))


def with_repeat(sample):
    source, target, *_ = newest = sample.branches[0]
    return sample._replace(branches=(newest,) * (target > source) + sample.branches)


EFFECTS = [
    (with_exception, "interrupts"),
    (with_round_trip, "interrupts"),
    (lambda sample: with_round_trip(sample, IN_KERNEL), "interrupts"),
    (with_padding, "padding"),
    (with_repeat, "repeats"),
]


def convert(trace, *options, binary=LINE, to="perfscript"):
    out = trace.with_name(f"{trace.name}.{to}")
    arguments = "--trace", trace, "--binary", binary, "--to", to, "-o", out
    done = run("profaudit", "convert", *arguments, *options)
    assert done.returncode == 0, done.stderr
    return out


def affected(path, effect=lambda sample: sample):
    mappings, samples = recording("basic/line.perfscript")
    return save(path, [*mappings, *map(effect, samples)])


def problems(result):
    return {cause.code: cause.text for cause in result.problems}


@pytest.mark.parametrize(("effect", "name"), EFFECTS)
def test_convert_takes_out_what_was_put_in_and_no_more(tmp_path, effect, name):
    clean = convert(affected(tmp_path / "clean")).read_text()
    trace = affected(tmp_path / "trace", effect)
    others = {"interrupts", "padding", "repeats", "skid"} - {name}
    assert convert(trace, "--without", ",".join(others)).read_text() != clean
    assert convert(trace, "--without", name).read_text() == clean


@pytest.mark.parametrize("effect", [effect for effect, _ in EFFECTS])
@pytest.mark.parametrize("kind", ["profgen", "perf2bolt"])
def test_the_reference_makes_of_each_what_llvm_does(tmp_path, effect, kind):
    trace = affected(tmp_path / ("trace" if kind == "profgen" else "trace.data"), effect)
    result = api.check(LINE, trace, tool=real_tool(kind, 22), final_only=True)
    assert result.deciding.first_divergence is None


@pytest.mark.parametrize(
    ("version", "flags"), [(19, []), (22, []), (22, ["--impute-trace-fall-through"])]
)
def test_a_pies_records_from_zero_are_counted_as_llvm_counts_them(tmp_path, version, flags):
    mappings, samples = recording("basic/line-pie.perfscript")
    struck = [with_exception(with_round_trip(with_padding(each))) for each in samples]
    trace, tool = (
        save(tmp_path / "trace.data", [*mappings, *struck]),
        real_tool("perf2bolt", version),
    )
    result = api.check(INPUTS / "basic/line-pie", trace, tool=tool, flags=flags)
    assert result.deciding.first_divergence is None


@pytest.mark.parametrize("effect", [effect for effect, _ in EFFECTS])
def test_check_fails_the_profiles_that_llvm_bolt_calls_stale(tmp_path, effect):
    trace, fdata = affected(tmp_path / "trace.data", effect), tmp_path / "fdata"
    assert run(require("perf2bolt-22"), LINE, "-p", trace, "-o", fdata).returncode == 0
    log = run(require("llvm-bolt-22"), LINE, "-o", tmp_path / "out", f"--data={fdata}")
    is_stale = "invalid (possibly stale) profile" in log.stdout + log.stderr
    assert is_stale == (effect in (with_exception, with_round_trip))
    result = api.check(LINE, trace, profile=fdata)
    assert result.exit_status == is_stale
    assert ("interrupt-records" in {cause.code for cause in result.deciding.causes}) == is_stale


def test_a_stack_that_is_later_than_its_records_is_named_and_left_out(tmp_path):
    mappings, samples = recording("basic/line.stacks.perfscript")
    late = [sample._replace(branches=sample.branches[2:]) for sample in samples]
    trace = save(tmp_path / "trace", [*mappings, *late])
    assert "skid" in problems(api.doctor(LINE, trace))
    mended = convert(trace, "--without", "skid")
    assert 0 < len(recording(mended)[1]) < len(samples)
    assert "skid" not in problems(api.doctor(LINE, mended))
    sound = save(tmp_path / "sound", [*mappings, *samples])
    assert len(recording(convert(sound, "--without", "skid"))[1]) == len(samples)


@pytest.mark.parametrize("flags", [["--without", "skid"], ["--find-remapped"]])
def test_these_options_need_the_binary(tmp_path, flags):
    arguments = "--trace", affected(tmp_path / "trace"), "--to", "perfscript", "-o", "-"
    done = run("profaudit", "convert", *arguments, *flags)
    assert done.returncode == 2 and f"{flags[0]} needs --binary" in done.stderr


def process(pid, path=None):
    """Of the PIE. With a `path`, its code is on huge pages, and perf has not seen the file."""
    (mapping,), samples = recording("profgen/calls-pie.perfscript")
    distance = (pid - PID) << 24
    mapping = replace(mapping, pid=pid, start=mapping.start + distance)
    if path:
        mapping = Mmap(pid, mapping.start >> 21 << 21, 1 << 21, 0, path)
    return [Comm(pid, "server", by_exec=True), mapping, *moved(samples, distance, pid)]


@pytest.mark.parametrize(
    "path", ["//anon", "/anon_hugepage (deleted)", "/dev/hugepages/libhugetlbfs.tmp.x (deleted)"]
)
@pytest.mark.parametrize("others", [None, "//anon"])
def test_code_on_huge_pages_is_named_and_converted(tmp_path, path, others):
    trace = save(tmp_path / "trace.data", [*process(PID, others), *process(PID + 1, path)])
    for converter in "profgen", "perf2bolt":
        found = problems(api.doctor(PIE, trace, converter=converter))
        assert found["remapped-code"].startswith("100.00%" if others else "50.00%")
    plain = save(tmp_path / "plain.data", [*process(PID), *process(PID + 1)])
    ours = convert(trace, "--find-remapped", binary=PIE)
    assert ours.read_text() == convert(plain, binary=PIE).read_text()


def test_a_move_that_perf_saw_is_no_problem(tmp_path):
    (comm, file, *samples), copy = process(PID), process(PID, "//anon")[1]
    assert api.doctor(PIE, save(tmp_path / "trace.data", [comm, file, copy, *samples]))


def test_other_code_in_anonymous_memory_is_not_the_binarys(tmp_path):
    (mapping, *_), samples = recording("basic/line.perfscript")
    compiled = replace(mapping, pid=PID + 1, path="//anon")
    events = [*process(PID), compiled, *moved(samples, pid=PID + 1)]
    assert api.doctor(PIE, save(tmp_path / "trace.data", events))
