"""A sample in the binary's own terms: ELF addresses, and call sites for return addresses."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from profref.image.arch import Kind
from profref.image.binary import Image
from profref.model.counters import EXTERNAL, Branch, CallSites
from profref.model.trace import BranchRecord

_ADDRESS_SPACE = 2**64


def elf_address(address: int, bias: int, image: Image) -> int:
    """Whatever does not start one of the binary's instructions is external, the PLT included."""
    instruction = image.code.at((address - bias) % _ADDRESS_SPACE)
    return instruction.address if instruction else EXTERNAL


def elf_branch(record: BranchRecord, bias: int, image: Image) -> Branch | None:
    """None if both ends are outside the binary."""
    source = elf_address(record.source, bias, image)
    target = elf_address(record.target, bias, image)
    return None if source == target == EXTERNAL else (source, target)


def call_before(return_address: int, image: Image) -> int | None:
    """The call that returns to `return_address`. A context names calls, because the
    instruction after one can belong to another line or another inlined function."""
    if return_address == EXTERNAL:
        return EXTERNAL
    previous = image.code.before(return_address)
    return previous.address if previous and previous.kind is Kind.CALL else None


class Callers(NamedTuple):
    sites: CallSites
    invalid_return_address: int | None = None


def walk_stack(
    external_leaf: bool, return_addresses: Iterable[int], call_before: Callable[[int], int | None]
) -> Callers:
    """The calls that led to a sample, given its return addresses, innermost first.

    A run of external frames is one frame. An address that follows no call is not a return
    address: the frame pointer chain is broken there, and nothing above it is believed.
    """
    sites: list[int] = []
    invalid = None
    was_external = external_leaf
    for address in return_addresses:
        site = call_before(address)
        if site is None:
            invalid = address
            break
        if not (site == EXTERNAL and was_external):
            sites.append(site)
        was_external = site == EXTERNAL
    if sites[-1:] == [EXTERNAL]:
        sites.pop()
    return Callers(tuple(reversed(sites)), invalid)


def in_prologue_or_epilogue(address: int, image: Image) -> bool:
    """Where the frame pointer may be the caller's, so that the stack lacks a frame: the first
    two instructions of each part of a function, a return, and the instruction before one."""
    if address == EXTERNAL:
        return False
    code = image.code
    here, previous, following = code.at(address), code.before(address), code.after(address)
    if any(instruction and instruction.kind is Kind.RETURN for instruction in (here, following)):
        return True
    for instruction in filter(None, (here, previous)):
        part = image.functions.range_at(instruction.address)
        if part and part.start == instruction.address:
            return True
    return False
