"""The text that `perf script` prints, with any of its usual sets of fields."""

from profref.formats.perfscript.reader import read_perfscript
from profref.formats.perfscript.syntax import PRINT_REMEDY
from profref.formats.perfscript.writer import write_perfscript

__all__ = ["PRINT_REMEDY", "read_perfscript", "write_perfscript"]
