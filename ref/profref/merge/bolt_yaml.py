"""The merge of BOLT's YAML profiles."""

from collections.abc import Iterable
from dataclasses import replace

from profref.merge.parts import Agreement, Merged, Mixture, Part, add, add_branches
from profref.model.bolt_yaml import YamlBlock, YamlFunction, YamlProfile


def merge_yaml(parts: Iterable[Part[YamlProfile]]) -> Merged[YamlProfile]:
    """Counts name blocks and callees by number, so the parts must number the same code alike."""
    agreement = Agreement()
    header: YamlProfile | None = None
    functions: dict[str, YamlFunction] = {}
    for part in parts:
        profile = part.profile
        if not profile.functions or not _is_of_one_kind(part, agreement):
            continue
        header = replace(header, events=header.events | profile.events) if header else profile
        for function in profile.functions:
            if _is_same_code(function, part.name, agreement):
                so_far = functions.get(function.name) or replace(function, executed=0, blocks={})
                functions[function.name] = _add_function(so_far, function, part.weight)
    merged = replace(header or YamlProfile(), functions=tuple(functions.values()))
    return Merged(merged, agreement.conflicts)


def _is_of_one_kind(part: Part[YamlProfile], agreement: Agreement) -> bool:
    profile = part.profile
    return (
        agreement.holds(Mixture.BASIC, part.name, profile.basic)
        and agreement.holds(Mixture.BLOCK_ORDER, part.name, profile.depth_first)
        and agreement.holds(Mixture.HASH_FUNCTION, part.name, profile.hash_function)
    )


def _is_same_code(function: YamlFunction, part: str, agreement: Agreement) -> bool:
    name = function.name
    return (
        agreement.holds(Mixture.SHAPE, part, (function.hash, function.block_count), name)
        and agreement.holds(Mixture.NUMBERING, part, function.fid, name)
        and agreement.holds(Mixture.NUMBERING, part, name, at=function.fid)
        and all(
            agreement.holds(Mixture.SHAPE, part, (b.hash, b.instructions), name, at=number)
            for number, b in function.blocks.items()
        )
    )


def _add_function(so_far: YamlFunction, function: YamlFunction, weight: int) -> YamlFunction:
    blocks = dict(so_far.blocks)
    for number, block in function.blocks.items():
        earlier = blocks.get(number) or YamlBlock(block.instructions, block.hash)
        blocks[number] = _add_block(earlier, block, weight)
    return replace(so_far, executed=add(so_far.executed, function.executed, weight), blocks=blocks)


def _add_block(so_far: YamlBlock, block: YamlBlock, weight: int) -> YamlBlock:
    successors, calls = dict(so_far.successors), dict(so_far.calls)
    add_branches(successors, block.successors, weight)
    add_branches(calls, block.calls, weight)
    return replace(
        so_far,
        entered=add(so_far.entered, block.entered, weight),
        events=add(so_far.events, block.events, weight),
        successors=successors,
        calls=calls,
    )
