"""Warnings about the binary as a whole. Finding them reads all of its code and debug info."""

from collections.abc import Iterator

from profref.diagnostics import Notice
from profref.image.binary import Image


def binary_warnings(image: Image, *, detailed: bool = True) -> Iterator[Notice]:
    """A summary of each kind of oddity; if `detailed`, after a line for every case."""
    for code, find in (
        ("missing-dwo", _missing_dwo),
        ("duplicate-symbol", _duplicate_starts),
        ("invalid-instruction", _invalid_instructions),
        ("no-function-entry", _functions_without_entry),
    ):
        cases, summary = find(image)
        if detailed:
            yield from (Notice(code, text) for text in cases)
        if cases and summary:
            yield Notice(code, summary)


def _missing_dwo(image: Image) -> tuple[list[str], str | None]:
    """The image itself gives the summary, whether asked or not."""
    return [f"DWO debug information for {name} was not loaded." for name in image.missing_dwo], None


def _duplicate_starts(image: Image) -> tuple[list[str], str]:
    owners: dict[int, str] = {}
    cases, shared = [], set()
    for module in image.debug.modules:
        for subprogram in module.subprograms:
            for start, _ in subprogram.ranges if subprogram.name else ():
                if start in owners:
                    shared.add(start)
                    cases.append(
                        f"Duplicated symbol start address at {start:8x} "
                        f"{owners[start]} and {subprogram.name}"
                    )
                owners.setdefault(start, subprogram.name)
    return cases, f"Found {len(shared)} start addresses with multiple symbols"


def _invalid_instructions(image: Image) -> tuple[list[str], str]:
    ranges = image.code.invalid_ranges()
    cases = [f"Invalid instructions at {first:8x} - {last:8x}" for first, last in ranges]
    return cases, f"Found {len(cases)} invalid instructions"


def _functions_without_entry(image: Image) -> tuple[list[str], str | None]:
    functions = image.functions.all()
    cause = "due to inconsistent name from symbol table and dwarf info."
    cases = [
        f"Failed to determine function entry for {function.name} {cause}"
        for function in functions
        if not any(
            (part := image.functions.range_at(start)) and part.is_entry
            for start, _ in function.ranges
        )
    ]
    if not cases:
        return [], None
    share = f"{len(cases) / len(functions):.2%}({len(cases)}/{len(functions)})"
    return cases, f"{share} of functions failed to determine function entry {cause}"
