"""Address spaces, against a model that lists every byte."""

from itertools import combinations, product
from random import Random

import pytest

from profref.addrspace import Placer
from profref.addrspace.mappings import Load
from profref.addrspace.processes import Extent, Processes
from profref.diagnostics import Diagnostics, Drop, InputError
from profref.formats.trace import Trace
from profref.model.layout import Layout, Segment
from profref.model.trace import BranchRecord, Comm, Exit, Fork, Lost, Mmap, Sample


def test_extents_overlap_if_they_share_a_byte():
    for one, other in product(combinations(range(1000, 1005), 2), repeat=2):
        assert Extent(*one).overlaps(Extent(*other)) == bool({*range(*one)} & {*range(*other)})


def test_a_load_replaces_the_old_one_and_the_files_under_it():
    old, under, beside = Extent(0, 5, 1), Extent(12, 16), Extent(20, 30)
    new, processes = (Extent(10, 13, 2), Extent(16, 20, 2)), Processes()
    processes.map_binary(1, Load(1, 5), [old])
    for extent in under, beside:
        processes.map_other_file(1, extent)
    processes.map_binary(1, Load(2, 20), new)
    assert (processes[1].load, {*processes[1].extents}) == (Load(2, 20), {beside, *new})


def test_a_file_replaces_those_under_it_and_all_of_the_binary():
    text, far, one, two = Extent(0, 5, 0), Extent(40, 45, 0), Extent(10, 20), Extent(20, 30)
    over_file, over_text, processes = Extent(5, 11), Extent(4, 11), Processes()
    processes.map_binary(1, Load(0, 45), [text, far])
    for extent in one, two, over_file:
        processes.map_other_file(1, extent)
    assert (processes[1].load, {*processes[1].extents}) == (
        Load(0, 45),
        {text, far, two, over_file},
    )
    processes.map_other_file(1, over_text)
    assert (processes[1].load, {*processes[1].extents}) == (None, {two, over_text})


def test_the_index_equals_a_search_of_every_process():
    random, processes = Random(0), Processes()
    edges = sorted(2**40 + (n << 26) + step for n in range(4) for step in (-1, 0, 1))
    for _ in range(400):
        pid, ends = random.randrange(3), sorted(random.sample(edges, 2))
        change, *arguments = random.choice(
            [
                (processes.map_binary, Load(7, 0), [Extent(*ends, random.choice((0, 7, 9)))]),
                (processes.map_other_file, Extent(*ends)),
                (processes.fork, random.randrange(3)),
                (processes.exec,),
                (processes.exit,),
            ]
        )
        change(pid, *arguments)
        for address in edges:
            found = {False: set(), True: set()}
            for process in processes.by_pid.values():
                held = (e.bias for e in process.extents if address in range(e.start, e.end))
                found[process.ended].update(held)
            assert processes.biases_at(address) == (found[False] or found[True])


A, B = 0x5555_5555_7000, 0x7F00_0000_3000
LAYOUT = Layout(("prog",), (Segment(0x3000, 0x3000, 0x1000, 0x1000, True),), relocatable=True)
KERNEL = Mmap(-1, A + 0x3000, 0x1000, 0, "[kernel.kallsyms]")


def text(bias, pid=1, path="/prog", **fields):
    return Mmap(pid, bias + 0x3000, 0x1000, 0x3000, path, **fields)


def at(address, pid=None):
    return Sample((BranchRecord(address, address),), pid=pid)


def placer_after(*events, layout=LAYOUT, **options):
    diagnostics = Diagnostics()
    placer = Placer(Trace.of([], diagnostics), layout, diagnostics, **options)
    for event in events:
        (placer.place if isinstance(event, Sample) else placer.apply)(event)
    return placer


