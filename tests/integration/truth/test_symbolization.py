import pytest

from profaudit.oracle.symbolization import judge_symbolization
from profref.diagnostics import Diagnostics
from profref.image.binary import Image
from support import INPUTS, build, require
from support.recording import compiled


def judge(image):
    text = image.elf.section(".text")
    addresses = [each.address for each in image.code.between(text.address, text.end - 1)]
    return judge_symbolization(image, addresses, require("addr2line"))


def assert_agrees(binary):
    relation = judge(Image(binary, Diagnostics()))
    assert relation.violations == ()
    assert relation.weight > 100


@pytest.mark.parametrize("name", ["line", "probe-pie", "line-aarch64"])
def test_fixtures(name):
    assert_agrees(INPUTS / "basic" / name)


def test_clang_with_cxx():
    assert_agrees(compiled("truth/walk.c", "x86_64", "-O2 -xc++ -gdwarf-4"))


@pytest.mark.parametrize("version", [3, 5])
def test_gcc(version, tmp_path):
    flags = [
        "-O2",
        f"-gdwarf-{version}",
        "-w",
        "-D__attribute__(x)=",
        "-nostdlib",
        "-o",
        tmp_path / "basic",
    ]
    build("gcc", *flags, INPUTS / "basic/basic.c", INPUTS / "start.c")
    assert_agrees(tmp_path / "basic")


@pytest.mark.parametrize(
    "spoil",
    [
        lambda frames: frames[1:],
        lambda frames: (frames[0]._replace(function="other"), *frames[1:]),
        lambda frames: (frames[0]._replace(location=frames[1].location), *frames[1:]),
    ],
)
def test_a_wrong_call_site_shows(spoil, monkeypatch):
    image = Image(INPUTS / "basic" / "line", Diagnostics())
    right = image.frames_at
    monkeypatch.setattr(image, "frames_at", lambda a: spoil(right(a)) if right(a)[1:] else right(a))
    assert judge(image).violations
