"""Every bit of each encoding that the perf2bolt side matches by mask.

For AArch64, capstone says what each word is. For x86-64, the opcode map of Intel's manual does.
"""

import re
import struct
from functools import cache
from itertools import product

import capstone
import pytest

from profref.bolt.program.aarch64 import AArch64
from profref.bolt.program.machine import Code, Dispatch, Form
from profref.bolt.program.x86_64 import X86
from profref.fast import references
from profref.image.arch import Instruction, Kind
from profref.image.elf import Section

START = 0x4000_0FF0
NOP, BR_X16, BR_X17 = 0xD503201F, 0xD61F0200, 0xD61F0220
ADRP_X16, ADD_X16, LDR_X17 = 0xB0000030, 0x91002210, 0xF9400A11


def section(name):
    return Section(1, name, 1, 6, START, 0, 0x100, 0, 0)


def packed(*words):
    return struct.pack(f"<{len(words)}I", *words)


@cache
def disassembler():
    return capstone.Cs(capstone.CS_ARCH_ARM64, capstone.CS_MODE_ARM)


def text_of(word, address=START):
    found = next(disassembler().disasm_lite(packed(word), address), None)
    return found and f"{found[2]} {found[3]}"


def near(*words):
    """The instructions that are at most one bit from a word, each with its text."""
    variants = {word ^ 1 << bit >> 1 for word in words for bit in range(33)}
    return [(word, text_of(word)) for word in sorted(variants) if text_of(word)]


def last_number(text):
    number = int(text.rpartition("#")[2], 0)
    return number - 2**64 if number >= 2**63 else number


# b, b.eq, cbz, tbz, ldr and adr, each with the least and the greatest field for its distance.
RELATIVE = 0x14000000, 0x54000000, 0x34000000, 0x36000000, 0x18000000, 0x10000000
RELATIVE += 0x17FFFFFF, 0x54FFFFE0, 0xB5FFFFFF, 0xB7FFFFFF, 0x5CFFFFFF, 0x70FFFFFF


def test_aarch64_distances():
    for word, text in near(*RELATIVE):
        is_operand = re.fullmatch(r"(adr|ldr|ldrsw|prfm) [^[]*", text)
        is_branch = re.match(r"(bl?|bc?\.\w+|[ct]bn?z) ", text)
        code = Code(START - 8, packed(NOP, NOP, word) + b"\0")
        found = zip(*references.aarch64_references(code), strict=True)
        wanted = [(8, last_number(text) - code.address)] if is_operand or is_branch else []
        assert list(found) == wanted, text
        used = [(START, last_number(text))] if is_operand else []
        assert list(AArch64().addresses_used(code)) == used, text


def test_aarch64_traps():
    for word, text in near(0xD4200000, 0xD43FFFE0, 0, 0xFFFF):
        wanted = [START] * text.startswith(("brk", "udf"))
        assert list(AArch64().traps(Code(START, packed(word)))) == wanted, text
    # No bit of an encoding is ignored: these words are not instructions.
    for word in 0xD4200001, 0xD4200002, 0xD4200010, 0x10000:
        assert (text_of(word), list(AArch64().traps(Code(START, packed(word))))) == (None, [])


def test_aarch64_epilogues():
    """BOLT's list has the forms that write the address back, and pairs at an offset."""
    restore = 0xF84107FE  # ldr x30, [sp], #16
    block = [Instruction(START + 4 * n, 4, Kind.PLAIN, None) for n in range(2)]
    others = 0xF84107FF, 0xA8C153F3  # ldr xzr, [sp], #16; ldp x19, x20, [sp], #16
    for word, text in near(0xA8C17BFD, 0xA8C14FFE, 0xA9BF7BFD, restore, 0xF81F0FFE, *others):
        match = re.fullmatch(r"(ld|st)(p|r) (x\w+, )*x30, (x\w+, )?\[sp.*", text)
        if re.match(r"(ld|st)(np|ur|tr|raa)|ldr .*\[sp[^!]*\]$|str .*\[sp[^!]*\]$", text):
            continue
        alone = AArch64().is_epilogue(Code(START, packed(word, NOP)), block)
        assert alone == bool(match and match[1] == "ld"), text
        with_restore = AArch64().is_epilogue(Code(START, packed(word, restore)), block)
        assert with_restore != bool(match and match[1] == "st"), text


