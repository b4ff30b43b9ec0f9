"""Spell an x86 instruction for the listing: iced's text, with LLVM's commonest habits."""

from functools import cache

from iced_x86 import (
    Formatter,
    FormatterSyntax,
    Instruction,
    MemorySizeOptions,
    OpKind,
    Register,
)

_SIGNED = {
    *(OpKind.IMMEDIATE8TO16, OpKind.IMMEDIATE8TO32, OpKind.IMMEDIATE8TO64),
    *(OpKind.IMMEDIATE32TO64, OpKind.IMMEDIATE64),
}
_BRANCHES = {OpKind.NEAR_BRANCH16, OpKind.NEAR_BRANCH32, OpKind.NEAR_BRANCH64}


def spell(instruction: Instruction, *, intel_syntax: bool) -> str:
    kinds = {instruction.op_kind(number) for number in range(instruction.op_count)}
    form = instruction.op_code().instruction_string.lower()
    if form in ("nop", "leave", "int3"):
        return form

    formatter = _formatter(intel_syntax)
    formatter.signed_immediate_operands = bool(kinds & _SIGNED) or form.endswith(
        ("r/m8, imm8", "al, imm8", "r8, imm8")
    )
    formatter.always_show_segment_register = instruction.segment_prefix != Register.NONE
    formatter.gas_show_mnemonic_size_suffix = not form.startswith("set")
    mnemonic = formatter.format_mnemonic(instruction).removeprefix("notrack ")
    operands = formatter.format_all_operands(instruction)
    if kinds & _BRANCHES:
        operands = f"{instruction.near_branch_target:#x}"
    elif form.endswith(", 1"):  # A shift by one.
        operands = operands.removeprefix("$1, ").removesuffix(", 1")
    elif form.startswith("imul") and operands.count(",") == 1 and "imm" in form:
        # The register is both the source and the destination, and iced names it once.
        left, right = operands.split(", ")
        operands = f"{left}, {left if intel_syntax else right}, {right}"
    elif OpKind.IMMEDIATE64 in kinds and intel_syntax:
        mnemonic = "movabs"
    return f"{mnemonic}\t{operands.replace('{', ' {')}".rstrip()


@cache
def _formatter(intel_syntax: bool) -> Formatter:
    formatter = Formatter(FormatterSyntax.MASM if intel_syntax else FormatterSyntax.GAS)
    formatter.number_base = 10
    formatter.space_after_operand_separator = True
    formatter.rip_relative_addresses = True
    formatter.space_between_memory_add_operators = intel_syntax
    formatter.scale_before_index = True
    formatter.memory_size_options = MemorySizeOptions.ALWAYS
    formatter.show_branch_size = False
    return formatter
