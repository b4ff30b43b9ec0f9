import gzip
import io
import struct
import zlib
from pathlib import Path

import pytest

from profref.diagnostics import Diagnostics, InputError, UnsupportedError, UsageError
from profref.formats.binary_profile_layout import COMPRESSED, Section, uleb
from profref.formats.counters_text import parse_counters, read_counters, write_counters
from profref.formats.profile import ProfileFormat, as_kept
from profref.limits import MAX_NESTING
from profref.model.counters import CounterProfile, Counters
from profref.model.profile import Attribute, Frame, FunctionProfile, Location, Profile
from profref.model.summary import summarize, summarize_profile
from support import INPUTS
from support.sample_profiles import from_bytes, to_bytes

TEXT, PLAIN, EXTENSIBLE = ProfileFormat.TEXT, ProfileFormat.BINARY, ProfileFormat.EXTENSIBLE
MAIN = (Frame("main"),)
EXAMPLE = """\
main:1200:3
 2.1: 40 work:30 a::b<c, d>:5 idle:5
 10: 7
 3: helper:500
  1: 50
  2: inner:9
   !CFGChecksum: 3
  !CFGChecksum: 2
  !Attributes: 3
 !CFGChecksum: 1
"""


def read(text, folder):
    return from_bytes(text.encode(), folder)[0]


def test_text_means_what_it_says_and_is_written_back_alike(tmp_path):
    profile = read(EXAMPLE, tmp_path)
    main = profile.functions[MAIN]
    assert (main.total, main.head, main.checksum) == (1200, 3, 1)
    assert main.body == {Location(2, 1): 40, Location(10): 7}
    assert main.calls == {Location(2, 1): {"work": 30, "a::b<c, d>": 5, "idle": 5}}
    helper = main.inlinees[Location(3)]["helper"]
    assert (helper.total, helper.checksum, helper.attributes) == (500, 2, 3)
    assert profile.probe_based and profile.preinlined and not profile.context_sensitive
    assert to_bytes(profile, TEXT).decode() == EXAMPLE


@pytest.mark.parametrize(
    "saved",
    [
        EXAMPLE.replace("\n", "\r\n").encode(),
        EXAMPLE.replace("\n", " \t\n\n").encode(),
        EXAMPLE.replace("\n", "\n  # a comment\n").encode(),
        EXAMPLE.encode("utf-8-sig"),
        EXAMPLE.encode("utf-16"),
        gzip.compress(EXAMPLE.encode(), mtime=0),
    ],
    ids=["crlf", "spaces", "comments", "bom", "utf-16", "gzip"],
)
def test_ordinary_forms_read_the_same(tmp_path, saved):
    assert from_bytes(saved, tmp_path)[0] == read(EXAMPLE, tmp_path)


def test_a_missing_final_newline_is_a_warning(tmp_path):
    diagnostics = Diagnostics()
    profile, _ = from_bytes(EXAMPLE[:-1].encode(), tmp_path, diagnostics)
    assert profile == read(EXAMPLE, tmp_path)
    assert [notice.code for notice in diagnostics.warnings] == ["no-final-newline"]


