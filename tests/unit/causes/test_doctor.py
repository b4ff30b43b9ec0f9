"""`doctor` on recordings that are sound, and on recordings with one fault or several."""

import json
import shutil
from dataclasses import replace
from itertools import pairwise
from xml.etree import ElementTree

import pytest

from profaudit import api
from profaudit.doctor import symptom
from profaudit.report import json_report
from profref.image.elf import Elf
from profref.model import excerpt
from profref.model.trace import BranchRecord, Comm, Lost, Mmap, Sample
from support import INPUTS, ROOT, run
from support.causes import PID, moved, recording, save
from support.kinds import BINARY, CHILD, EARLY, FAR, LATE, MAP, SAMPLES, load, stranger

LIBC = Mmap(PID, 0x7F00_0000_0000, 0x1000, 0, "/lib/libc.so.6")
IN_LIBC = Sample((BranchRecord(LIBC.start + 8, LIBC.start),), ip=LIBC.start, pid=PID)
CONVERTERS = pytest.mark.parametrize("converter", ["profgen", "perf2bolt"])


def fixture(binary, trace, **options):
    return api.doctor(INPUTS / binary, INPUTS / trace, **options)


@pytest.fixture
def doctor(tmp_path):
    def diagnose(events, binary=BINARY, name="trace", pids=True, **options):
        result = api.doctor(binary, save(tmp_path / name, events, pids), **options)
        read = sum(event.weight for event in events if isinstance(event, Sample))
        for shares in result.processes, result.files, [result.samples]:
            assert sum(share.read for share in shares) == read
            assert all(s.read == s.used + sum(s.dropped.values()) for s in shares)
        return result

    return diagnose


def problems(result):
    return {cause.code: cause for cause in result.problems}


def notes(result):
    return {cause.code: cause for cause in result.notes}


@pytest.mark.parametrize(
    "trace",
    [
        "basic/line-pie.stacks",
        "basic/probe-aarch64.stacks",
        "profgen/callback.stacks",
        "profgen/calls-probe-nodebug",
        "profgen/inline-gcc.stacks",
        "profgen/segments.stacks",
        "profgen/tail-probe.stacks",
    ],
)
@CONVERTERS
def test_a_healthy_recording_passes(trace, converter):
    result = fixture(trace.removesuffix(".stacks"), f"{trace}.perfscript", converter=converter)
    assert (result.problems, result.exit_status) == ((), 0)
    assert result.samples.used


@CONVERTERS
def test_every_sample_is_accounted_for_by_process_and_by_file(doctor, converter):
    heavy = IN_LIBC._replace(weight=40)
    second = [Comm(CHILD, "worker"), load(CHILD, FAR), *moved(LATE, FAR, CHILD)]
    other = [Comm(7, "other", by_exec=True), *stranger(7)]
    result = doctor([MAP, LIBC, *EARLY, heavy, *second, *other], converter=converter)
    assert [(s.pid, s.name, s.read, s.used, s.dropped) for s in result.processes] == [
        (PID, "calls-pie", 53, 13, {"outside-binary": 40}),
        (CHILD, "worker", 14, 14, {}),
        (7, "other", 13, 0, {"other-process": 13}),
    ]
    assert [(s.name, s.read, s.used) for s in result.files] == [
        (LIBC.path, 40, 0),
        (MAP.path, 27, 27),
        ("/usr/bin/stranger", 13, 0),
    ]
    assert result
    assert "50.00%" in notes(result)["outside-binary"].text


def test_samples_without_a_pid_go_to_the_process_that_has_their_address(doctor):
    result = doctor([MAP, load(CHILD, FAR), *EARLY, *moved(LATE, FAR)], pids=False)
    assert {share.pid: share.used for share in result.processes} == {PID: 13, CHILD: 14}
    assert result
    assert "known-bug:two-processes" in notes(result)


