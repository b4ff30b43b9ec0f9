"""perf2bolt 22's recorded answers about every function of the assembly fixtures."""

import json
import lzma
from functools import cache

import pytest

from profref.bolt import pipeline
from profref.bolt.statistics import parse_statistics
from profref.cli.perf2bolt_flags import parse_options
from profref.diagnostics import Diagnostics
from profref.dialect import for_llvm
from profref.formats.bolt_yaml import read_bolt_yaml
from profref.formats.fdata import read_fdata
from support import INPUTS

SWEEPS = INPUTS / "sweeps"


@cache
def answers():
    return json.loads(lzma.decompress((SWEEPS / "perf2bolt.json.xz").read_bytes()))


def asked(form, binary, folder):
    """Each case, with the arguments of `pipeline.attribute`. Its answer is in `folder`/theirs."""
    cases = [case for case in answers() if form in case and case["binary"] == binary]
    assert cases
    program = None
    for case in cases:
        (folder / "records").write_text(case["records"])
        (folder / "theirs").write_text(case[form])
        options, diagnostics = parse_options(["--pa", *case["flags"]], for_llvm(22)), Diagnostics()
        program = program or pipeline.open_program(SWEEPS / case["binary"], options, diagnostics)
        aggregate = pipeline.read_input(folder / "records", program, options).into(diagnostics)
        yield case, (aggregate, program, options, diagnostics)


BINARIES = sorted({case["binary"] for case in answers()})


@pytest.mark.parametrize("binary", BINARIES)
def test_fall_throughs_and_statistics(tmp_path, binary):
    for case, arguments in asked("fdata", binary, tmp_path):
        conversion = pipeline.attribute(*arguments[:3]).into(arguments[-1])
        tallies = arguments[-1].account.tallies
        place = case["flags"], case["records"][:16]
        assert conversion.fdata == read_fdata(tmp_path / "theirs"), place
        assert conversion.statistics == parse_statistics("\n".join(case["report"])), place
        lost = [int(line.split(": ")[1].split()[0]) for line in case["report"][:2]]
        assert [tallies["mismatched-runs"], tallies["out-of-range-runs"]] == lost, place


@pytest.mark.parametrize("binary", BINARIES)
def test_block_counts(tmp_path, binary):
    for case, arguments in asked("yaml", binary, tmp_path):
        ours = pipeline.block_profile(*arguments[:3])
        assert ours.counts == read_bolt_yaml(tmp_path / "theirs").counts, case["flags"]
