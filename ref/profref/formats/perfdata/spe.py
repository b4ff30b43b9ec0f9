"""Branches from Arm's Statistical Profiling Extension.

The CPU writes one record for each operation it samples: a run of packets that ends in a timestamp
or an end packet. A packet is a header, then a payload whose size the header gives.
"""

from collections.abc import Iterator
from typing import NamedTuple

from profref.formats.cursor import Cursor
from profref.model.trace import BRANCH_TYPES, BranchRecord

_PADDING, _END, _TIMESTAMP = 0x00, 0x01, 0x71
# A packet's kind is in the header bits of the mask. The other bits are its size or an index.
_EXTENDED = 0xFC, 0x20
_ADDRESS = 0xF8, 0xB0
_COUNTER = 0xF8, 0x98
_CONTEXT = 0xFC, 0x64
_OPERATION = 0xFC, 0x48
_EVENTS = 0xCF, 0x42
_DATA_SOURCE = 0xCF, 0x43
_KINDS = {
    header: kind
    for kind in (_EXTENDED, _ADDRESS, _COUNTER, _CONTEXT, _OPERATION, _EVENTS, _DATA_SOURCE)
    for header in range(256)
    if header & kind[0] == kind[1]
}
_INSTRUCTION, _TARGET, _PREVIOUS_TARGET = 0, 1, 4
_BRANCH_CLASS = 2
_CALL, _RETURN = 1, 2
_MISPREDICTED = 1 << 7


class SpeBranch(NamedTuple):
    branches: tuple[BranchRecord, ...]
    """The sampled branch, taken or not. Then, if the CPU says, 0 -> the last taken one's target."""
    thread: int | None
    ticks: int | None


def spe_branches(data: Cursor) -> Iterator[SpeBranch]:
    addresses: dict[int, int] = {}
    thread, operation, events = None, None, 0
    while not data.at_end:
        header, index = data.u8(), 0
        if header == _PADDING:
            continue
        if header in (_END, _TIMESTAMP):
            ticks = data.u64() if header == _TIMESTAMP else None
            if operation is not None and _INSTRUCTION in addresses:
                yield SpeBranch(_branches(addresses, operation, events), thread, ticks)
            addresses = {}
            thread, operation, events = None, None, 0
            continue
        if _KINDS.get(header) is _EXTENDED:
            index, header = (header & 3) << 3, data.u8()
            if header == _PADDING:
                continue  # An alignment packet. Its filling is padding too.
        kind = _KINDS.get(header)
        if kind is None:
            raise data.error(f"{header:#04x} starts no packet")
        payload = int.from_bytes(data.take(1 << (header >> 4 & 3)), "little")
        if kind is _ADDRESS:
            addresses[index | header & 7] = _code_address(payload)
        elif kind is _CONTEXT:
            thread = payload
        elif kind is _OPERATION:
            operation = payload if header & 3 == _BRANCH_CLASS else None
        elif kind is _EVENTS:
            events = payload


def _branches(addresses: dict[int, int], operation: int, events: int) -> tuple[BranchRecord, ...]:
    mispredicted = bool(events & _MISPREDICTED)
    sampled = BranchRecord(
        addresses[_INSTRUCTION], addresses.get(_TARGET, 0), mispredicted, _type(operation)
    )
    previous = addresses.get(_PREVIOUS_TARGET)
    return (sampled, BranchRecord(0, previous)) if previous else (sampled,)


def _type(operation: int) -> int:
    """As perf names it. It takes any indirect branch for a return, unless it is a call."""
    is_conditional, is_indirect, linkage = operation & 1, operation & 2, operation >> 3 & 3
    if linkage == _CALL:
        name = "COND_CALL" if is_conditional else "CALL"
    elif linkage == _RETURN or is_indirect:
        name = "COND_RET" if is_conditional else "RET"
    else:
        name = "COND" if is_conditional else "UNCOND" if linkage else ""
    return BRANCH_TYPES.index(name)


def _code_address(payload: int) -> int:
    """The top byte gives way to the exception level. At the kernel's levels it is all ones."""
    address = payload % 2**56
    non_secure, level = payload >> 63, payload >> 61 & 3
    return address | 0xFF << 56 if non_secure and level in (1, 2) else address
