"""What `doctor` says of code that it cannot name."""

from profaudit.doctor.symbols import _fact, _SymbolNames
from profref.diagnostics import Diagnostics
from profref.image.binary import Image
from support import INPUTS


def test_code_after_a_function_does_not_take_its_name():
    image = Image(INPUTS / "causes/bare-unit", Diagnostics())
    last = max(image.symbols.functions, key=lambda symbol: symbol.address)
    names = _SymbolNames(image)
    assert names.at(last.address + last.size - 1) == last.name
    assert names.at(last.address + last.size) == "(no symbol)"


def test_only_the_remedy_is_taken_off_a_warning():
    assert _fact("no DWARF; a.debug was not found; use it") == "no DWARF; a.debug was not found"
