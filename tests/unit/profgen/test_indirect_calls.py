"""Only sampled tail calls show that an indirect call does not enter a function itself."""

from types import SimpleNamespace

import pytest

from profref.image.arch import Instruction, Kind
from profref.profgen.indirect_calls import IndirectCalls

SITE = 100
KINDS = {SITE: Kind.CALL, 201: Kind.JUMP, 202: Kind.CALL, 301: Kind.CONDITIONAL, 401: Kind.JUMP}


@pytest.mark.parametrize(
    ("branches", "beyond"),
    [
        ([(SITE, 200), (201, 300), (301, 400), (401, 200)], {3, 4}),
        ([(SITE, 200), (201, 300), (SITE, 300)], set()),
        ([(SITE, 200), (202, 300)], set()),
        ([(201, 300)], set()),
    ],
    ids=["a cycle of jumps", "also called", "a plain call", "the call was not sampled"],
)
def test_beyond(branches, beyond):
    """Function n has the addresses from 100 n."""
    code = SimpleNamespace(at=lambda address: Instruction(address, 1, KINDS[address], None))
    calls = IndirectCalls(branches, SimpleNamespace(code=code), lambda address: address // 100)
    assert calls.beyond(SITE) == beyond
