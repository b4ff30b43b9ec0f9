"""The line that says how many functions have a profile."""

import re
import struct
from collections.abc import Collection

from profref.bolt.program.flow import Analysis
from profref.bolt.program.functions import Function
from profref.model.fdata import Statistics

_LINE = re.compile(r"(\d+) out of (\d+) functions in the binary \(\S+%\) have non-empty execution")
_UNOPTIMIZABLE = re.compile(r"(\d+) functions? with profile could not be optimized")


def count_functions(
    with_samples: Collection[Function], analysis: Analysis, *, writes_yaml: bool = False
) -> Statistics:
    """PLT entries are not counted at all. Each fragment counts in the total."""
    regular = [function for function in analysis.program.functions if not function.is_plt_entry]
    sampled = [function for function in regular if function in with_samples]
    decodes = writes_yaml or analysis.dialect.statistics_decode_bolted_code
    profiled = sum(counts_as_profiled(function, analysis, decodes) for function in sampled)
    return Statistics(profiled, len(regular), len(sampled) - profiled)


def counts_as_profiled(function: Function, analysis: Analysis, decodes: bool) -> bool:
    """Only a simple function does. One that BOLT split is no longer simple, but it was, and the
    profile is for the original; so it counts, once, by its hot fragment."""
    bat = analysis.program.bat
    if not bat:
        return analysis.is_simple(function)
    if (
        function.fragments
        and function.address in bat.tables
        and function.address not in bat.parents
    ):
        return True
    if decodes:
        return analysis.is_simple(function)
    return function.well_formed and not function.parents and not function.fragments


def statistics_line(statistics: Statistics) -> str:
    profiled, functions, _ = statistics
    share = _single(_single(profiled / functions) * 100) if functions else 0.0
    return (
        f"BOLT-INFO: {profiled} out of {functions} functions in the binary ({share:.1f}%) "
        "have non-empty execution profile"
    )


def unoptimizable_line(statistics: Statistics) -> str:
    count = statistics.unoptimizable
    return f"BOLT-INFO: {count} function{'s' * (count != 1)} with profile could not be optimized"


def parse_statistics(output: str) -> Statistics | None:
    """The numbers in what perf2bolt printed, if it printed the line."""
    line, unoptimizable = _LINE.search(output), _UNOPTIMIZABLE.search(output)
    if not line:
        return None
    return Statistics(int(line[1]), int(line[2]), int(unoptimizable[1]) if unoptimizable else 0)


def _single(value: float) -> float:
    """LLVM computes the share in single precision, which decides the last digit of a tie."""
    return float(struct.unpack("f", struct.pack("f", value))[0])
