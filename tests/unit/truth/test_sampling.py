from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from profaudit.truth import Sampling


def test_a_sample_holds_the_newest_branches_and_the_first_may_be_short():
    assert list(Sampling(period=3, depth=4).windows(10)) == [range(3), range(2, 6), range(5, 9)]


@given(length=st.integers(0, 200), depth=st.integers(2, 40))
def test_a_whole_run_holds_each_range_once(length, depth):
    windows = list(Sampling.whole_run(depth).windows(length))
    assert Counter(time for window in windows for time in window[1:]) == Counter(range(1, length))
    assert all(0 < len(window) <= depth for window in windows)


def test_both_ends_of_a_sparse_sampling():
    windows = Sampling(period=10, depth=2, both_ends=True).windows(15)
    assert list(windows) == [range(2), range(10, 12), range(13, 15)]


@pytest.mark.parametrize("numbers", [(0, 1), (1, 0)])
def test_nonsense_is_refused(numbers):
    with pytest.raises(ValueError, match="at least 1"):
        Sampling(*numbers)
