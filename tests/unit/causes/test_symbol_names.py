"""What `doctor` says of code that it cannot name."""

from profaudit.doctor.names import SymbolNames
from profref.diagnostics import Diagnostics
from profref.image.binary import Image
from support import INPUTS


def test_code_after_a_function_does_not_take_its_name():
    image = Image(INPUTS / "causes/bare-unit", Diagnostics())
    last = max(image.symbols.functions, key=lambda symbol: symbol.address)
    names = SymbolNames(image)
    assert names.at(last.address + last.size - 1) == last.name
    assert names.at(last.address + last.size) == "(no symbol)"
