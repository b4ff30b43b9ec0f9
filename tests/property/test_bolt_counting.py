"""perf2bolt's fast paths change nothing."""

from collections import Counter
from itertools import pairwise
from unittest.mock import patch

from hypothesis import given
from hypothesis import strategies as st

from profref.bolt import neighbours

NUMBERS = st.sampled_from([1, 2, 3, 2**16, 2**31, 2**32 - 1])


@given(
    sequences=st.lists(st.tuples(st.lists(NUMBERS, max_size=6), st.sampled_from([1, 1, 1, 2**70]))),
    batch_size=st.sampled_from([1, 2, 7, 20, neighbours.BATCH_SIZE]),
)
def test_neighbours_are_the_same_in_any_batches(sequences, batch_size):
    expected, counted = Counter(), neighbours.Neighbours()
    with patch.object(neighbours, "BATCH_SIZE", batch_size):
        for sequence, weight in sequences:
            counted.add(sequence, weight)
            for pair in pairwise([neighbours.START, *sequence]):
                expected[pair] += weight
        assert counted.counts() == expected
