"""A function, and the lookup of one by address."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from profref.image.elf import Section


@dataclass(eq=False, slots=True)
class Function:
    """A function or a fragment of one. `discovery` fills it in; nothing changes it afterwards."""

    address: int
    size: int
    section: Section
    names: list[str]
    """A local name is `name/N`, followed by `name/FILE/N`. N counts equal names by address."""
    reach: int = 0
    """The distance to whatever comes next. The padding belongs to the function."""
    labels: list[int] = field(default_factory=list)
    """The addresses of symbols inside it."""
    well_formed: bool = True
    """Its symbol agrees with its neighbours and with the unwind tables."""
    has_symbol: bool = True
    """Otherwise it is known from the unwind tables."""
    is_stub: bool = False
    """Made by the linker in a PLT section. BOLT does not look inside."""
    is_plt_entry: bool = False
    exception_table: int = 0
    parents: list["Function"] = field(default_factory=list, repr=False)
    """What a fragment, such as `f.cold`, was split from."""
    chosen_parents: list["Function"] = field(default_factory=list, repr=False)
    """Those of them that had to be told from a namesake."""
    fragments: list["Function"] = field(default_factory=list, repr=False)

    @property
    def name(self) -> str:
        return self.names[0]

    @property
    def end(self) -> int:
        return self.address + self.size

    def __contains__(self, address: int) -> bool:
        return self.address <= address < self.end

    def family(self) -> list["Function"]:
        """Itself, and every other fragment of the same source function."""
        members = [self]
        for member in members:
            members += [f for f in (*member.parents, *member.fragments) if f not in members]
        return members


class Functions:
    """Functions in the order of their addresses."""

    def __init__(self, functions: Iterable[Function]) -> None:
        self._functions = sorted(functions, key=lambda function: function.address)
        self._starts = [function.address for function in self._functions]

    def __iter__(self) -> Iterator[Function]:
        return iter(self._functions)

    def before(self, address: int) -> Function | None:
        """The last function that starts at or before `address`."""
        index = bisect_right(self._starts, address)
        return self._functions[index - 1] if index else None

    def containing(self, address: int) -> Function | None:
        function = self.before(address)
        return function if function and address in function else None

    def reaching(self, address: int) -> Function | None:
        """The function that has `address` in its body or in its padding."""
        function = self.before(address)
        return function if function and address < function.address + function.reach else None

    def reaching_any(self, addresses: Iterable[int]) -> set[Function]:
        ordered, found, place = sorted(addresses), set(), 0
        while place < len(ordered):
            found.add(self.reaching(ordered[place]))
            following = bisect_right(self._starts, ordered[place])
            if following == len(self._starts):
                break
            place = bisect_left(ordered, self._starts[following], place)
        return set(filter(None, found))
