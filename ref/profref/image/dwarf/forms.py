"""How attributes are stored: forms, and the abbreviations that list an entry's forms."""

from functools import cache
from typing import NamedTuple

from profref.image.dwarf import constants as dw
from profref.image.leb128 import fixed, sleb, uleb

ADDRESS_SIZE = 8

Value = tuple[int, int]
"""An attribute's form and number. For a string or block stored in place, that is its position."""

_SIZES = {
    0: (dw.FORM_FLAG_PRESENT, dw.FORM_IMPLICIT_CONST),
    1: (dw.FORM_DATA1, dw.FORM_FLAG, dw.FORM_REF1, dw.FORM_STRX1, dw.FORM_ADDRX1),
    2: (dw.FORM_DATA2, dw.FORM_REF2, dw.FORM_STRX2, dw.FORM_ADDRX2),
    3: (dw.FORM_STRX3, dw.FORM_ADDRX3),
    4: (dw.FORM_DATA4, dw.FORM_REF4, dw.FORM_REF_SUP4, dw.FORM_STRX4, dw.FORM_ADDRX4),
    8: (dw.FORM_ADDR, dw.FORM_DATA8, dw.FORM_REF8, dw.FORM_REF_SIG8, dw.FORM_REF_SUP8),
    16: (dw.FORM_DATA16,),
}
_OFFSETS = (
    *(dw.FORM_STRP, dw.FORM_LINE_STRP, dw.FORM_SEC_OFFSET, dw.FORM_REF_ADDR),
    *(dw.FORM_STRP_SUP, dw.FORM_GNU_REF_ALT, dw.FORM_GNU_STRP_ALT),
)
UNSIGNED_FORMS = {
    *(dw.FORM_UDATA, dw.FORM_REF_UDATA, dw.FORM_STRX, dw.FORM_ADDRX, dw.FORM_LOCLISTX),
    *(dw.FORM_RNGLISTX, dw.FORM_GNU_ADDR_INDEX, dw.FORM_GNU_STR_INDEX),
}
_BLOCK_LENGTHS = {dw.FORM_BLOCK1: 1, dw.FORM_BLOCK2: 2, dw.FORM_BLOCK4: 4}


@cache
def form_sizes(version: int, offset_size: int) -> dict[int, int]:
    """The size of each form that has a fixed one."""
    sizes = {form: size for size, forms in _SIZES.items() for form in forms}
    sizes |= dict.fromkeys(_OFFSETS, offset_size)
    if version == 2:
        sizes[dw.FORM_REF_ADDR] = ADDRESS_SIZE
    return sizes


def initial_length(data: memoryview, position: int) -> tuple[int, int, int]:
    """Of the unit or table at `position`: its contents' start and end, and its offset size."""
    length, start, offset_size = fixed(data, position, 4), position + 4, 4
    if length == 0xFFFFFFFF:
        length, start, offset_size = fixed(data, start, 8), start + 8, 8
    if start + length > len(data):
        raise ValueError("a unit runs past the end of its section")
    return start, start + length, offset_size


def read_value(
    data: memoryview, position: int, form: int, sizes: dict[int, int]
) -> tuple[Value, int]:
    """The value at `position`, and the position after it."""
    if form == dw.FORM_INDIRECT:
        form, position = uleb(data, position)
    if form in sizes:
        return (form, fixed(data, position, sizes[form])), position + sizes[form]
    if form in UNSIGNED_FORMS:
        number, end = uleb(data, position)
    elif form in (dw.FORM_EXPRLOC, dw.FORM_BLOCK):
        length, number = uleb(data, position)
        end = number + length
    elif form == dw.FORM_STRING:
        number = end = position
        while data[end]:
            end += 1
        end += 1
    elif form == dw.FORM_SDATA:
        number, end = sleb(data, position)
    elif form in _BLOCK_LENGTHS:
        number = position + _BLOCK_LENGTHS[form]
        end = number + fixed(data, position, _BLOCK_LENGTHS[form])
    elif form == dw.FORM_LLVM_ADDRX_OFFSET:
        index, end = uleb(data, position)
        number, end = index << 32 | fixed(data, end, 4), end + 4
    else:
        raise ValueError(f"unknown attribute form {form:#x}")
    return (form, number), end


class Abbreviation(NamedTuple):
    tag: int
    has_children: bool
    has_code: bool
    """Its entries have addresses."""
    attributes: tuple[tuple[int, int, int], ...]
    """Name, form, and the value of an implicit constant."""
    variable: tuple[tuple[int, int], ...]
    """For skipping an entry: each form of no fixed size, after how many bytes of fixed ones."""
    tail: int
    """The bytes after the last of those."""


class Abbreviations(dict[int, Abbreviation]):
    """One table, by code. It is read only as far as the codes asked for."""

    def __init__(self, data: memoryview, position: int, sizes: dict[int, int]) -> None:
        self._data = data
        self._position = position
        self._sizes = sizes

    def __missing__(self, wanted: int) -> Abbreviation:
        while wanted not in self:
            code, position = uleb(self._data, self._position)
            if code == 0:
                raise ValueError(f"unknown abbreviation {wanted}")
            self[code], self._position = self._read(position)
        return self[wanted]

    def _read(self, position: int) -> tuple[Abbreviation, int]:
        data = self._data
        tag, position = uleb(data, position)
        has_children = bool(data[position])
        position += 1
        attributes, variable, run = [], [], 0
        while True:
            name, position = uleb(data, position)
            form, position = uleb(data, position)
            if name == form == 0:
                break
            constant = 0
            if form == dw.FORM_IMPLICIT_CONST:
                constant, position = sleb(data, position)
            attributes.append((name, form, constant))
            if form in self._sizes:
                run += self._sizes[form]
            else:
                variable.append((run, form))
                run = 0
        has_code = any(name in (dw.AT_LOW_PC, dw.AT_RANGES) for name, _, _ in attributes)
        entry = Abbreviation(tag, has_children, has_code, tuple(attributes), tuple(variable), run)
        return entry, position
