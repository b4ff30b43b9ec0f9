"""Faults of ours that fuzzing found."""

import pytest

from profaudit import api
from profaudit.converters import reference_for
from profaudit.converters.case import Case
from profaudit.tools import ToolKind
from profref.bolt import pipeline
from profref.bolt.options import Options
from profref.diagnostics import Diagnostics
from profref.formats.bolt_yaml import read_bolt_yaml
from profref.formats.perfdata import write_perfdata
from profref.formats.trace import open_trace
from profref.image.arch.x86_64 import X86
from profref.model.trace import BranchRecord, Fork, Mmap, Sample
from support import INPUTS
from support.bolt import convert_events, events_of, with_addresses


def test_a_run_is_imputed_from_the_same_outside_source_only():
    """perf2bolt groups by the source's own address. So the run from `first` says nothing of the
    branch from `second`, which gets one byte, and does not reach the block at diamond+4."""
    start, end = (int(with_addresses(x, "blocks"), 16) for x in ("<diamond>", "<diamond_ret>"))
    first, second = 0x7F00_0000_1000, 0x7F00_0000_2000

    def fall_throughs(source):
        whole = Sample((BranchRecord(end, first + 5), BranchRecord(first, start)))
        newest = Sample((BranchRecord(source, start),), weight=10)
        fdata = convert_events("blocks", [whole, newest], "--impute-trace-fall-through").fdata
        return [t.times for e, t in fdata.branches.items() if e.target == ("diamond", 4)]

    assert fall_throughs(first) == [11]
    assert fall_throughs(second) == [1]


@pytest.mark.parametrize(
    ("intel", "text"), [(False, "imull\t$877783, %ebx, %ebx"), (True, "imul\tebx, ebx, 877783")]
)
def test_imul_names_its_register_twice_as_llvm_does(intel, text):
    assert X86().text(bytes.fromhex("69dbd7640d00"), 0, intel_syntax=intel) == text


def test_perf_data_with_times_keeps_its_order(tmp_path):
    samples = [Sample((BranchRecord(n + 1, 7),), (7, 9), 7, 2, event="cycles") for n in range(5000)]
    events = [Mmap(1, 0, 4096, 0, "/a"), *samples[:10], Fork(2, 1), *samples[10:]]
    with (tmp_path / "data").open("wb") as out:
        write_perfdata(events, out)
    read = list(open_trace(tmp_path / "data", Diagnostics()))
    assert list(map(type, read)) == list(map(type, events))
    assert [e._replace(place=0) for e in read if isinstance(e, Sample)] == samples


def test_a_forked_child_of_a_pie_can_be_chosen_by_pid():
    events = events_of("pie.data")
    mappings = [event for event in events if isinstance(event, Mmap)]
    child = [event._replace(pid=7) for event in events if isinstance(event, Sample)]
    forked = convert_events("pie", [*mappings, Fork(7, mappings[0].pid), *child], "--pid=7")
    assert forked.fdata.branches
    assert forked.fdata == convert_events("pie", events).fdata


def test_a_fall_through_to_offset_zero_is_not_an_entry():
    binary, trace = INPUTS / "fuzz/added-block", INPUTS / "fuzz/added-block.preagg"
    theirs = binary.with_suffix(".yaml")
    calls = read_bolt_yaml(theirs).counts
    assert [key for key in calls if key.function == key.callee == "choose"]
    assert api.check(binary, trace, profile=theirs).passed


@pytest.mark.parametrize(
    ("deepest", "is_stranded"), [("f:1 @ f:1 @ f:1 @ f", True), ("f:1 @ f:1 @ f:2 @ g", False)]
)
def test_contexts_that_llvm_has_freed(tmp_path, deepest, is_stranded):
    """llvm-profgen 22 crashes on the first under MALLOC_PERTURB_, and not on the second."""
    path = tmp_path / "profile"
    path.write_text("".join(f"[{c}]:10:1\n 1: 10\n" for c in ("f:1 @ f", deepest)))
    case = Case(INPUTS / "profgen/recursion", path, (f"--llvm-sample-profile={path}",))
    reference = reference_for(case, ToolKind.PROFGEN)
    reference.compute(reference.product)
    assert bool(reference.diagnostics.account.tallies["stranded-contexts"]) is is_stranded


def test_a_copy_with_another_symbol_is_entered():
    binary = INPUTS / "fuzz/specialized"
    theirs = binary.with_suffix(".llvm22.prof")
    assert theirs.read_text().count(" twin:1") == 2
    result = api.check(binary, binary.with_suffix(".perfscript"), profile=theirs)
    assert result.deciding.answer("conversion").reply == "yes"


def test_the_first_of_two_parents_in_a_file_gets_both_fragments():
    """As `perf2bolt-22 -v=1` says: marking twin.cold/2 as a fragment of twin/1."""
    program = pipeline.open_program(INPUTS / "fuzz/twins", Options(), Diagnostics())
    parents = {f.name: [p.name for p in f.parents] for f in program.functions if f.parents}
    assert parents == {"twin.cold/1": ["twin/1"], "twin.cold/2": ["twin/1"]}
