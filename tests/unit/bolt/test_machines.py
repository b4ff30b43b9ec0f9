"""The encodings that the perf2bolt side reads by itself. The bytes are llvm-mc 22's."""

import struct

import pytest

from profref.bolt.program.aarch64 import AArch64
from profref.bolt.program.binary import Program
from profref.bolt.program.jumps import find_jumps
from profref.bolt.program.machine import Code
from profref.bolt.program.x86_64 import X86
from profref.fast import references
from profref.image.arch import Instruction, Kind
from profref.image.elf import Elf, Section
from support.bolt import FIXTURES

START = 0x4000_0FF0
SECTION = Section(1, ".plt", 1, 6, START, 0, 0x100, 0, 0)

WORDS = {
    "b #-134217728": 0x16000000,
    "bl #134217724": 0x95FFFFFF,
    "b.ne #-1048576": 0x54800001,
    "b.eq #1048572": 0x547FFFE0,
    "cbz x1, #1048572": 0xB47FFFE1,
    "cbnz w1, #-4": 0x35FFFFE1,
    "tbz x1, #63, #32764": 0xB6FBFFE1,
    "tbnz w1, #0, #-32768": 0x37040001,
    "ldr x1, #1048572": 0x587FFFE1,
    "ldrsw x1, #-4": 0x98FFFFE1,
    "adr x1, #1": 0x30000001,
    "adr x1, #1048575": 0x707FFFE1,
    "adr x1, #-1048574": 0x50800001,
    "adrp x16, #0x5000": 0xB0000030,
    "add x16, x16, #8": 0x91002210,
    "add x17, x16, #8": 0x91002211,
    "ldr x17, [x16, #0x7ff8]": 0xF97FFE11,
    "br x16": 0xD61F0200,
    "br x17": 0xD61F0220,
    "nop": 0xD503201F,
    "brk #1": 0xD4200020,
    "udf #1": 0x00000001,
    "ldr x30, [sp], #16": 0xF84107FE,
    "ldr x19, [sp], #16": 0xF84107F3,
    "ldr x30, [x0]": 0xF940001E,
    "str x30, [sp, #-16]!": 0xF81F0FFE,
    "ldp x29, x30, [sp], #16": 0xA8C17BFD,
    "ldp x30, x19, [sp], #16": 0xA8C14FFE,
    "ldp x19, x20, [sp], #16": 0xA8C153F3,
    "stp x29, x30, [sp, #-16]!": 0xA9BF7BFD,
}
RELATIVE = list(WORDS)[:13]


def arm(*lines):
    return Code(START, struct.pack(f"<{len(lines)}I", *(WORDS[line] for line in lines)))


def scanned(scan, code):
    return set(zip(*(array.tolist() for array in scan(code)), strict=True))


def test_aarch64_references_have_their_whole_reach():
    code = arm(*WORDS)
    wanted = {(4 * n, 4 * n + int(line.rpartition("#")[2])) for n, line in enumerate(RELATIVE)}
    assert scanned(references.aarch64_references, code) == wanted
    first_operand = 4 * RELATIVE.index("ldr x1, #1048572")
    used = {(START + at, START + target) for at, target in wanted if at >= first_operand}
    assert set(AArch64().addresses_used(code)) == used


def test_aarch64_traps():
    assert list(AArch64().traps(arm("nop", "brk #1", "br x16", "udf #1"))) == [
        START + 4,
        START + 12,
    ]


@pytest.mark.parametrize(
    ("lines", "is_epilogue"),
    [
        (["ldr x30, [sp], #16"], True),
        (["ldp x29, x30, [sp], #16"], True),
        (["ldp x30, x19, [sp], #16"], True),
        (["ldr x19, [sp], #16", "ldp x19, x20, [sp], #16", "ldr x30, [x0]"], False),
        (["str x30, [sp, #-16]!", "ldr x30, [sp], #16"], False),
        (["stp x29, x30, [sp, #-16]!"], False),
    ],
)
def test_an_aarch64_epilogue_only_loads_the_link_register(lines, is_epilogue):
    block = [Instruction(START + 4 * n, 4, Kind.PLAIN, None) for n in range(len(lines))]
    assert AArch64().is_epilogue(arm(*lines), block) is is_epilogue


