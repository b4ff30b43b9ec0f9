"""The graphs of plain functions, on arrays.

Most x86-64 functions are plain: entered only at their start, with direct jumps alone. They are
simple to BOLT, and their blocks follow from their own branches. The rule takes all the others.
"""

from collections.abc import Iterable
from functools import cached_property
from itertools import compress
from operator import attrgetter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from profref.bolt.program import flow
from profref.bolt.program.functions import Function
from profref.fast.array_memo import Array, Numbers
from profref.fast.decoding import ODD, Decoded
from profref.fast.referrers import ScannedProgram
from profref.image.arch import Kind
from profref.image.elf import Machine

Mask = NDArray[np.bool_]


def addresses_of(values: Iterable[int]) -> Array:
    return np.fromiter(values, np.uint64)


class Numbered:
    """Functions, numbered by address."""

    def __init__(self, functions: Iterable[Function]) -> None:
        self.all = sorted(functions, key=attrgetter("address"))
        self.starts = addresses_of(each.address for each in self.all)
        self._sizes = addresses_of(min(each.size, each.reach) for each in self.all)

    def holding(self, addresses: Array) -> Numbers:
        """-1 for an address in none. The rule may still take that for a function's padding."""
        numbers = self.starts.searchsorted(addresses, side="right") - 1
        return np.where(addresses - self.starts[numbers] < self._sizes[numbers], numbers, -1)


class Blocks(NamedTuple):
    """As columns, by address."""

    starts: Array
    lasts: Array
    """The address of each one's last instruction."""
    leads_to_next: Mask
    ends_in_call: Mask


class Plain(NamedTuple):
    functions: set[Function]
    blocks: Blocks
    returns: Array


class Analysis(flow.Analysis):
    def is_simple(self, function: Function) -> bool:
        return function in self.plain.functions or super().is_simple(function)

    def doubt(self, function: Function) -> str | None:
        return None if function in self.plain.functions else super().doubt(function)

    @cached_property
    def plain(self) -> Plain:
        program, nowhere = self.program, addresses_of(())
        is_usual = program.elf.machine is Machine.X86_64 and not (program.is_kernel or program.bat)
        if is_usual and isinstance(program, ScannedProgram) and self.sampled:
            return _Search(self, program).plain()
        return Plain(set(), Blocks(nowhere, nowhere, nowhere > 0, nowhere > 0), nowhere)

    def may_be_plain(self, function: Function) -> bool:
        """By all that is known without decoding it."""
        program = self.program
        is_whole = not (function.parents or function.fragments or function.exception_table)
        return (
            is_whole
            and function in self.sampled
            and 0 < function.size <= function.reach
            and not (function.labels or function in self._pointers)
            and self.is_tried(function)
            and (not program.has_relocations or self.has_sound_padding(function))
        )


class _Search:
    """Decodes the candidates, and the functions that the scan says may refer to their insides."""

    def __init__(self, analysis: Analysis, program: ScannedProgram) -> None:
        self._functions = functions = Numbered(program.functions)
        self._is_plain = np.fromiter(map(analysis.may_be_plain, functions.all), np.bool_)
        users, targets = program.references.all()
        used = functions.holding(targets)
        is_asked = (used >= 0) & (users != used) & self._is_plain[used]
        users, used = users[is_asked], used[is_asked]
        is_odd = np.array([each.size > each.reach for each in functions.all])
        is_decoded = self._is_plain.copy()
        is_decoded[users] = ~is_odd[users]
        self._code = code = Decoded(list(compress(functions.all, is_decoded.tolist())), program)
        self._owners = functions.holding(code.addresses)

        is_odd[self._owners[code.kinds == ODD]] = True
        self._is_plain &= ~is_odd & (np.bincount(self._owners, minlength=len(is_odd)) > 0)
        self._is_plain[used[is_odd[users]]] = False
        self._rule_out_entered(code.used)
        may_be_table = np.isin(code.used, addresses_of(program.relocations.distances))
        self._is_plain[functions.holding(code.users[may_be_table])] = False
        self._inner_targets = self._follow_branches()

    def plain(self) -> Plain:
        kept = self._is_plain[self._owners]
        addresses, kinds = self._code.addresses[kept], self._code.kinds[kept]
        return Plain(
            set(compress(self._functions.all, self._is_plain.tolist())),
            _blocks(addresses, kinds, self._inner_targets[kept], self._owners[kept]),
            addresses[kinds == Kind.RETURN],
        )

    def _rule_out_entered(self, addresses: Array) -> None:
        owners = self._functions.holding(addresses)
        self._is_plain[owners[(owners >= 0) & (addresses != self._functions.starts[owners])]] = (
            False
        )

    def _follow_branches(self) -> Array:
        """Where each jump inside a function goes, and 0 for any other instruction."""
        code, functions = self._code, self._functions
        is_jump = (code.kinds == Kind.JUMP) | (code.kinds == Kind.CONDITIONAL)
        branches = np.flatnonzero(is_jump | (code.kinds == Kind.CALL) & (code.targets > 0))
        targets, owners = code.targets[branches], self._owners[branches]
        reached = functions.holding(targets)
        is_inner = is_jump[branches] & (reached == owners)
        self._rule_out_entered(targets[~is_inner])
        is_to_start = (reached >= 0) & (targets == functions.starts[reached])
        is_sound = np.where(is_inner, np.isin(targets, code.addresses), is_to_start)
        self._is_plain[owners[~is_sound | (targets == 0)]] = False
        inner_targets = np.zeros_like(code.targets)
        inner_targets[branches[is_inner]] = targets[is_inner]
        return inner_targets


def _blocks(addresses: Array, kinds: NDArray[np.uint8], targets: Array, owners: Numbers) -> Blocks:
    """`build_graph`, for the instructions of all plain functions at once."""
    is_first = np.diff(owners, prepend=-1) != 0
    is_jump, is_conditional, stays = kinds == Kind.JUMP, kinds == Kind.CONDITIONAL, targets > 0
    stops = is_jump | (kinds == Kind.RETURN)
    joins = is_jump & stays & np.roll(np.where(stays, is_conditional, is_jump), 1)
    is_start = (
        is_first | np.isin(addresses, targets[stays]) | np.roll(stops | is_conditional, 1) & ~joins
    )
    firsts, lasts = np.flatnonzero(is_start), np.flatnonzero(np.roll(is_start, -1))
    starts = addresses[firsts]
    following = np.roll(starts, -1)
    jumps_on = (targets[lasts] == following) | (firsts < lasts) & (targets[lasts - 1] == following)
    leads_to_next = ~np.roll(is_first[firsts], -1) & (~stops[lasts] | jumps_on)
    ends_in_call = (kinds == Kind.CALL) | (is_jump | is_conditional) & ~stays
    return Blocks(starts, addresses[lasts], leads_to_next, ends_in_call[lasts])
