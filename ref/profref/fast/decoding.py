"""The instructions of many x86-64 functions, as columns."""

from array import array
from collections.abc import Sequence
from operator import attrgetter

import numpy as np
from iced_x86 import Decoder, Instruction
from numpy.typing import NDArray

from profref.bolt.program.binary import Program
from profref.bolt.program.functions import Function
from profref.bolt.program.machine import Code
from profref.fast.array_memo import Array
from profref.image.arch import Kind

_FIELDS = tuple(map(attrgetter, ("ip", "code", "near_branch_target")))
_USES_ADDRESS = attrgetter("is_ip_rel_memory_operand")
_USE_FIELDS = attrgetter("ip"), attrgetter("ip_rel_memory_address")
_FIRST_ESCAPE = 0xF0
"""From this byte on, the next one also decides how an instruction is cut."""
ODD = Kind.INVALID


class Decoded:
    """The functions must not overlap. An instruction is `ODD` if it does not decode, or needs more
    than its kind and its target to be understood."""

    def __init__(self, functions: Sequence[Function], program: Program) -> None:
        self._program = program
        codes = [program.code(function.address, function.size) for function in functions]
        columns = [array("Q") for _ in _FIELDS]
        users: list[Instruction] = []
        for code in codes:
            instructions = list(Decoder(64, code.data, ip=code.address))
            for column, field in zip(columns, _FIELDS, strict=True):
                column.extend(map(field, instructions))
            users += filter(_USES_ADDRESS, instructions)
        self.addresses, opcodes, self.targets = (np.frombuffer(c, np.uint64) for c in columns)
        self.users, self.used = (np.fromiter(map(f, users), np.uint64) for f in _USE_FIELDS)
        """The instructions that compute an address, and that address."""
        self.kinds = self._kinds(codes, opcodes)

    def _kinds(self, codes: list[Code], opcodes: Array) -> NDArray[np.uint8]:
        """The rules are asked about one instruction of each form."""
        starts = np.array([code.address for code in codes], np.uint64)
        lengths = np.array([len(code.data) for code in codes], np.uint64)
        owners = starts.searchsorted(self.addresses, side="right") - 1
        offsets = self.addresses - starts[owners] + (lengths.cumsum() - lengths)[owners]
        sizes = np.diff(offsets, append=lengths.sum())
        data = np.frombuffer(b"".join(code.data for code in codes) + b"\0", np.uint8)
        first, second = data[offsets], data[1:][offsets]
        forms = ((opcodes * 16 + sizes) * 256 + first) * 256 + second * (first >= _FIRST_ESCAPE)
        _, examples, numbers = np.unique(forms, return_index=True, return_inverse=True)
        kinds = map(self._kind_at, self.addresses[examples].tolist(), sizes[examples].tolist())
        return np.where(opcodes, np.fromiter(kinds, np.uint8)[numbers], np.uint8(ODD))

    def _kind_at(self, address: int, size: int) -> Kind:
        machine, code = self._program.machine, self._program.code(address, size)
        found = self._program.instruction_at(address)
        if not found or found.size != size or found.kind is Kind.INDIRECT_JUMP:
            return ODD
        is_odd = address in machine.traps(code) or (
            found.kind and machine.is_unsupported(code, found)
        )
        return ODD if is_odd else found.kind
