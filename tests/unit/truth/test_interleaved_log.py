import pytest

from profaudit.truth import UnrecordableError
from profaudit.truth.process import Process


class Program:
    path = "prog"


@pytest.mark.parametrize("rest", [" = 8", "", "----------------", "Trace 1: 0x7f00 [0/2659d8/0/0]"])
def test_a_thread_is_refused_whatever_it_logs_before_clone_returns(rest, tmp_path):
    with pytest.raises(UnrecordableError, match="starts a thread"):
        Process(Program(), None, None, tmp_path).read(f"7 clone(CLONE_THREAD,tls=0x40){rest}", 0)
