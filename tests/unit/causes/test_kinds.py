"""The reference is right on each member of a kind of fault: a change that should not matter
leaves its profile as it is."""

from dataclasses import replace
from functools import cache

import pytest

from profaudit import api
from profaudit.converters import reference_for
from profaudit.converters.case import Case
from profaudit.tools import ToolKind
from profref.image.elf import Elf
from profref.model.trace import Mmap
from support import INPUTS
from support.causes import PID, moved, recording, save
from support.kinds import BINARY, MAP, MEMBERS, SAMPLES, member


def profile(binary, trace, kind, *flags):
    reference = reference_for(Case(INPUTS / binary, INPUTS / trace, flags), kind)
    table = reference.output(reference.product).table()
    assert any(table.values())
    return table


@cache
def plain(kind):
    return profile(BINARY, "profgen/calls-pie.perfscript", kind)


@pytest.mark.parametrize("name", MEMBERS)
@pytest.mark.parametrize("suffix", [".data", ".txt"])
def test_processes_addresses_and_names_do_not_matter(tmp_path, name, suffix):
    case = member(name, tmp_path, suffix)
    for kind in ToolKind:
        assert profile(*case, kind) == plain(kind)
    assert api.doctor(*case).problems == ()


def test_threads_share_their_process(tmp_path):
    first, *lines = (INPUTS / "profgen/calls-pie.perfscript").read_text().splitlines(True)
    trace = tmp_path / "trace"
    threads = (f"calls-pie {PID}/{PID + number % 3} {line}" for number, line in enumerate(lines))
    trace.write_text(first + "".join(threads))
    assert profile(BINARY, trace, ToolKind.PROFGEN) == plain(ToolKind.PROFGEN)
    assert [(s.pid, s.used) for s in api.doctor(BINARY, trace).processes] == [(PID, len(SAMPLES))]


@pytest.mark.parametrize("name", ["pie", "small-pie", "stray", "two-segments"])
def test_the_layout_of_the_file_does_not_matter(name):
    """`walk` is the same program at a fixed address. It makes the same calls."""

    def calls(name):
        case = Case(INPUTS / "bolt" / name, INPUTS / "bolt" / f"{name}.data")
        branches = reference_for(case, ToolKind.PERF2BOLT).conversion.fdata.branches
        between = (e for e in branches if e.source.name != e.target.name)
        return sorted((e.source.name, e.target.name, branches[e].times) for e in between)

    assert calls(name) == calls("walk") != []


@pytest.mark.parametrize("name", ["profgen/segments.stacks", "profgen/segments-aarch64.stacks"])
@pytest.mark.parametrize("order", [list, reversed])
def test_segments_may_be_mapped_in_any_order_and_anywhere(tmp_path, name, order):
    mappings, samples = recording(f"{name}.perfscript")
    distance = 0x7E00_0000_0000
    slid = [replace(mapping, start=mapping.start + distance) for mapping in order(mappings)]
    trace = save(tmp_path / "trace.data", [*slid, *moved(samples, distance)])
    binary = name.removesuffix(".stacks")
    for kind in ToolKind:
        assert profile(binary, trace, kind) == profile(binary, f"{name}.perfscript", kind)


def test_a_slid_kernel_gives_the_unslid_profile():
    slid, unslid = (f"bolt/{name}.data" for name in ("kaslr", "kernel"))
    kind = ToolKind.PERF2BOLT
    assert profile("bolt/vmlinux", slid, kind) == profile("bolt/vmlinux", unslid, kind)


def test_a_function_that_bolt_left_alone_keeps_its_edges():
    def edges_of_leaf(name, area):
        case = Case(INPUTS / area / name, INPUTS / area / f"{name}.data")
        branches = reference_for(case, ToolKind.PERF2BOLT).conversion.fdata.branches
        return {e for e in branches if e.source.name == e.target.name == "leaf"}

    original = edges_of_leaf("original", "bolt")
    assert len(original) == 3
    assert edges_of_leaf("bat-skip", "bolt") == edges_of_leaf("bat15-skip", "causes") == original


def test_another_build_alone_is_refused(tmp_path):
    other = Mmap(PID, MAP.start, MAP.size, 0, MAP.path, build_id=b"\1" * 20)
    for kind in ToolKind:
        with pytest.raises(api.InputError, match=Elf(BINARY).build_id.hex()):
            profile(BINARY, save(tmp_path / "trace.data", [other, *SAMPLES]), kind)
