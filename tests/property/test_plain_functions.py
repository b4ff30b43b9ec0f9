"""What the arrays say of a plain function is what the rules say."""

from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from profref.bolt.options import Options
from profref.bolt.program import flow
from profref.diagnostics import Diagnostics
from profref.dialect import for_llvm
from profref.fast import bolt as fast
from profref.fast.plain_functions import Analysis
from profref.image.arch import Kind
from profref.image.elf import Elf
from support.bolt import FIXTURES

BINARIES = "blocks blocks.plain broken fixed jumps jumps.plain library.so pie shapes symbols walk"
ODDITIES = "f4 0f0b f0ff00 f38900 e300 ffe0 ff2500000000 c3 90 06 e800000000 488d0502000000"
"""Traps, lone prefixes, jrcxz, indirect jumps, ret, nop, no instruction, uses of an address."""


def plain_as_by_rule(path, random, version=22):
    program = fast.open_program(path, Options(for_llvm(version)), Diagnostics())
    share = random.choice([0.5, 1])
    arguments = program, {f for f in program.functions if random.random() < share}, program.dialect
    options = {"strict": random.random() < 0.5, "lite": random.choice([None, True, False])}
    plain, rule = Analysis(*arguments, **options).plain, flow.Analysis(*arguments, **options)
    functions = sorted(plain.functions, key=lambda function: function.address)
    assert all(rule.is_simple(each) and rule.doubt(each) is None for each in functions)
    assert not any(rule.entry_points(each) for each in functions)
    assert list(zip(*(column.tolist() for column in plain.blocks), strict=True)) == [
        (block.start, block.last.address, block.leads_to_next, block.ends_in_call)
        for each in functions
        for block in rule.flow(each).graph.blocks
    ]
    branches = (branch for each in functions for branch in program.body(each).branches)
    assert plain.returns.tolist() == [each.address for each in branches if each.kind is Kind.RETURN]
    return functions


@pytest.mark.parametrize("binary", ["blocks", "pie", "walk"])
def test_some_functions_are_plain(binary):
    assert plain_as_by_rule(FIXTURES / binary, Random(0))


@pytest.mark.parametrize("binary", BINARIES.split())
@given(seed=st.integers(0, 2**32), version=st.sampled_from([16, 19, 22]))
def test_with_altered_code(tmp_path_factory, binary, seed, version):
    random, data = Random(seed), bytearray((FIXTURES / binary).read_bytes())
    text = Elf(FIXTURES / binary).section(".text")
    for _ in range(random.randrange(6)):
        jumps = (bytes([random.choice(b"\xeb\x74"), random.randint(-9, 9) % 256]) for _ in "ab")
        new = random.choice([b"".join(jumps), bytes.fromhex(random.choice(ODDITIES.split()))])
        place = text.offset + random.randrange(text.size - len(new))
        data[place : place + len(new)] = new
    path = tmp_path_factory.mktemp("altered") / binary
    path.write_bytes(data)
    plain_as_by_rule(path, random, version)