def test_samples_that_two_processes_could_own_are_a_problem(doctor):
    result = doctor([MAP, *stranger(CHILD), *SAMPLES], pids=False)
    assert "ambiguous-process" in problems(result)


def test_samples_in_other_files_are_a_problem_when_nothing_else_is_left(doctor):
    result = doctor([MAP, LIBC, IN_LIBC])
    assert list(problems(result)) == ["outside-binary", "nothing-usable"]


@CONVERTERS
def test_a_wrong_name_is_found_by_the_code(doctor, converter):
    result = doctor([LIBC, load(path="/opt/old"), *SAMPLES, IN_LIBC], converter=converter)
    assert list(problems(result)) == ["wrong-name"]
    assert problems(result)["wrong-name"].remedy.endswith("the name old")
    assert result.samples.used == 0


def test_a_wrong_name_does_no_harm_at_the_preferred_address_of_a_text_trace(doctor):
    (mapping,), samples = recording("profgen/calls.perfscript")
    case = [replace(mapping, path="/opt/old"), *samples], INPUTS / "profgen/calls"
    text = doctor(*case)
    assert text
    assert ("wrong-name" in notes(text), text.samples.used) == (True, len(samples))
    assert list(problems(doctor(*case, name="trace.data"))) == ["wrong-name"]


def test_another_program_at_the_preferred_address_is_counted_as_such(doctor):
    (mapping,), samples = recording("profgen/calls.perfscript")
    other = [replace(mapping, pid=7, path="/other"), *moved(samples[:5], pid=7)]
    result = doctor([*other, mapping, *samples], INPUTS / "profgen/calls")
    assert result.samples.dropped == {"other-process": 5}


@CONVERTERS
def test_a_wrong_build_id_is_diagnosed_not_refused(doctor, converter):
    result = doctor([load(build_id=b"\xab" * 20), *SAMPLES], converter=converter)
    assert list(problems(result)) == ["wrong-build-id"]
    assert "ab" * 20 in result.problems[0].text
    assert Elf(BINARY).build_id.hex() in result.problems[0].text
    assert result.samples.dropped == {"other-build": len(SAMPLES)}


def test_perf2bolt_may_be_told_to_ignore_the_build_id(doctor):
    events = [load(build_id=b"\xab" * 20), *SAMPLES]
    assert doctor(events, converter="perf2bolt", flags=["--ignore-build-id"])


def test_an_inconsistent_mapping_is_diagnosed_not_refused(doctor):
    result = doctor([MAP, *EARLY, load(distance=FAR, file_offset=0x9000), *moved(LATE, FAR)])
    assert "0x9000" in problems(result)["inconsistent-mmap"].text
    assert (result.samples.used, result.samples.dropped) == (13, {"inconsistent-mmap": 14})


@CONVERTERS
def test_without_a_mapping_the_load_address_is_recovered(doctor, converter):
    found = problems(doctor(SAMPLES, converter=converter))
    assert list(found) == ["no-mmap", "slide"]
    assert hex(MAP.start) in found["slide"].remedy


def test_an_unrelated_recording_lists_its_files_and_suggests_no_slide(doctor):
    (mapping,), samples = recording("basic/line-pie.perfscript")
    found = problems(doctor([mapping, *samples]))
    assert list(found) == ["no-mmap"]
    assert "line-pie" in found["no-mmap"].text


@pytest.mark.parametrize("name", ["calls-pie", "calls-aarch64"])
@pytest.mark.parametrize("distance", [0x1000, -0x5C00000, 0x10])
def test_a_constant_slide_is_measured(doctor, name, distance):
    mappings, samples = recording(f"profgen/{name}.perfscript")
    found = problems(doctor([*mappings, *moved(samples, distance)], INPUTS / "profgen" / name))
    assert list(found) == ["slide"]
    assert f"slide of {distance:#x} " in found["slide"].text


def test_a_slide_of_one_process_among_two_is_found(doctor):
    assert list(problems(doctor([MAP, *EARLY, *moved(LATE, FAR, CHILD)]))) == ["slide"]