@pytest.mark.parametrize(
    "sample",
    [
        Sample(ip=A + 0x3000, stack=(B + 0x3000,)),
        Sample((BranchRecord(1, B + 0x3000),), stack=(A + 0x3000,), ip=1),
        Sample((BranchRecord(B + 0x3000, A + 0x3000),), stack=(1, B + 0x3000)),
        Sample((BranchRecord(A + 0x3000, 0x3000), BranchRecord(1, B + 0x3000))),
    ],
)
def test_the_newest_address_in_the_binary_decides(sample):
    assert placer_after(text(A), text(B, 2), text(0, 3, "/lib")).locate(sample) == A


@pytest.mark.parametrize("offset", [0x7FF, 0x800, 0x801, 0x8FF, 0x900, 0x901])
def test_a_process_with_another_file_at_the_address_is_not_ours(offset):
    placer = placer_after(text(A), Mmap(2, A + 0x3800, 0x100, 0, "/lib"))
    wanted = Drop.OTHER_PROCESS if offset in range(0x800, 0x900) else A
    assert placer.locate(at(A + 0x3000 + offset, pid=2)) == wanted


@pytest.mark.parametrize("wanted", [1001, 1002, 1003])
def test_pid_may_name_a_child_that_never_maps_the_binary(wanted):
    placer = placer_after(text(A, 1), Exit(1), Fork(int("1002"), 1), Fork(1004, 9), pid=wanted)
    assert placer.mapped == (wanted == 1002)
    assert not placer.processes[1002].ended
    assert not placer_after(Fork(wanted, 9), pid=wanted).mapped


@pytest.mark.parametrize(("wanted", "other"), [(A, B), (B, A)])
def test_pid_keeps_the_samples_at_its_own_bias(wanted, other):
    placer = placer_after(text(wanted, 1), text(other, 2), text(wanted, 3), pid=1)
    assert [placer.locate(at(b + 0x3000)) for b in (wanted, other)] == [wanted, Drop.OTHER_PID]
    placer.apply(Comm(1, "sh", by_exec=True))
    assert placer.locate(at(wanted + 0x3000)) is Drop.OTHER_PID


def test_held_samples_keep_their_weights():
    sample = at(0x3000)
    held = [sample._replace(weight=2, place=8), sample._replace(weight=5, place=9)]
    placer = placer_after(text(0, path="/renamed"), *held)
    assert list(placer.finish()) == [(sample._replace(weight=7), 0)]


def test_the_kernel_and_programs_are_never_taken_for_each_other():
    layout = Layout(("prog",), LAYOUT.segments, relocatable=False, build_id=b"\x01")
    kernel = Mmap(-1, A, 0x4000, 0, "[kernel.kallsyms]_text", build_id=b"\x01")
    placer = placer_after(kernel, Mmap(1, 0, 1, 0, "//anon"), layout=layout)
    assert (placer.mapped, list(placer.finish())) == (False, [])
    assert [notice.code for notice in placer.diagnostics.warnings] == ["no-mmap"]
    with pytest.raises(InputError, match="no kernel is found") as raised:
        list(placer_after(text(A), kernel=True).finish())
    assert (raised.value.line, raised.value.offset) == (None, None)


def test_only_a_namesake_is_another_build():
    layout = Layout(("prog",), LAYOUT.segments, relocatable=True, build_id=b"\x01")
    assert list(placer_after(text(A, path="/lib", build_id=b"\x02"), layout=layout).finish()) == []


def test_lost_records_add_up():
    placer = placer_after(text(A), Lost(3), Lost(5))
    list(placer.finish())
    assert [n.text for n in placer.diagnostics.warnings] == ["perf lost 8 records while recording"]


def test_a_huge_extent_is_found_by_address():
    processes = Processes()
    processes.map_binary(1, Load(7, 0), [Extent(2**40, 2**40 + 2**60, 7)])
    found = [processes.biases_at(2**40 + offset) for offset in (-1, 0, 2**60 - 1, 2**60)]
    assert found == [set(), {7}, {7}, set()]