def test_aarch64_veneers():
    def veneers(*words):
        return list(AArch64().veneers(section(".text"), memoryview(packed(*words))))

    for word, text in near(ADRP_X16):
        assert veneers(word, ADD_X16, BR_X16) == [(START, 12)] * text.startswith("adrp x16,"), text
    for word, text in near(ADD_X16):
        wanted = [(START + 8, 12)] * text.startswith("add x16, x16, #")
        assert veneers(NOP, NOP, ADRP_X16, word, BR_X16) == wanted, text
    assert veneers(ADD_X16, BR_X16, ADRP_X16) == veneers(ADRP_X16, ADD_X16, BR_X17) == []
    for gap in range(1, 4):
        data = bytes(gap) + packed(ADRP_X16, ADD_X16, BR_X16)
        assert list(AArch64().veneers(section(".text"), memoryview(data))) == []


def test_aarch64_plt_entries():
    def entries(*words):
        return list(AArch64().plt_entries(section(".plt"), packed(*words)))

    page = last_number(text_of(ADRP_X16))
    for word, text in near(ADRP_X16, 0xF0FFFFF0):
        wanted = [(START, last_number(text) + 16)] if text.startswith("adrp") else []
        assert entries(word, LDR_X17, BR_X17) == wanted, text
    for word, text in near(LDR_X17, 0xF97FFE11):
        match = re.fullmatch(r"ldr x\w+, \[\w+(?:, #(\w+))?\]", text)
        wanted = [(START, page + int(match[1] or "0", 0))] if match else []
        assert entries(ADRP_X16, word, BR_X17) == wanted, text
    for word, text in near(BR_X17):
        assert entries(ADRP_X16, LDR_X17, word) == [(START, page + 16)] * text.startswith("br ")
    assert entries(ADRP_X16, BR_X17, LDR_X17, BR_X17) == []
    for bit in range(5):  # Not instructions.
        assert entries(ADRP_X16, LDR_X17, BR_X17 | 1 << bit) == []


def test_x86_references_are_those_of_the_opcode_map():
    """Each byte, alone and after each byte that matters, and after those next to one."""
    for before, byte in product((0x0E, 0x0F, 0x10, 0x90, 0xC6, 0xC7, 0xC8), range(256)):
        data = bytes([0x90, before, byte]) + struct.pack("<i", -0x6F6F6F70)
        near_target, wanted = len(data) - 0x6F6F6F70, []
        is_long_jcc = before == 0x0F and byte in range(0x80, 0x90)
        if byte in (0xE8, 0xE9) or is_long_jcc or (before, byte) == (0xC7, 0xF8):
            wanted = [near_target]
        elif byte in (*range(0x70, 0x80), *range(0xE0, 0xE4), 0xEB):
            wanted = [4 - 0x70]
        elif byte in range(5, 0x40, 8):  # A ModRM byte with mod 0 and r/m 5.
            wanted = [near_target + immediate for immediate in (0, 1, 2, 4)]
        places, targets = references.x86_references(Code(START, data))
        assert (set(places.tolist()) <= {2}, sorted(targets.tolist())) == (True, wanted)


def test_an_x86_reference_may_be_cut_short():
    places, targets = references.x86_references(Code(START, b"\x80\xe8"))
    assert (places.tolist(), targets.tolist()) == ([1], [6])


def test_x86_slot_jumps():
    # jmp *0x11223344(%rip); jmp *0x11223344
    data = bytes.fromhex("909090 ff2544332211 ff242544332211")
    found = references.slot_jumps(Code(START + 3, data))
    assert list(found) == [(START + 6, START + 12 + 0x11223344), (START + 12, 0x11223344)]


@pytest.mark.parametrize(
    ("name", "head", "size"),
    [(".plt", "", 16), (".plt.got", "", 8), (".plt.sec", "", 8), (".plt.sec", "f30f1efa", 16)],
)
def test_x86_plt_entries(name, head, size):
    """Only an entry's first jump counts, and only one through a slot. A cut entry is none."""
    jump = bytes.fromhex(head + "ff2500100000")
    entry = (jump + bytes.fromhex("ff2500200000"))[:size].ljust(size, b"\x90")
    others = [bytes.fromhex(other).ljust(size, b"\x90") for other in ("ffe0", "ff3500100000")]
    wanted = [(START + at, START + at + len(jump) + 0x1000) for at in (0, 3 * size)]
    for rest in (entry[:cut] for cut in range(size)):
        data = b"".join([entry, *others, entry, rest])
        assert list(X86().plt_entries(section(name), data)) == wanted