@pytest.mark.parametrize("recorded", [True, False])
def test_a_kernels_slide_comes_with_the_offset_that_undoes_it(doctor, recorded):
    mappings, samples = recording("bolt/kaslr.data")
    case = [*mappings * recorded, *samples], INPUTS / "bolt/vmlinux", "trace.data"
    slide = problems(doctor(*case, converter="perf2bolt"))["slide"]
    flag = f"--custom_offset={-0x2E00000}"
    assert "0x2e00000" in slide.text
    assert flag in slide.text + slide.remedy
    assert doctor(*case, converter="perf2bolt", flags=[flag])


def test_a_kernel_needs_no_flag(doctor):
    mappings, samples = recording("profgen/kernel-twin.perfscript")
    start = 0xFFFF_FFFF_8100_0000 + FAR
    events = [Mmap(-1, start, 0x1000, start, "[kernel.kallsyms]_text")]
    result = doctor(events + moved(samples, start - mappings[0].start), INPUTS / "profgen/vmlinux")
    assert result
    assert result.samples.used == len(samples)


def test_a_rebuilt_binary_does_not_fit_its_records(doctor):
    (mapping,), samples = recording("profgen/inline.perfscript")
    result = doctor([replace(mapping, path="/calls"), *samples], INPUTS / "profgen/calls")
    assert "code-mismatch" in problems(result)


@CONVERTERS
def test_no_branch_stacks(converter):
    result = fixture("bolt/walk", "bolt/basic.data", converter=converter)
    assert "perf record -b" in problems(result)["no-branch-stacks"].remedy


def test_basic_samples_need_no_branches():
    assert fixture("bolt/walk", "bolt/basic.data", converter="perf2bolt", flags=["-nl"])


@CONVERTERS
def test_a_recording_without_samples(doctor, converter):
    assert list(problems(doctor([MAP], converter=converter))) == ["no-samples"]


def test_only_profgen_needs_debug_info():
    case = "bolt/walk", "bolt/walk.data"
    assert list(problems(fixture(*case))) == ["no-debug-info"]
    assert fixture(*case, converter="perf2bolt")


@CONVERTERS
def test_a_stripped_binary(doctor, converter):
    result = doctor([MAP, *SAMPLES], INPUTS / "bolt/names.stripped", converter=converter)
    assert "stripped-binary" in problems(result)


def spin_share():
    """Of the branch records of `units`, by the symbol table."""
    (spin,) = Elf(INPUTS / "causes/units").symbol_table.named("spin")
    sources = [b.source for s in recording("causes/units.perfscript")[1] for b in s.branches]
    return f"{sum(0 <= a - spin.address < spin.size for a in sources) / len(sources):.2%}"


def test_a_missing_dwo_is_named_with_its_share():
    cause = problems(fixture("causes/lost-dwo", "causes/units.perfscript"))["missing-dwo"]
    assert "spin.dwo" in cause.text
    assert spin_share() in cause.text


def test_sampled_code_without_debug_info_fails_past_the_limit_on_loss():
    case = INPUTS / "causes/bare-unit", INPUTS / "causes/units.perfscript"
    assert list(problems(api.doctor(*case))) == ["code-without-debug-info", "counts-lost"]
    result = api.doctor(*case, max_loss=99)
    assert result
    assert spin_share() in notes(result)["code-without-debug-info"].text


def units_samples(in_spin):
    """Every two neighbouring records of `units` that start wholly inside `spin`, or outside it."""
    (spin,) = Elf(INPUTS / "causes/units").symbol_table.named("spin")
    pairs = [p for s in recording("causes/units.perfscript")[1] for p in pairwise(s.branches)]
    return [
        Sample(pair, pid=PID)
        for pair in pairs
        if all((0 <= branch.source - spin.address < spin.size) == in_spin for branch in pair)
    ]


