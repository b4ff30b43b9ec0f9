"""Expected biases are derived: bias = (start - file offset) - (segment address - its offset)."""

from dataclasses import replace

import pytest

from profref.addrspace import rebase
from profref.diagnostics import Diagnostics, Drop, InputError
from profref.formats.trace import Trace
from profref.model.layout import Layout, Segment
from profref.model.trace import BranchRecord, Comm, Exit, Fork, Lost, Mmap, Sample

A, B = 0x5500_0000_0000, 0x7F00_0000_0000
HEADERS = Segment(0, 0, 0x800, 0x800, executable=False)
TEXT = Segment(0x2100, 0x1100, 0x1800, 0x1800, executable=True)
FAR = Segment(0x10_0000, 0x3000, 0x2000, 0x2000, executable=True)
DATA = Segment(0x20_0000, 0x5000, 0x100, 0x100, executable=False)
PIE = Layout(("prog", "prog-1.2"), (HEADERS, TEXT, FAR, DATA), relocatable=True)
WITH_ID = replace(PIE, build_id=b"\x01\x02")


def text(bias, pid=1, path="/bin/prog", **fields):
    return Mmap(pid, bias + 0x2000, 0x2000, 0x1000, path, **fields)


def far(bias, pid=1):
    return Mmap(pid, bias + 0x10_0000, 0x2000, 0x3000, "/bin/prog")


def sample(bias, pid=None, address=0x2200, weight=1):
    return Sample((BranchRecord(bias + address + 8, bias + address),), pid=pid, weight=weight)


def place(*events, layout=PIE, **options):
    """The biases found, the drops, and the codes of the warnings."""
    diagnostics = Diagnostics()
    placed = list(rebase(Trace.of(events, diagnostics), layout, diagnostics, **options))
    account = diagnostics.account
    assert account.read == sum(s.weight for s, _ in placed) + account.dropped.total()
    return [bias for _, bias in placed], account.dropped, [w.code for w in diagnostics.warnings]


def test_a_mapping_gives_the_bias():
    assert place(text(A), sample(A)) == ([A], {}, [])


def test_without_a_mapping_the_address_is_the_preferred_one_and_one_warning_says_so():
    assert place(sample(0), sample(0)) == ([0, 0], {}, ["no-mmap"])


def test_a_mapping_at_the_preferred_address_is_a_match():
    assert place(text(0), sample(0)) == ([0], {}, [])


def test_samples_elsewhere_before_the_mapping_cause_no_warning():
    assert place(sample(B), text(A), sample(A)) == ([A], {Drop.OUTSIDE_BINARY: 1}, [])


@pytest.mark.parametrize(
    ("address", "inside"), [(0x20F7, False), (0x20F8, True), (0x38FF, True), (0x3900, False)]
)
@pytest.mark.parametrize("mappings", [[], [text(0)]])
def test_a_sample_is_the_binarys_if_one_address_is_in_its_code(mappings, address, inside):
    assert place(*mappings, sample(0, address=address))[0] == [0] * inside


def test_a_reload_replaces_the_load():
    found = place(text(A), sample(A), text(B), sample(B), sample(A))
    assert found == ([A, B], {Drop.OUTSIDE_BINARY: 1}, [])


@pytest.mark.parametrize("mappings", [(text(A), far(A)), (far(A), text(A)), (far(A),)])
def test_a_later_segment_keeps_the_bias(mappings):
    assert place(*mappings, sample(A), sample(A, address=0x10_0010))[0] == [A, A]


def test_a_segment_may_be_mapped_a_page_at_a_time():
    pages = [Mmap(1, A + 0x10_0000 + at, 0x1000, 0x3000 + at, "/prog") for at in (0, 0x1000)]
    assert place(text(A), *pages, sample(A))[0] == [A]


def test_code_segments_may_share_a_file_page():
    near, distant = Segment(0x1300, 0x300, 9, 9, True), Segment(0x9400, 0x400, 9, 9, True)
    mappings = [Mmap(1, A + start, 0x1000, 0, "/prog") for start in (0x1000, 0x9000)]
    layout = Layout(("prog",), (near, distant), relocatable=True)
    assert place(*mappings, sample(A, address=0x1300), layout=layout)[0] == [A]


def test_a_large_page_may_start_before_the_segment():
    assert place(Mmap(1, A + 0x1000, 0x10000, 0, "/prog"), sample(A))[0] == [A]


def test_data_that_is_mapped_executable_changes_nothing():
    data = Mmap(1, A + 0x20_0000, 0x1000, 0x5000, "/prog", writable=True)
    assert place(text(A), data, sample(A))[0] == [A]


def test_a_mapping_that_is_not_executable_is_ignored():
    assert place(text(A), text(B, executable=False), sample(A))[0] == [A]


