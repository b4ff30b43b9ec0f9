import os
from unittest.mock import patch

import pytest

from profref.fast import parallel


@pytest.fixture(autouse=True)
def three_cores():
    with patch.object(parallel, "usable_cores", lambda: 3):
        yield


def test_results_come_in_order_from_several_processes():
    results = list(parallel.forked_map(lambda n: (n * n, os.getpid()), range(7)))
    assert [square for square, _ in results] == [0, 1, 4, 9, 16, 25, 36]
    assert len({pid for _, pid in results}) == 3


def test_the_work_of_a_copy_that_dies_is_done_here():
    here = os.getpid()
    results = parallel.forked_map(lambda n: n if os.getpid() == here else os._exit(9), range(5))
    assert list(results) == [0, 1, 2, 3, 4]


def test_an_error_is_raised_here():
    with pytest.raises(ZeroDivisionError):
        list(parallel.forked_map(lambda n: 1 / n, [0, 1]))


def test_closing_stops_the_copies():
    results = parallel.forked_map(lambda _: (os.getpid(), bytes(1 << 20)), range(9))
    child, _ = next(results)
    results.close()
    with pytest.raises(ProcessLookupError):
        os.kill(child, 0)
