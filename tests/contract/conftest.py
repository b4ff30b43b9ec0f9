import pytest

from contract.runs import furnish


@pytest.fixture
def folder(tmp_path):
    return furnish(tmp_path)
