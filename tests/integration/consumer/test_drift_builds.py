"""One workload, recorded before and after clang or llvm-bolt has used its profile."""

import pytest

from profaudit import api
from support import require
from support.fitting import (
    LINE,
    SOURCE,
    bolt_profile,
    compiled,
    edited,
    recorded,
    sample_profile,
    succeed,
)

OTHER_WORK = edited("sink = fill(round + 30);", "for (unsigned i = 0; i < 50; i++) note(i);")


@pytest.mark.parametrize("form", ["fdata", "yaml"])
def test_a_recording_of_the_bolted_binary_is_of_the_same_functions(tmp_path, form):
    def profile(binary):
        name, flag = f"{binary.name}.{form}", f"--profile-format={form}"
        return bolt_profile(binary, recorded(binary), flag, name=name)

    binary, bolted = compiled(tmp_path, SOURCE), tmp_path / "bolted"
    first = profile(binary)
    flags = "--enable-bat", "--reorder-blocks=ext-tsp", "--split-functions", "--split-all-cold"
    succeed(require("llvm-bolt-22"), binary, "-o", bolted, f"--data={first}", *flags)
    second = profile(bolted)
    assert ("step/1" in first.read_text()) and ("step/app.c/1" in second.read_text())
    limits = {"min_overlap": 60, "min_source_overlap": 85, "max_hot_lost": 0}
    assert api.diff(first, second, **limits)
    assert api.fit(binary, second, min_applied=100)
    assert not api.diff(first, profile(compiled(tmp_path, OTHER_WORK, name="other")), **limits)


def test_inlining_moves_the_counts_but_not_their_source(tmp_path):
    def profile(name, source):
        binary = compiled(tmp_path, source, LINE, name=name)
        return sample_profile(binary, recorded(binary), name=f"{name}.profile")

    first = profile("app", SOURCE)
    inlined = profile("inlined", edited("OUTLINED static", "__attribute__((always_inline)) static"))
    assert not api.diff(first, inlined, min_overlap=50)
    assert api.diff(first, inlined, min_source_overlap=85)
    assert not api.diff(first, profile("other", OTHER_WORK), min_source_overlap=50)
