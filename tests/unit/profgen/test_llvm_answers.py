"""llvm-profgen 22's recorded answers to random profiles, flags and damaged traces."""

import json
import lzma
from functools import cache

import pytest

from profref.cli import profgen
from support import INPUTS

SWEEPS = INPUTS / "sweeps"


@cache
def answers():
    return json.loads(lzma.decompress((SWEEPS / "profgen.json.xz").read_bytes()))


@pytest.fixture
def replay(tmp_path, capsys):
    def of_kind(kind):
        cases = [case for case in answers() if case["kind"] == kind]
        assert cases
        for number, case in enumerate(cases):
            (tmp_path / "in").write_text(case["input"])
            files = [f"--binary={SWEEPS / case['binary']}", f"--{case['source']}={tmp_path}/in"]
            arguments = [*files, "--format=text", f"--output={tmp_path}/out", *case["flags"]]
            assert profgen.main(arguments) == 0
            assert (tmp_path / "out").read_text() == case["output"], (number, arguments)
            check_report(case["report"], "".join(capsys.readouterr()))

    return of_kind


def check_report(theirs, printed):
    """The density, the advice on it, and the shares of odd ranges. The wording is partly ours."""
    for phrase in "density >=", "x more samples", "of samples are from ranges":
        wanted = [line.partition(" that ")[0] for line in theirs if phrase in line]
        found = [line for line in printed.splitlines() if phrase in line]
        assert len(found) == len(wanted), (theirs, printed)
        assert all(map(str.__contains__, found, wanted)), (theirs, printed)


def test_the_size_of_a_callee_in_its_context(replay):
    replay("sizes")


def test_the_order_of_candidates_and_the_budget(replay):
    replay("budgets")


def test_hotter_calls_may_be_larger(replay):
    replay("heat")


def test_merging_trimming_nesting_and_density(replay):
    replay("trimming")


def test_damaged_traces_with_lines(replay):
    replay("lines")


def test_damaged_traces_with_probes(replay):
    replay("probes")


def test_promoting_recursive_contexts(replay):
    replay("recursion")
