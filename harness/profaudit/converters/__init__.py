"""One module for each kind of converter, behind one interface: `reference.Reference`.

The layers above ask that object what they need to know. None asks which kind it has.
"""

from importlib import import_module

from profaudit.converters.case import Case
from profaudit.converters.reference import Reference
from profaudit.tools import ToolKind
from profref.dialect import for_llvm
from profref.versions import DEFAULT, NEWEST


def converter(kind: ToolKind) -> type[Reference]:
    """A check imports only the converter that it needs."""
    found: type[Reference] = import_module(f"{__name__}.{kind}").CONVERTER
    return found


def reference_for(case: Case, kind: ToolKind, llvm_version: int | None = None) -> Reference:
    """Nothing is read until a stage is asked for, but the flags are checked at once."""
    version = min(llvm_version or DEFAULT, NEWEST)
    return converter(kind)(case, version, for_llvm(version))
