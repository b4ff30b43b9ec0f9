"""The functions of a unit, and the calls inlined into each."""

from bisect import bisect_left, bisect_right, insort
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from profref.image.dwarf import constants as dw
from profref.image.dwarf.ranges import Range
from profref.image.dwarf.unit import Declaration, Entry, Unit, number
from profref.model.profile import Frame, Location

_new = tuple.__new__  # Twice as fast as calling a named tuple's class.


@dataclass(slots=True)
class Scope:
    """A function, or one inlined copy of it."""

    name: str
    """Empty if it, or a caller, has none: the stack then ends before that frame."""
    first_line: int
    callers: tuple[Frame, ...]
    _stacks: dict[tuple[int, int], tuple[Frame, ...]] = field(default_factory=dict)

    def frames(self, line: int, discriminator: int) -> tuple[Frame, ...]:
        """The inline stack of a place in this scope. Line offsets wrap at 16 bits."""
        stack = self._stacks.get((line, discriminator))
        if stack is None:
            location = _new(Location, ((line - self.first_line) & 0xFFFF, discriminator))
            stack = (
                (*self.callers, _new(Frame, (self.name, location))) if self.name else self.callers
            )
            self._stacks[line, discriminator] = stack
        return stack


class Pieces:
    """Code cut into pieces of one scope each.

    Where functions share addresses, a cut that an earlier one made stays, with the scope after it.
    """

    def __init__(self, functions: Iterable["Subprogram"]) -> None:
        self._starts: list[int] = []
        self._pieces: dict[int, tuple[int, Scope]] = {}
        for function in functions:
            unit = function.unit
            with unit.sections.reading("info", unit.offset + function.position):
                for scope, ranges in function.scopes():
                    for start, end in ranges:
                        if start < end:
                            self._add(start, end, scope)

    def at(self, address: int) -> Scope | None:
        """The innermost scope that holds `address`."""
        start = self._start_of(address)
        return None if start is None else self._pieces[start][1]

    def runs(self, ascending: Sequence[int]) -> Iterator[tuple[Scope | None, slice]]:
        """`at` each address, for a slice of them at a time."""
        done = 0
        while done < len(ascending):
            address = ascending[done]
            end, scope = address + 1, None
            if (start := self._start_of(address)) is not None:
                end, scope = self._pieces[start]
                following = bisect_right(self._starts, address)
                end = min([end, *self._starts[following : following + 1]])
            yield scope, slice(done, done := bisect_left(ascending, end))

    def _add(self, start: int, end: int, scope: Scope) -> None:
        """A callee comes after its caller, and is cut out of the piece in which it starts."""
        outer_start = self._start_of(start)
        if outer_start is not None:
            outer_end, outer = self._pieces[outer_start]
            self._put(outer_start, start, outer)
            if end < outer_end:
                self._put(end, outer_end, outer)
        self._put(start, end, scope)

    def _start_of(self, address: int) -> int | None:
        index = bisect_right(self._starts, address)
        if index and address < self._pieces[self._starts[index - 1]][0]:
            return self._starts[index - 1]
        return None

    def _put(self, start: int, end: int, scope: Scope) -> None:
        if start not in self._pieces:
            insort(self._starts, start)
        self._pieces[start] = end, scope


class Subprogram:
    """A function with code of its own. Its inlined calls are read only when asked for."""

    def __init__(
        self,
        unit: Unit,
        position: int,
        declaration: Declaration,
        ranges: list[Range],
        rename: Callable[[str], str],
    ) -> None:
        self.unit = unit
        self.position = position
        self.ranges = ranges
        self._rename = rename
        self.name = rename(declaration.name)
        self._scope = Scope(self.name, declaration.line or 0, ())

    def scopes(self) -> Iterator[tuple[Scope, list[Range]]]:
        yield self._scope, self.ranges
        # None stands for a function nested in this one, which is a subprogram of its own.
        open_scopes: list[Scope | None] = [self._scope]
        for position, depth, tag in self.unit.code_entries(self.position):
            if depth == 0:
                continue
            del open_scopes[depth:]
            caller, scope = open_scopes[-1], None
            if caller and tag == dw.TAG_INLINED_SUBROUTINE:
                entry = self.unit.entry(position)
                scope = self._inlined(entry, caller)
                yield scope, self.unit.ranges(entry)
            open_scopes.append(scope)

    def _inlined(self, call: Entry, caller: Scope) -> Scope:
        callee = self.unit.declaration(call)
        callers = caller.frames(
            number(call, dw.AT_CALL_LINE), number(call, dw.AT_GNU_DISCRIMINATOR)
        )
        return Scope(self._rename(callee.name) if caller.name else "", callee.line or 0, callers)


def read_subprograms(
    unit: Unit, is_code: Callable[[int], bool], rename: Callable[[str], str]
) -> list[Subprogram]:
    """In the unit's order, without those whose code the linker discarded."""
    subprograms = []
    with unit.sections.reading("info", unit.offset):
        for position, _, tag in unit.code_entries():
            if tag == dw.TAG_SUBPROGRAM:
                ranges = unit.ranges(entry := unit.entry(position))
                if live := [
                    (start, end) for start, end in ranges if start < end and is_code(start)
                ]:
                    declaration = unit.declaration(entry)
                    subprograms.append(Subprogram(unit, position, declaration, live, rename))
    return subprograms
