"""Name code by its symbol, and tell the C and C++ runtime from a user's code."""

import re
from bisect import bisect_right
from functools import cached_property

from profref.image.binary import Image

_RESERVED = re.compile(r"_(?!Z|R[NC])|_ZN?K?(S[tsaiod]|9__gnu_cxx|10__cxxabiv1)|_Z(n[wa]|d[la])")
"""The names that the languages keep for their implementation."""
_START_UP = {"_start", "_init", "_fini", "__do_global_dtors_aux", "_dl_relocate_static_pie"}
"""The linker puts these beside the user's code."""
_NEAR = 12


class SymbolNames:
    def __init__(self, image: Image) -> None:
        self._image = image

    @cached_property
    def _symbols(self) -> list[tuple[int, int, str]]:
        return sorted(
            ((s.address, s.size, s.name) for s in self._image.symbols.functions),
            key=lambda each: each[0],
        )

    @cached_property
    def _places(self) -> dict[str, int]:
        return {name: index for index, (_, _, name) in enumerate(self._symbols)}

    def at(self, address: int) -> str:
        index = bisect_right(self._symbols, address, key=lambda each: each[0])
        start, size, name = self._symbols[index - 1] if index else (0, 0, "")
        return name if address < start + size else "(no symbol)"

    def is_runtime(self, name: str) -> bool:
        """By its name; or, as a library is linked in one piece, by the names on both sides."""
        index = self._places.get(name)
        if index is None:
            return False
        sides = self._symbols[max(index - _NEAR, 0) : index], self._symbols[index : index + _NEAR]
        return _is_reserved(name) or all(
            any(_is_reserved(other) for _, _, other in side) for side in sides
        )


def _is_reserved(name: str) -> bool:
    return bool(_RESERVED.match(name)) and name not in _START_UP