X86_CODE = {
    "lea T(%rip),%rcx": "488d0d00100000",
    "lea T(%rip),%ecx": "8d0d00100000",
    "movzwq T(%rip),%rcx": "480fb70d00100000",
    "lea T,%rcx": "488d0c2500100000",
    "mov T(%rip),%rcx": "488b0d00100000",
    "movslq T(%rip),%rax": "48630500100000",
    "movslq (%rcx,%rdi,4),%rax": "486304b9",
    "movslq (%rcx,%rdi,2),%rax": "48630479",
    "movslq (%rcx,%rdi,8),%rax": "486304f9",
    "movslq 1(%rcx,%rdi,4),%rax": "486344b901",
    "movslq (%rdx,%rdi,4),%rax": "486304ba",
    "mov (%rcx,%rdi,4),%eax": "8b04b9",
    "mov T(,%rdi,8),%rax": "488b04fd00100000",
    "lea T(,%rdi,8),%rax": "488d04fd00100000",
    "mov %rcx,%rax": "488bc1",
    "add %rcx,%rax": "4801c8",
    "add %rax,%rax": "4801c0",
    "add (%rcx),%rax": "480301",
    "sub %rcx,%rax": "4829c8",
    "cmove %rdx,%rax": "480f44c2",
    "cmp %rcx,%rax": "4839c8",
    "jmp *%rax": "ffe0",
    "jmp *T": "ff242500100000",
    "jmp *%fs:T": "64ff242500100000",
    "jmp *T(%rax)": "ffa000100000",
    "jmp *T(,%rdi,8)": "ff24fd00100000",
    "jmp *T(,%rdi,4)": "ff24bd00100000",
    "jmp *T(%rax,%rdi,8)": "ffa4f800100000",
}
LEA, LOAD, ADD, JUMP = "lea T(%rip),%rcx", "movslq (%rcx,%rdi,4),%rax", "add %rcx,%rax", "jmp *%rax"
FIXED = "movslq T(%rip),%rax"


def dispatch(*lines):
    data, instructions = b"", []
    for line in lines:
        encoded = bytes.fromhex(X86_CODE[line])
        instructions.append(Instruction(START + len(data), len(encoded), Kind.PLAIN, None))
        data += encoded
    return X86().dispatch(Code(START, data), instructions)


@pytest.mark.parametrize(
    ("lines", "form", "address"),
    [
        (["jmp *T"], Form.SLOT, 0x1000),
        (["jmp *T(,%rdi,8)"], Form.POINTERS, 0x1000),
        (["mov T(,%rdi,8),%rax", "cmp %rcx,%rax", JUMP], Form.POINTERS, 0x1000),
        ([LEA, LOAD, ADD, JUMP], Form.DISTANCES, START + 7 + 0x1000),
        ([FIXED, LEA, ADD, JUMP], Form.ONE_DISTANCE, START + 14 + 0x1000),
    ],
)
def test_an_x86_dispatch_needs_each_of_its_instructions(lines, form, address):
    assert dispatch(*lines) == Dispatch(form, address)
    for first in range(1, len(lines)):
        assert dispatch(*lines[first:]) is None
    if len(lines) > 2:
        for place in (place for place, line in enumerate(lines[:-1]) if "cmp" not in line):
            for other in (line for line in X86_CODE if line != lines[place]):
                changed = dispatch(*lines[:place], other, *lines[place + 1 :])
                assert changed is None or changed.form is not form, other


@pytest.mark.parametrize(
    "jump", ["jmp *%fs:T", "jmp *T(%rax)", "jmp *T(,%rdi,4)", "jmp *T(%rax,%rdi,8)"]
)
def test_other_x86_jumps_through_memory_have_no_form(jump):
    assert dispatch("mov T(,%rdi,8),%rax", jump) is None


def test_x86_padding_may_hold_the_longest_nop():
    longest = bytes.fromhex("66" * 6 + "2e0f1f840000000000")
    assert X86().is_padding(Code(START, b"\xcc" + longest * 2))
    assert not X86().is_padding(Code(START, b"\xcd" + longest))


@pytest.mark.parametrize("address", [3, START, START + 7])
def test_x86_padding_may_be_jumped_over_to_any_place_up_to_its_end(address):
    for distance in range(-3, 6):
        data = b"\x90\xeb" + struct.pack("b", distance) + b"\x90" * 3
        assert X86().is_padding(Code(address, data)) == (0 <= distance <= 3)


def test_x86_branches_that_count():
    """loopne, loope, loop and jrcxz, on 64 or 32 bits."""
    for prefix, opcode in product((b"", b"\x67"), range(0xDF, 0xE5)):
        code = Code(3, b"\x90" * 5 + prefix + bytes([opcode, 0]))
        branch = Instruction(8, len(prefix) + 2, Kind.CONDITIONAL, None)
        assert X86().is_unsupported(code, branch) == (opcode in range(0xE0, 0xE4))


def test_the_bytes_of_an_instruction():
    assert Code(3, b"abcdefghij").of(Instruction(8, 2, Kind.PLAIN, None)) == b"fg"
