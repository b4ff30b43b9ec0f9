from pathlib import Path

import pytest

from profref.cli.flags import without_flags
from profref.cli.profgen_flags import FLAGS, parse_options
from profref.diagnostics import UnsupportedError, UsageError


@pytest.mark.parametrize("words", ["--output=x", "-output=x", "--output x", "-o x", "-o=x"])
def test_spellings(words):
    assert parse_options(words.split()).output == Path("x")


@pytest.mark.parametrize(
    ("word", "value"), [("", True), ("=1", True), ("=True", True), ("=0", False), ("=false", False)]
)
def test_switches(word, value):
    assert parse_options([f"--kernel{word}"]).kernel is value


@pytest.mark.parametrize(("text", "value"), [("10", 10), ("0x10", 16), ("010", 8), ("0", 0)])
def test_numbers(text, value):
    assert parse_options([f"--pid={text}"]).pid == value


def test_a_list_grows_when_repeated():
    options = parse_options(["--disassemble-functions=a,b", "--disassemble-functions", "c"])
    assert options.disassemble_functions == ("a", "b", "c")


def test_a_response_file_is_read(tmp_path):
    (tmp_path / "flags").write_text("--pid=3\n--output 'a b'\n")
    options = parse_options([f"@{tmp_path}/flags"])
    assert (options.pid, options.output) == (3, Path("a b"))


@pytest.mark.parametrize(
    "word", ["--pid", "--pid=x", "--compress-recursion=-2", "--kernel=2", "--format=x", "stray"]
)
def test_bad_usage_names_the_flag(word):
    with pytest.raises(UsageError, match=word.partition("=")[0]):
        parse_options([word])


@pytest.mark.parametrize("word", ["--data-access-perftrace=x", "--format=gcc"])
def test_what_is_not_implemented_is_refused_by_name(word):
    with pytest.raises(UnsupportedError, match=word.partition("=")[0]):
        parse_options([word])


def test_a_flag_overrides_the_dialect():
    assert not parse_options(["--llvm-version=19"]).dialect.functions_from_symbols
    assert not parse_options(["--load-function-from-symbol=0"]).dialect.functions_from_symbols
    assert parse_options([]).dialect.functions_from_symbols


def test_flags_are_removed_with_their_values():
    words = ["-o", "x", "--kernel", "--pid", "-o", "--format=text"]
    assert without_flags(words, FLAGS, {"output", "format"}) == ["--kernel", "--pid", "-o"]