def test_a_missing_dwo_of_code_that_never_ran_is_a_note(doctor):
    result = doctor(units_samples(in_spin=False), INPUTS / "causes/lost-dwo")
    assert result
    assert "missing-dwo" in notes(result)


def test_code_without_debug_info_is_a_problem_if_nothing_else_ran(doctor):
    result = doctor(units_samples(in_spin=True), INPUTS / "causes/bare-unit")
    assert {"code-without-debug-info", "nothing-usable"} <= problems(result).keys()
    assert "the binary did run" in problems(result)["nothing-usable"].remedy


def test_hot_functions_without_probes_are_named():
    result = fixture("causes/half-probed", "causes/half-probed.perfscript")
    assert list(problems(result)) == ["no-probes"]
    assert result.problems[0].text.endswith(": spin")


def test_missing_frame_pointers():
    case = "causes/no-frames", "causes/no-frames.perfscript"
    assert "-fno-omit-frame-pointer" in problems(fixture(*case))["broken-stacks"].remedy
    assert fixture(*case, flags=["--ignore-stack-samples"])


@pytest.mark.parametrize(
    ("change", "gravity", "code"),
    [
        (lambda stack: stack[:1], problems, "broken-stacks"),
        (lambda stack: (stack[0], 0x7FFC_0000_1000), problems, "broken-stacks"),
        (lambda stack: (stack[0], *(a + 1 for a in stack[1:])), problems, "broken-stacks"),
        (lambda stack: stack[:1] + stack[2:] if stack[2:] else stack, notes, "frameless-leaves"),
    ],
)
def test_stacks_are_judged_by_the_calls_in_the_branch_records(doctor, change, gravity, code):
    mappings, samples = recording("profgen/calls.stacks.perfscript")
    events = [*mappings, *(sample._replace(stack=change(sample.stack)) for sample in samples)]
    result = doctor(events, INPUTS / "profgen/calls")
    assert code in gravity(result)
    assert result.passed == (gravity is notes)


@pytest.mark.parametrize(
    ("binary", "is_the_users"),
    [("units", True), ("lost-dwo", True), ("bare-unit", False)],
)
def test_stacks_that_break_in_a_static_library_are_a_note(doctor, binary, is_the_users):
    """The three have the same code. Only in the last does `spin` look like a part of libc."""
    cut = [s._replace(stack=(s.branches[0].target,)) for s in units_samples(in_spin=True)]
    (spin,) = Elf(INPUTS / "causes/units").symbol_table.named("spin")
    cut = [sample for sample in cut if 0 <= sample.stack[0] - spin.address < spin.size]
    result = doctor(cut, INPUTS / "causes" / binary)
    assert ("broken-stacks" in problems(result)) == is_the_users
    assert ("frameless-libraries" in notes(result)) != is_the_users


def with_repeat(sample):
    return sample._replace(branches=(sample.branches[0], *sample.branches))


RETURNING = next(s for s in SAMPLES if s.branches[0].target > s.branches[0].source + 0x40)


@CONVERTERS
def test_impossible_repeats_are_a_note_however_many(doctor, converter):
    events = [MAP, with_repeat(RETURNING), RETURNING._replace(weight=3)]
    result = doctor(events, converter=converter)
    assert notes(result)["impossible-repeat"].text.startswith("25.00% of the samples")
    assert result


def test_a_tight_loop_repeats_rightly():
    _, samples = recording("profgen/callback.perfscript")
    assert sum(s.branches[0] == s.branches[1] for s in samples) > len(samples) / 100
    result = fixture("profgen/callback", "profgen/callback.perfscript")
    assert "impossible-repeat" not in problems(result) | notes(result)


def test_records_in_the_wrong_order_are_impossible(doctor):
    result = doctor([MAP, *(s._replace(branches=s.branches[::-1]) for s in SAMPLES)])
    assert list(problems(result)) == ["impossible-runs"]


def test_interrupts_are_not_misfits():
    assert fixture("bolt/walk", "bolt/interrupts.data", converter="perf2bolt")


