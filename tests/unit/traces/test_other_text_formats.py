"""Profiles, counters, fdata and pre-aggregated files take the same forms as traces."""

import gzip
import lzma
from functools import partial

import pytest
import zstandard

import support
from profref.diagnostics import Diagnostics, InputError
from profref.formats.counters_text import read_counters
from profref.formats.fdata import read_fdata
from profref.formats.preaggregated import read_preaggregated
from profref.formats.profile import read_profile

# Each format's reader, and a file in which {} is one count.
FORMATS = {
    "profile": (partial(read_profile, diagnostics=Diagnostics()), "leaf:9:1\n 2: 4\n 1: {}\n"),
    "counters": (partial(read_counters, base=0), "1\n40-55:3\n1\n55->40:{}\n"),
    "fdata": (read_fdata, "boltedcollection\n1 left 12 1 leaf 0 0 {}\n"),
    "preaggregated": (read_preaggregated, "B 1055 1040 1129 0\nF 1040 1055 {}\n"),
}
SAVED = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "blank lines": lambda text: ("\n" + text.replace("\n", "\n \n")).encode(),
    "trailing spaces": lambda text: text.replace("\n", " \t\n").encode(),
    "no final newline": lambda text: text[:-1].encode(),
    "gzip": lambda text: gzip.compress(text.encode()),
    "xz": lambda text: lzma.compress(text.encode()),
    "zstd": lambda text: zstandard.compress(text.encode()),
}


@pytest.fixture(params=FORMATS)
def load(request, tmp_path):
    read, text = FORMATS[request.param]

    def load(count, save=str.encode):
        (tmp_path / "input").write_bytes(save(text.format(count)))
        return read(tmp_path / "input")

    return load


@pytest.mark.parametrize("name", SAVED)
def test_ways_of_saving(load, name):
    assert load(1130, SAVED[name]) == load(1130) != load(1131)


@pytest.mark.parametrize("count", [2**32, 2**53 + 1, 2**62])
def test_large_counts_are_exact(load, count):
    assert str(count) in repr(load(count))


@pytest.mark.parametrize("count", [-1, 2**64, "9" * 5000], ids=["-1", "2^64", "5000 digits"])
def test_counts_out_of_range_are_refused(load, count):
    with pytest.raises(InputError) as caught:
        load(count)
    assert caught.value.line


def test_a_profile_that_lost_its_indentation_is_refused(tmp_path):
    for indent in "", "\t":
        (tmp_path / "input").write_text(f"leaf:9:1\n{indent}2: 4\n")
        with pytest.raises(InputError, match=":2: "):
            read_profile(tmp_path / "input", Diagnostics())


BINARY = support.INPUTS / "basic" / "line"


def overflowing_trace():
    text = (support.INPUTS / "basic" / "line.perfscript").read_text()
    sample = next(line for line in text.splitlines() if "/P/" in line)
    return f"{2**62}\n{sample}\n" * 4


@pytest.mark.parametrize(
    "words",
    [
        ["profref-profgen", f"--binary={BINARY}", "--format=text", "--perfscript"],
        ["profref-profgen", f"--binary={BINARY}", "--perfscript"],
        ["profref-profgen", f"--binary={BINARY}", "--skip-symbolization", "--perfscript"],
        ["profref-perf2bolt", BINARY, "-p"],
        ["profaudit", "convert", f"--binary={BINARY}", "--to=preagg", "--trace"],
    ],
    ids=["text", "binary", "counters", "fdata", "preaggregated"],
)
def test_sums_past_64_bits_never_wrap(tmp_path, words):
    (tmp_path / "trace").write_text(overflowing_trace())
    result = support.run(*words, tmp_path / "trace", "-o", tmp_path / "out")
    assert result.returncode in (1, 2), result.stderr
    assert "Traceback" not in result.stderr
    assert "64" in result.stderr or "63" in result.stderr
    assert not (tmp_path / "out").exists()
