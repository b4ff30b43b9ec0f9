"""The pruned search for tail calls, against a list of every chain in small random call graphs."""

from itertools import permutations, product
from random import Random
from types import SimpleNamespace

import pytest

from profref.image.arch import Kind
from profref.profgen.tail_calls import TailCalls

FUNCTIONS = range(5)
CALL = 999


def jump(source, target):
    """Function N holds the addresses from 100 N, and has one jump to each other function."""
    return 100 * source + 1 + target


def code_at(address):
    return SimpleNamespace(kind=Kind.CALL if address == CALL else Kind.JUMP)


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