def test_repeated_records_add_up_and_nameless_ones_are_kept(tmp_path):
    profile = read("f:1:2\n 1: 3 :4\nf:10:20\n 1: 30 :40\n 2: :5\n:6:7\n", tmp_path)
    assert to_bytes(profile, TEXT) == b"f:11:22\n 1: 33 :44\n 2: :5\n:6:7\n"


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        ("f:1:1\n1: 5\n", 2, "lost its indentation"),
        ("f:1:1\n\t1: 5\n", 2, "tab"),
        ("f:1:1\n  1: 5\n", 2, "no function is open"),
        (" 1: 5\n", 1, "no function is open"),
        ("f:1\n", 1, "NAME:TOTAL:HEAD"),
        ("f:1:1\n 1: -5\n", 2, "negative"),
        ("f:-1:1\n", 1, "negative"),
        (f"f:{2**64}:1\n", 1, "64 bits"),
        ("f:1:1\n 1: " + "9" * 10_000 + "\n", 2, "64 bits"),
        ("f:1:1\n" + f" 1: {2**62}\n" * 4, 5, "add up"),
        ("f:1:1\n 1: 5 g\n", 2, "call target"),
        ("f:1:1\n 1:\n", 2, "expected LINE"),
        ("f:1:1\n !CFGChecksum: 1\n 1: 5\n", 3, "follows the metadata"),
        ("f:1:1\n !Colour: 1\n", 2, "CFGChecksum"),
        ("f:1:1\n[g]:1:1\n", 2, "mixed"),
        ("[f @ g]:1:1\n", 1, "NAME:LINE"),
        ("f:1:1\n\0\0\0g:1:1\n", 2, "NUL"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_damaged_text_is_refused_with_its_line(tmp_path, text, line, cause):
    with pytest.raises(InputError, match=cause) as refusal:
        read(text, tmp_path)
    assert refusal.value.line == line
    assert len(refusal.value.cause) < 200


def test_another_kind_of_file_is_named(tmp_path):
    with pytest.raises(InputError, match="is an ELF binary"):
        from_bytes((INPUTS / "profgen" / "calls").read_bytes(), tmp_path)
    with pytest.raises(InputError, match="is a perf script trace"):
        read_counters(INPUTS / "profgen" / "calls.perfscript", 0)
    with pytest.raises(UnsupportedError, match="gcc"):
        from_bytes(b"adcg*704" + bytes(8), tmp_path)


def test_vtable_counts_are_refused_by_name(tmp_path):
    with pytest.raises(UnsupportedError, match="vtable"):
        read("f:1:1\n 1: vtables _ZTV1A:5\n", tmp_path)


@pytest.mark.parametrize("kind", [TEXT, PLAIN, EXTENSIBLE])
def test_the_largest_count_is_exact_and_the_next_is_refused(tmp_path, kind):
    profile = Profile()
    profile.at(MAIN).add_body(Location(1), 2**64 - 1)
    assert from_bytes(to_bytes(profile, kind), tmp_path)[0] == profile
    profile.at(MAIN).add_body(Location(1), 1)
    with pytest.raises(InputError, match="64 bits"):
        to_bytes(profile, kind)


def nested(depth):
    profile = Profile()
    function = profile.at(MAIN)
    for _ in range(depth):
        function = function.inlinee(Location(1), "f")
    return profile


@pytest.mark.parametrize("kind", [TEXT, EXTENSIBLE])
def test_deep_nesting_needs_no_recursion(tmp_path, kind):
    profile, _ = from_bytes(to_bytes(as_kept(nested(3000), kind), kind), tmp_path)
    assert sum(1 for _ in profile.functions[MAIN].walk()) == 3001


def test_nesting_has_a_limit(tmp_path):
    with pytest.raises(InputError, match="nest more than"):
        to_bytes(nested(MAX_NESTING + 1), PLAIN)
    # The deepest inlinee ends the file, with its number of inlinees.
    deeper = to_bytes(nested(MAX_NESTING), PLAIN)[:-1] + uleb(1, 1, 0, 0, 0, 0, 0)
    with pytest.raises(InputError, match="nest more than"):
        from_bytes(deeper, tmp_path)


def test_plain_binary_refuses_probes(tmp_path):
    with pytest.raises(UsageError, match="extbinary"):
        to_bytes(read(EXAMPLE, tmp_path), PLAIN)


def with_section(data, kind, change, flags=0):
    """An extensible profile in which one section's content is changed, and moved to the end."""
    table = 9 + 1 + 8
    for entry in range(table, table + 7 * 32, 32):
        found, old_flags, offset, size = struct.unpack_from("<4Q", data, entry)
        if found == kind:
            content = change(data[offset : offset + size])
            header = struct.pack("<4Q", kind, old_flags | flags, len(data), len(content))
            return data[:entry] + header + data[entry + 32 :] + content
    raise AssertionError(kind)


@pytest.mark.parametrize(
    ("kind", "change", "flags", "cause"),
    [
        (Section.INDEX, lambda old: old[:-1] + b"\x01", 0, "index"),
        (Section.NAMES, lambda _: uleb(1) + b"main\0", 0, "refers to name"),
        (Section.NAMES, lambda old: old + b"x", 0, "goes on"),
        (Section.NAMES, lambda _: uleb(2**60), 0, "does not end"),
        (Section.FUNCTIONS, lambda old: uleb(2**64) + old[1:], 0, "64 bits"),
        (Section.SYMBOLS, lambda _: uleb(2**40, 1) + b"x", COMPRESSED, "would grow"),
        (Section.SYMBOLS, lambda _: uleb(4, 3) + b"xyz", COMPRESSED, "does not decompress"),
        (
            Section.SYMBOLS,
            lambda _: uleb(4, len(packed := zlib.compress(bytes(10**6)))) + packed,
            COMPRESSED,
            "stated 4 bytes",
        ),
    ],
)
def test_a_damaged_section_is_refused_with_its_offset(tmp_path, kind, change, flags, cause):
    data = with_section(to_bytes(read(EXAMPLE, tmp_path), EXTENSIBLE), kind, change, flags)
    with pytest.raises(InputError, match=cause) as refusal:
        from_bytes(data, tmp_path)
    assert refusal.value.offset is not None


def test_only_a_function_without_inlinees_can_be_flat(tmp_path):
    assert read("f:4:0\n 1: 4\n !Flat\n", tmp_path) == read("f:4:0\n 1: 4\n", tmp_path)
    with pytest.raises(InputError, match="has inlinees"):
        read("f:4:0\n 1: g:4\n  1: 4\n !Flat\n", tmp_path)


def test_a_summary_that_is_not_the_counts_own_is_a_warning(tmp_path):
    data = to_bytes(read(EXAMPLE, tmp_path), EXTENSIBLE)
    diagnostics = Diagnostics()
    from_bytes(
        with_section(data, Section.SUMMARY, lambda old: b"\x05" + old[1:]), tmp_path, diagnostics
    )
    assert [notice.code for notice in diagnostics.warnings] == ["wrong-summary"]


def test_a_summary_that_may_have_skipped_duplicates_is_tallied(tmp_path):
    profile = read("f:9:0\n 1: 4\n 2: g:5\n  1: 5\n  !Attributes: 4\n", tmp_path)
    diagnostics = Diagnostics()
    from_bytes(to_bytes(profile, EXTENSIBLE), tmp_path, diagnostics)
    assert (diagnostics.warnings, diagnostics.account.tallies) == ([], {"short-summary": 1})


def test_thresholds_are_the_least_counts_that_reach_a_share():
    # Of 1000, the count 900 reaches 90%, the two 45s 99%, and the 9 99.9%, which rounds up to 999.
    body = dict(zip(map(Location, range(5)), [900, 45, 45, 9, 1], strict=True))
    summary = summarize([FunctionProfile("f", head=7, body=body)])
    shares = 900_000, 900_001, 990_000, 999_999
    assert [summary.min_count(share) for share in shares] == [900, 45, 45, 9]
    assert (summary.total, summary.max_count, summary.max_head, summary.counts) == (1000, 900, 7, 5)


def test_a_summary_merges_contexts_and_skips_duplicated_inlinees(tmp_path):
    merged = summarize_profile(read("[a:1 @ f]:5:0\n 1: 5\n[b:1 @ f]:6:0\n 1: 6\n", tmp_path))
    assert (merged.max_count, merged.functions) == (11, 1)
    duplicate = (
        f"f:9:0\n 1: 4\n 2: g:5\n  1: 5\n  !Attributes: {Attribute.DUPLICATED_INTO_BASE:d}\n"
    )
    assert summarize_profile(read(duplicate, tmp_path)).total == 4


def test_counters_take_both_kinds_of_context():
    text = "[0x10 @ 0x2a]\n1\n1-2:3\n0\n[f:1.2 @ g]\n0\n1\nffffffffffffff01->5:6\n[]\n0\n0\n"
    contexts = parse_counters(text.splitlines(), Path("counters"), 0x100).contexts
    assert contexts[0x110, 0x12A].ranges == {(0x101, 0x102): 3}
    assert contexts[Frame("f", Location(1, 2)), Frame("g")].branches == {(1, 0x105): 6}
    assert contexts[()] == Counters()


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        ("2\n1-2:3\n", 2, "file ends"),
        ("1\n1-2:3\n", 2, "number of branches"),
        ("1\n1->2:3\n0\n", 2, "a range"),
        ("1\n1-2:-3\n0\n", 2, "a range"),
        (f"1\n1-2:{2**64}\n0\n", 2, "64 bits"),
        ("0\n0\n[f]\n0\n0\n", 3, "no \\[context"),
        ("[f\n0\n0\n", 1, "closing bracket"),
        ("main:10:0\n", 1, "number of records"),
    ],
)
def test_damaged_counters_are_refused_with_their_line(text, line, cause):
    with pytest.raises(InputError, match=cause) as refusal:
        parse_counters(text.splitlines(), Path("counters"), 0)
    assert refusal.value.line == line


def test_a_counter_past_64_bits_is_not_written():
    counters = Counters()
    counters.ranges[1, 2] = 2**64
    with pytest.raises(InputError, match="64 bits"):
        write_counters(CounterProfile({(): counters}), io.BytesIO(), 0)
