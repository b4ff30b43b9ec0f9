"""Encodings are from the architecture manuals."""

import pytest

from profaudit.truth import aarch64, x86_64
from profaudit.truth.arch import Effect, Flow


@pytest.mark.parametrize(
    ("code", "flow", "target", "effect"),
    [
        ("e8 10000000", Flow.CALL, 0x1015, Effect.NONE),
        ("ff d0", Flow.CALL, None, Effect.NONE),
        ("f2 ff 25 00000000", Flow.INDIRECT_JUMP, None, Effect.NONE),  # bnd jmp, in a PLT
        ("e2 fe", Flow.CONDITIONAL, 0x1000, Effect.NONE),  # loop
        ("f3 c3", Flow.RETURN, None, Effect.NONE),
        ("0f 05", Flow.NEXT, None, Effect.NONE),  # syscall
        ("55 4889e5", Flow.NEXT, None, Effect.LINKS_FRAME),
        ("53 55 4889e5", Flow.NEXT, None, Effect.CLOBBERS_FRAME),  # rbx lies above rbp
        ("55 4883ec10 4889e5", Flow.NEXT, None, Effect.CLOBBERS_FRAME),  # locals lie below it
        ("31 ed", Flow.NEXT, None, Effect.CLOBBERS_FRAME),  # xor %ebp, %ebp
        ("48 85 ed", Flow.NEXT, None, Effect.NONE),  # test %rbp, %rbp
        ("c9", Flow.NEXT, None, Effect.RESTORES_FRAME),
        ("4c 89 c4", Flow.NEXT, None, Effect.SWITCHES_STACK),  # mov %r8, %rsp
    ],
)
def test_x86_64(code, flow, target, effect):
    *_, last = x86_64.decode(bytes.fromhex(code), 0x1000)
    assert (last.flow, last.target, last.effect) == (flow, target, effect)


@pytest.mark.parametrize(
    ("word", "flow", "target", "effect"),
    [
        (0x94000004, Flow.CALL, 0x1010, Effect.NONE),
        (0xD73F0801, Flow.CALL, None, Effect.NONE),  # blraa x0, x1
        (0x17FFFFFF, Flow.JUMP, 0xFFC, Effect.NONE),
        (0x54000041, Flow.CONDITIONAL, 0x1008, Effect.NONE),  # b.ne
        (0x3618005D, Flow.CONDITIONAL, 0x1008, Effect.NONE),  # tbz w29, #3
        (0xD61F0220, Flow.INDIRECT_JUMP, None, Effect.NONE),
        (0xD65F0BFF, Flow.RETURN, None, Effect.NONE),  # retaa
        (0xD4000001, Flow.NEXT, None, Effect.NONE),  # svc
        (0x910043FD, Flow.NEXT, None, Effect.LINKS_FRAME),  # add x29, sp, #16
        (0xA9BF7BFD, Flow.NEXT, None, Effect.NONE),  # stp x29, x30, [sp, #-16]!
        (0xA8C17BFD, Flow.NEXT, None, Effect.RESTORES_FRAME),
        (0xD280001D, Flow.NEXT, None, Effect.CLOBBERS_FRAME),  # mov x29, #0
        (0x910000BF, Flow.NEXT, None, Effect.SWITCHES_STACK),  # mov sp, x5
    ],
)
def test_aarch64(word, flow, target, effect):
    (only,) = aarch64.decode(word.to_bytes(4, "little"), 0x1000)
    assert (only.flow, only.target, only.effect) == (flow, target, effect)