@pytest.mark.parametrize(
    ("mapping", "message"),
    [
        (far(A + 0x1000), "Executable segments not loaded consecutively"),
        (Mmap(1, A, 0x1000, 0, "/prog"), "File offset not found"),
        (Mmap(1, A + 0x9000, 0x1000, 0x2000, "/prog"), "Segment not loaded by consecutive mmaps"),
        (Mmap(1, A + 0x9_1000, 0x1000, 0x9_0000, "/prog"), "not loaded by consecutive mmaps"),
    ],
)
def test_a_mapping_that_fits_no_load_is_fatal(mapping, message):
    with pytest.raises(InputError, match=message):
        place(text(A), mapping)


@pytest.mark.parametrize("pids", [(1, 2), (None, None)])
def test_each_process_has_its_own_bias(pids):
    events = text(A, 1), text(B, 2), far(A, 1), far(B, 2), sample(A, pids[0]), sample(B, pids[1])
    assert place(*events) == ([A, B], {}, [])


@pytest.mark.parametrize("rival", [text(A + 0x1000, 2), text(A, 2, "/bin/other")])
def test_an_address_that_two_processes_hold_needs_a_pid(rival):
    events = text(A, 1), rival, sample(A, address=0x3200), sample(A, 1, 0x3200)
    assert place(*events) == ([A], {Drop.AMBIGUOUS_PROCESS: 1}, [])


def test_an_ended_process_yields_to_a_live_one():
    last, shifted = sample(A, address=0x3200), A + 0x1000
    assert place(text(A, 1), Exit(1), last, text(shifted, 2), last)[0] == [A, shifted]


def test_a_child_inherits_the_load_until_it_execs():
    events = text(A), Fork(2, 1), text(B), sample(A, 2), Comm(2, "x"), sample(A, 2)
    found = place(*events, Comm(2, "sh", by_exec=True), sample(A, 2))
    assert found == ([A, A], {Drop.OTHER_PROCESS: 1}, [])


def test_a_child_whose_fork_is_not_shown_is_placed_by_address():
    assert place(text(A, 1), sample(A, 2))[0] == [A]


def test_another_program_at_the_same_address_is_not_ours():
    found = place(text(A, 1), text(A, 2, "/bin/other"), sample(A, 2))
    assert found == ([], {Drop.OTHER_PROCESS: 1}, [])


def test_a_file_mapped_over_the_binary_unloads_it_and_anonymous_memory_does_not():
    events = text(A), text(A, path="//anon"), sample(A, 1), text(A, path="/lib.so"), sample(A, 1)
    assert place(*events) == ([A], {Drop.OUTSIDE_BINARY: 1}, [])


def test_another_file_at_the_preferred_address_is_the_binary_only_if_that_never_comes():
    early = text(0, path="/bin/sh"), sample(0, weight=3)
    assert place(*early) == ([0], {}, ["no-mmap", "other-names"])
    assert place(*early, text(0), sample(0)) == ([0], {Drop.OTHER_PROCESS: 3}, [])


@pytest.mark.parametrize("pids", [(1, 2), (None, None)])
def test_pid_keeps_one_process(pids):
    events = text(A, 1), text(B, 2), sample(A, pids[0]), sample(B, pids[1])
    assert place(*events, pid=2) == ([B], {Drop.OTHER_PID: 1}, [])


@pytest.mark.parametrize("path", ["prog", "/my app/prog (deleted)", "/opt/prog-1.2"])
def test_names(path):
    assert place(text(A, path=path), sample(A))[0] == [A]


def test_a_build_id_outranks_the_name():
    renamed = text(A, 1, "/old", build_id=b"\x01\x02" + bytes(18))
    namesake = text(B, 2, build_id=b"\x09")
    assert place(renamed, namesake, sample(A), sample(B), layout=WITH_ID)[0] == [A]
    with pytest.raises(InputError, match="build id 09, but prog has build id 0102"):
        place(namesake, sample(B), layout=WITH_ID)


def test_the_kernel_slides_with_its_mmap_record():
    slid = Mmap(-1, 0x7000, 0x9000, 0x7100, "[kernel.kallsyms]_stext")
    assert place(slid, sample(0, 5), kernel=True)[0] == [0x5000]
    anchored = replace(PIE, anchors=(("_stext", 0x3100),))
    assert place(slid, sample(0), kernel=True, layout=anchored)[0] == [0x4000]
    with pytest.raises(InputError, match="no kernel is found"):
        place(text(A), sample(A), kernel=True)


def test_a_given_bias_overrides_the_mappings():
    assert place(text(A), far(B), sample(A), bias=-7) == ([-7], {}, [])


def test_lost_records_are_reported():
    assert place(text(A), Lost(3), sample(A)) == ([A], {}, ["lost-records"])
