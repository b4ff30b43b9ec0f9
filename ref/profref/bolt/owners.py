"""Which file a pre-aggregated address is in. Its build id tells; one with none is the program's."""

from profref.bolt.options import Options
from profref.image.elf import Elf


def is_ours(build_id: str, elf: Elf, options: Options) -> bool:
    if not build_id:
        return not (options.dialect.heeds_build_ids and library_id(elf))
    return not (options.dialect.heeds_build_ids or options.exact) or is_own_id(build_id, elf)


def is_own_id(build_id: str, elf: Elf) -> bool:
    """perf pads a short id with zeros."""
    own = (elf.layout.build_id or b"").hex()
    return bool(own) and build_id.lower().removeprefix("0x").ljust(40, "0") == own.ljust(40, "0")


def library_id(elf: Elf) -> str:
    """The build id of a shared library. Empty for a program, and where there is none."""
    is_library = elf.layout.relocatable and not elf.section(".interp")
    return (elf.layout.build_id or b"").hex() if is_library else ""
