"""A function is beyond an indirect call if it is entered mostly by tail calls under it."""

from types import SimpleNamespace

import pytest

from profref.image.arch import Instruction, Kind
from profref.model.counters import Counters
from profref.profgen.indirect_calls import IndirectCalls

SITE, OTHER = 100, 101
KINDS = {201: Kind.JUMP, 202: Kind.CONDITIONAL, 301: Kind.JUMP, 203: Kind.RETURN}


@pytest.mark.parametrize(
    ("contexts", "is_beyond"),
    [
        ({(SITE,): {(201, 300): 1}}, True),
        ({(OTHER, SITE): {(202, 300): 1}}, True),
        ({(): {(SITE, 300): 2}, (SITE,): {(201, 300): 19}}, True),
        ({(): {(SITE, 300): 2}, (SITE,): {(201, 300): 18}}, False),
        ({(SITE,): {}, (SITE, OTHER): {(201, 300): 5}}, False),
        ({(SITE,): {(301, 300): 5, (203, 300): 5}}, False),
    ],
    ids=["jump", "conditional", "rarely called", "a tenth called", "elsewhere", "loop, return"],
)
def test_function_3(contexts, is_beyond):
    """Function n has the addresses from 100 n."""
    code = SimpleNamespace(at=lambda at: Instruction(at, 1, KINDS.get(at, Kind.CALL), None))
    counted = [(sites, Counters(branches=branches)) for sites, branches in contexts.items()]
    calls = IndirectCalls(counted, SimpleNamespace(code=code), lambda address: address // 100)
    assert calls.is_beyond(SITE, 3) == is_beyond
