import sys

import pytest

from support import ROOT, run


@pytest.fixture
def inputs(tmp_path):
    (tmp_path / "manifest.toml").write_text('[variables]\nA = "one"\nB = "$A two"\n')
    (tmp_path / "area").mkdir()
    return tmp_path


def rebuild(inputs, recipe, *arguments):
    manifest = f"[[fixture]]\nname='f'\nabout=''\noutputs=['out']\nrun='''{recipe}'''"
    (inputs / "area" / "manifest.toml").write_text(manifest)
    return run(sys.executable, ROOT / "tools" / "fixtures.py", "--inputs", inputs, *arguments)


def test_only_the_outputs_are_kept(inputs):
    assert rebuild(inputs, "echo $B >temporary; cp temporary out", "area/f").returncode == 0
    assert (inputs / "area" / "out").read_text() == "one two\n"
    assert not (inputs / "area" / "temporary").exists()
    assert rebuild(inputs, "echo one two >out", "--check").returncode == 0
    assert rebuild(inputs, "echo three >out", "--check").returncode == 1
    assert (inputs / "area" / "out").read_text() == "one two\n"


@pytest.mark.parametrize(
    ("recipe", "name", "message"),
    [
        ("echo new >out; false; true", "area", "exited with 1"),
        ("true", "area", "did not write out"),
        ("pwd >out", "area", "holds a path of this machine"),
        ("echo new >out", "area/g", "no area or fixture is named"),
    ],
)
def test_a_failure_changes_nothing(inputs, recipe, name, message):
    (inputs / "area" / "out").write_text("old")
    result = rebuild(inputs, recipe, name)
    assert (result.returncode, message in result.stderr) == (2, True), result.stderr
    assert (inputs / "area" / "out").read_text() == "old"
