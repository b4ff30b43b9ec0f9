"""The passes, against predicates whose smallest cases are known."""

import pytest

from profaudit.reduce import passes
from profaudit.reduce.problem import Candidate, Problem
from profref.model.trace import BranchRecord, Mmap, Sample

MMAP = Mmap(1, 0x1000, 0x1000, 0, "/program")
LIBRARY = Mmap(1, 0x9000, 0x1000, 0, "/libc.so")


def sample(first, depth=8, stack=()):
    return Sample(tuple(BranchRecord(first + n, first + n) for n in range(depth)), stack, first)


def sources(candidate):
    return [branch.source for each in candidate.samples for branch in each.branches]


def reduced(records, shows, flags=(), deadline=None):
    trials = []
    problem = Problem(
        Candidate(tuple(records), flags), lambda c: trials.append(c) or shows(c), deadline
    )
    if deadline is None:
        passes.thin_samples(problem)
    return passes.reduce(problem), problem.best, trials


@pytest.mark.parametrize("culprit", [0, 61_234, 99_999])
def test_one_sample_among_100_000_costs_a_few_times_the_input(culprit):
    usual, odd = sample(10, 2), sample(50, 2)
    records = [MMAP, *[usual] * culprit, odd, *[usual] * (99_999 - culprit)]
    _, best, trials = reduced(records, lambda c: MMAP in c.records[:1] and odd in c.records)
    assert best.records == (MMAP, odd)
    assert sum(len(trial.records) for trial in trials) < 3 * len(records)


def test_samples_that_only_matter_together_all_stay_in_order():
    wanted = [703, 4_505, 9_001]
    records = [sample(100 * n) for n in range(100)]
    is_minimal, best, _ = reduced(records, lambda c: set(wanted) <= set(sources(c)))
    assert is_minimal
    assert sources(best) == wanted


def test_no_branch_is_taken_from_the_middle_of_a_sample():
    _, best, _ = reduced([sample(0)], lambda c: {2, 5} <= set(sources(c)))
    assert sources(best) == [2, 3, 4, 5]
    assert best.samples[0].ip == 2


def test_a_stack_keeps_its_newest_branch_and_its_innermost_frames():
    start = sample(0, stack=(0, 21, 22, 23, 24))._replace(weight=9)

    def shows(candidate):
        return any(22 in s.stack and s.weight > 2 for s in candidate.samples) and (
            3 in sources(candidate)
        )

    (smallest,) = reduced([start], shows)[1].samples
    assert smallest == sample(0, 4, stack=(0, 21, 22))._replace(weight=3)


def test_flags_and_other_records_go_too():
    flags = (("--a",), ("--depth", "3"), ("--b=1",))
    _, best, _ = reduced(
        [LIBRARY, MMAP, sample(0)],
        lambda c: "--depth" in c.words and MMAP in c.records and bool(c.samples),
        flags,
    )
    assert best.words == ("--depth", "3")
    assert best.records == (MMAP, sample(0, 1))


def test_lines_are_reduced_as_they_are():
    lines = [b"B 1 2 3 0\r\n", b"odd\r\n", b"F 1 2 3\r\n"]
    assert reduced(lines, lambda c: b"odd" in c.content())[1].content() == b"odd\r\n"


def test_a_reduction_repeats_and_asks_nothing_twice():
    records = [sample(100 * n) for n in range(50)]
    first, second = (reduced(records, lambda c: sum(sources(c)) > 20_000)[2] for _ in range(2))
    assert first == second
    assert len(set(first)) == len(first)


def test_when_time_is_up_the_best_so_far_stands():
    records = (sample(0), sample(100))
    is_minimal, best, trials = reduced(records, lambda _: True, deadline=-1)
    assert (is_minimal, best.records, trials) == (False, records, [])