def test_an_aarch64_plt_entry_names_its_slot():
    entry = "adrp x16, #0x5000", "ldr x17, [x16, #0x7ff8]", "add x16, x16, #8", "br x17"
    found = AArch64().plt_entries(SECTION, arm(*entry, "nop", *entry).data)
    # The second entry is on the next page.
    assert list(found) == [(START, 0x4000_CFF8), (START + 20, 0x4000_DFF8)]


def test_a_veneer_is_three_words_on_x16():
    veneer = "adrp x16, #0x5000", "add x16, x16, #8", "br x16"
    code = arm("br x16", *veneer, veneer[0], "add x17, x16, #8", "br x16")
    assert list(AArch64().veneers(SECTION, memoryview(code.data))) == [(START + 4, 12)]
    assert list(AArch64().veneers(SECTION, memoryview(b"\0" + code.data))) == []


SHORT = [f"{opcode:x}" for opcode in (*range(0x70, 0x80), *range(0xE0, 0xE4), 0xEB)]
NEAR = ["e8", "e9", "c7f8", *(f"0f{opcode:x}" for opcode in range(0x80, 0x90))]
OPERANDS = [
    ("488d05", ""),  # lea D(%rip), %rax
    ("4c8b3d", ""),  # mov D(%rip), %r15
    ("c605", "11"),  # movb $0x11, D(%rip)
    ("66c705", "1111"),  # movw $0x1111, D(%rip)
    ("c705", "11111111"),  # movl $0x11111111, D(%rip)
]


@pytest.mark.parametrize("distance", [-127, 11, 127])
def test_every_x86_reference_is_a_possible_one(distance):
    """A distance counts from the instruction's end. The place is the byte before the distance."""
    forms = [(opcode, 1, "") for opcode in SHORT] + [(opcode, 4, "") for opcode in NEAR]
    for opcode, size, immediate in forms + [(opcode, 4, after) for opcode, after in OPERANDS]:
        before = b"\x90" * 7 + bytes.fromhex(opcode)
        data = before + distance.to_bytes(size, "little", signed=True) + bytes.fromhex(immediate)
        assert (len(before) - 1, len(data) + distance) in scanned(
            references.x86_references, Code(START, data)
        )
    assert scanned(references.x86_references, Code(START, b"\x90\x50\xc3")) == set()


@pytest.mark.parametrize(
    ("padding", "sound"),
    [
        ("cccc 90 0000 0f1f00", True),
        ("90 cc", False),
        ("90 eb00", True),
        ("90 eb02 9090", True),
        ("90 eb03 9090", False),  # Past the end.
        ("90 ebfd", False),  # Backwards.
    ],
)
def test_x86_padding(padding, sound):
    assert X86().is_padding(Code(START, bytes.fromhex(padding))) is sound


@pytest.mark.parametrize("piece", [24, 4096])
@pytest.mark.parametrize("binary", ["blocks", "jumps", "arm", "library.so", "library-arm.so"])
def test_the_scan_finds_each_reference_that_decoding_does(monkeypatch, binary, piece):
    monkeypatch.setattr(references, "_PIECE", piece)
    program = Program(Elf(FIXTURES / binary))
    functions, scan = list(program.functions), references.References(program)
    checked = 0
    for function in functions:
        body = program.body(function)
        slots = (address for _, address in body.addresses_used if function.is_plt_entry)
        for target in (
            *(branch.target for branch in body.branches if branch.target),
            *(address for _, address in body.addresses_used),
            *find_jumps(program, function).fixed.values(),
            *(int.from_bytes(program.elf.read(slot, 8), "little") for slot in slots),
        ):
            section = program.section_at(target)
            if section and section.has_bytes and all(f.address != target for f in functions):
                at = range(target, target + 1)
                assert function in scan.functions_with(at)
                assert len(scan.functions_with(at)) < len(functions)
                for other in functions:
                    assert (function in scan.functions_with(at, besides=other)) == (
                        other is not function
                    )
                checked += 1
    assert checked
