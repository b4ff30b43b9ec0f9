"""The pruned search for tail calls, against a list of every chain in small random call graphs."""

from itertools import permutations, product
from random import Random
from types import SimpleNamespace

import pytest

from profref.diagnostics import Diagnostics
from profref.formats.trace import Recording
from profref.image.arch import Kind
from profref.profgen import pipeline, probes
from profref.profgen.options import Options
from profref.profgen.tail_calls import TailCalls
from support import INPUTS

FUNCTIONS = range(5)
CALL = 999


def jump(source, target):
    """Function N holds the addresses from 100 N, and has one jump to each other function."""
    return 100 * source + 1 + target


def code_at(address):
    kind = Kind.CALL if address == CALL else Kind.JUMP
    return SimpleNamespace(kind=kind, target=100 * (address % 100 - 1))


IMAGE = SimpleNamespace(
    code=SimpleNamespace(at=code_at),
    functions=SimpleNamespace(range_at=lambda address: SimpleNamespace(function=address // 100)),
)


def chains(edges, goal, most):
    """From function 0, with at most `most` jumps, and no function twice."""
    others = [function for function in FUNCTIONS if function not in (0, goal)]
    for middle in (way for length in range(most) for way in permutations(others, length)):
        steps = list(zip((0, *middle), (*middle, goal), strict=True))
        if edges.issuperset(steps):
            yield tuple(jump(*step) for step in steps)


@pytest.mark.parametrize("most", range(5))
def test_frames_are_restored_if_exactly_one_chain_fits(most):
    random, lengths = Random(most), set()
    for _ in range(300):
        edges = {edge for edge in product(FUNCTIONS, repeat=2) if random.random() < 0.3}
        branches = [(CALL, 0), *((jump(source, target), 100 * target) for source, target in edges)]
        tail_calls = TailCalls(branches, IMAGE, most)
        for goal in FUNCTIONS[1:]:
            found = list(chains(edges, goal, most))
            wanted = found[0] if len(found) == 1 else ()
            assert tail_calls.restore((CALL,), 100 * goal) == (CALL, *wanted), (edges, goal)
            lengths.add(len(wanted))
    assert lengths == set(range(most + 1))


def test_a_probe_at_a_functions_end_does_not_move_its_counts():
    """An unreachable block has no code, so its probe lies just past the function."""
    options, diagnostics = Options(), Diagnostics()
    binary = INPUTS / "profgen" / "tail-probe"
    image = pipeline.open_image(binary, options, diagnostics)
    trace = Recording(binary.with_suffix(".stacks.perfscript"))
    counters = pipeline.count(trace, image, options).into(diagnostics)
    table = image.probes.everything()
    ((start, end),) = image.functions.named("only").ranges
    probe = table.in_range(start, end - 1)[-1]
    probe.node.probes.append(SimpleNamespace(address=end, index=probe.index, discriminator=0))
    contexts = probes.ContextProfiler(counters, image, table, options).run().functions
    callers = {tuple(f.function for f in c[-3:]) for c in contexts if c[-1].function == "only"}
    assert ("first", "second", "only") in callers


@pytest.mark.parametrize(("coded_target", "is_tail_call"), [(0, False), (2, True)])
def test_a_jump_within_its_function_is_no_tail_call_whatever_the_trace_says(
    coded_target, is_tail_call
):
    # llvm-profgen 22 picks the direct jumps that may be tail calls when it disassembles.
    source = jump(0, coded_target)
    calls = TailCalls([(CALL, 0), (source, 100)], IMAGE, 5)
    assert calls.restore((CALL,), 100) == (CALL, *[source] * is_tail_call)
