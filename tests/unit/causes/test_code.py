"""What doctor remembers of the code must not change its answers."""

from profaudit.doctor.code import Code
from profref.image.elf import Elf
from support import INPUTS


def test_a_run_is_judged_alike_whatever_was_asked_before():
    elf = Elf(INPUTS / "bolt" / "broken")
    text, code = elf.section(".text"), Code(elf)
    starts = range(text.address, text.end)
    runs = [(start, start + size) for size in reversed(range(30)) for start in starts]
    assert [code.can_run(*run) for run in runs] == [Code(elf).can_run(*run) for run in runs]
