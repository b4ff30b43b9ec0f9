import re

import pytest

from profref.diagnostics import Diagnostics, InputError
from support.elf_fixtures import (
    address_of,
    copied,
    llvm_listing,
    open_image,
    patch_section,
    shorten_section,
)


def llvm_probes(name):
    """Address, function, index and whether it is a call, in the listing's order."""
    probes, pending = [], []
    for line in llvm_listing(name):
        if isinstance(line, tuple):
            probes += [(int(line[0], 16), *probe) for probe in pending]
            pending = []
        elif match := re.search(r"FUNC: (\S+) Index: (\d+)", line):
            pending.append((match[1], int(match[2]), "Call" in line))
    return probes


def described(probes):
    return [(probe.address, probe.node.name, probe.index, probe.is_call) for probe in probes]


@pytest.mark.parametrize("name", ["probe13", "probe19", "probe22", "probe-fs", "parts-probe"])
def test_the_probes_of_all_functions_are_llvms(name):
    image, expected = open_image(name), llvm_probes(name)
    table = image.probes.of(image.functions.all())
    assert described(table.in_range(0, 2**64)) == expected
    calls = [probe for probe in expected if probe[3]]
    assert calls
    assert described(table.call_at(probe[0]) for probe in calls) == calls


@pytest.mark.parametrize("name", ["probe13", "probe22"])
def test_only_the_sampled_functions_have_probes(name):
    image = open_image(name)
    run = image.functions.named("run")
    ((start, end),) = run.ranges
    expected = [probe for probe in llvm_probes(name) if start <= probe[0] < end]
    assert described(image.probes.of([run]).in_range(0, 2**64)) == expected
    assert described(image.probes.in_range(start, end - 1)) == expected
    assert described([image.probes.call_at(a) for a, *_, is_call in expected if is_call]) == [
        probe for probe in expected if probe[3]
    ]


def test_trees_follow_the_inlining():
    image = open_image("probe22")
    twin = next(f for f in image.functions.all() if "twin" in f.name)
    (tree,) = image.probes.trees(twin)
    (outer,) = tree.children
    assert "outer" in outer.name
    assert [("inner" in n.name, n.parent, n.children) for n in outer.children] == [
        (True, outer, [])
    ] * 2
    assert len({node.call_site for node in outer.children}) == 2


def test_an_outlined_function_is_named_after_its_symbol():
    diagnostics = Diagnostics()
    image = open_image("outlined", diagnostics)
    outlined = image.functions.range_at(address_of(image, "guarded.1.extracted"))
    calls = [p for p in image.probes.in_range(outlined.start, outlined.end - 1) if p.is_call]
    assert len(calls) == 24
    assert {(p.node.name, p.node.checksum) for p in calls} == {("guarded.1.extracted", 0)}
    assert [notice.code for notice in diagnostics.warnings] == ["probe-without-descriptor"]


def test_which_binaries_have_probes_or_flow_sensitive_discriminators():
    assert open_image("dwarf4").probes is open_image("probe22", use_probes=False).probes is None
    assert open_image("probe-fs").flow_sensitive
    assert not open_image("probe22").flow_sensitive


@pytest.mark.parametrize("name", ["probe13", "probe22"])
@pytest.mark.parametrize("section", [".pseudo_probe", ".pseudo_probe_desc"])
@pytest.mark.parametrize("missing", [1, 2, 5])
def test_a_cut_section_is_refused(tmp_path, name, section, missing):
    path = copied(tmp_path, name)
    shorten_section(path, section, missing)
    with pytest.raises(InputError, match=rf"at byte offset \d+ .*{section} is cut short"):
        _ = open_image(path).probes


def test_an_unknown_kind_is_refused(tmp_path):
    path = copied(tmp_path, "probe22")
    patch_section(path, ".pseudo_probe", 8 + 1 + 1 + 1, b"\x87")  # The first probe's flags.
    with pytest.raises(InputError, match="offset 0x0 of the section: unknown kind of probe 7"):
        _ = open_image(path).probes