@pytest.mark.parametrize(("kept", "gravity"), [(99, notes), (98, problems)])
def test_lost_events_fail_above_one_percent(doctor, kept, gravity):
    assert "lost-events" in gravity(doctor([MAP, Lost(1), SAMPLES[0]._replace(weight=kept)]))


def test_damage_is_refused_or_with_salvage_a_problem():
    case = "profgen/calls-pie", "profgen/calls-pie.damaged.perfdata"
    with pytest.raises(api.InputError, match="at byte offset"):
        fixture(*case)
    assert list(problems(fixture(*case, salvage=True))) == ["damaged"]


def test_causes_behind_a_wrong_name_show_too(doctor):
    (mapping,), samples = recording("bolt/pie.perfscript")
    events = [replace(mapping, path="/old"), Lost(50), *map(with_repeat, samples)]
    found = problems(doctor(events, INPUTS / "bolt/pie"))
    assert set(found) == {"wrong-name", "lost-events", "no-debug-info"}
    assert all(cause.remedy for cause in found.values())


def test_a_long_trace_is_examined_from_end_to_end(doctor, monkeypatch):
    monkeypatch.setattr(excerpt, "MOST_KEPT", 32)
    backwards = [s._replace(branches=s.branches[::-1]) for s in SAMPLES]
    assert "impossible-runs" in problems(doctor([MAP, *SAMPLES * 4, *backwards * 4]))
    assert "impossible-runs" in problems(doctor([MAP, *backwards * 4, *SAMPLES * 4]))


def test_the_command_and_its_reports(tmp_path):
    binary = shutil.copy(BINARY, tmp_path / "<b>&")
    page, junit = tmp_path / "page.html", tmp_path / "junit.xml"
    trace = (INPUTS / "profgen/calls-pie.perfscript").read_text()
    arguments = ["doctor", "--binary", binary, "--trace", "-", "--html", page, "--junit", junit]
    done = run("profaudit", *arguments, "--json", input=trace, env={"PATH": ""})
    document = json.loads(done.stdout)
    assert (done.returncode, document["exit_status"], document["verdict"]) == (1, 1, "unhealthy")
    assert (document["schema"], document["version"]) == ("profaudit.doctor", 1)
    assert document["trace"] == "-"
    text = api.report(json_report.from_document(document))
    assert "problem [wrong-name]" in text
    assert text.endswith("unhealthy: 0 of 27 samples used; 1 problem: wrong-name\n")
    assert "given as &lt;b&gt;&amp;" in page.read_text()
    failed = ElementTree.parse(junit).findall(".//testcase[failure]")
    assert [case.get("name") for case in failed] == ["wrong-name", "verdict"]


@pytest.mark.parametrize("trace", ["basic/line.llvm22.prof", "basic/basic.c", "basic/gone"])
def test_what_is_no_trace_is_bad_input(trace):
    with pytest.raises(api.InputError, match=trace):
        fixture("basic/line", trace)


def test_the_manual_has_every_threshold():
    rows = (ROOT / "docs/doctor.md").read_text().splitlines()
    for code, limit in {
        "lost-events": symptom.LOST,
        "ambiguous-process": symptom.AMBIGUOUS,
        "slide": symptom.SLID,
        "code-mismatch": symptom.MISFITS,
        "no-probes": symptom.UNPROBED,
        "impossible-runs": symptom.IMPOSSIBLE_RUNS,
        "broken-stacks": symptom.BROKEN_STACKS,
    }.items():
        assert f"bove {limit:.0%}" in next(row for row in rows if row.startswith(f"| `{code}`"))


@CONVERTERS
def test_samples_that_come_before_the_binarys_mmap_record(doctor, converter):
    result = doctor([*SAMPLES, MAP, *SAMPLES], converter=converter)
    assert list(problems(result)) == ["late-mmap"]
    assert not problems(doctor([IN_LIBC, MAP, *SAMPLES], converter=converter))
