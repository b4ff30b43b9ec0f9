"""Rules of llvm-profgen, each against its definition written another way."""

import hashlib
from dataclasses import asdict
from itertools import permutations, product
from random import Random

import pytest

from profref.diagnostics import Diagnostics, UnsupportedError
from profref.model.profile import Attribute, Frame, FunctionProfile, Location, Profile
from profref.profgen import density, discriminators
from profref.profgen.call_graph import top_down_order
from profref.profgen.context_tree import Call, Node, build_tree, visiting_order
from profref.profgen.functions import entry_count
from profref.profgen.options import Options
from profref.profgen.preinliner import Candidate, should_inline
from profref.profgen.recursion import LONGEST_CONTEXT, fold_recursion
from profref.profgen.thresholds import Thresholds, thresholds_of


def test_defaults_are_llvm_profgens():
    """As LLVM declares them. Every other switch is off."""
    theirs = {
        "cutoff_hot": 990_000,
        "cutoff_cold": 999_999,
        "max_search_depth": 4_294_967_294,
        "hot_inline_threshold": 1500,
        "cold_inline_threshold": 0,
        "previous_inlining_multiplier": 100,
        "inline_growth_limit": 12,
        "inline_limit_min": 100,
        "inline_limit_max": 50_000,
        "max_cold_context_depth": 1,
        "profile_density_threshold": 50,
        "profile_density_cutoff_hot": 990_000,
        "compress_recursion": -1,
        "max_context_depth": -1,
        "max_unsymbolized_context_depth": -1,
    }
    switches = "infer_missing_frames preinliner use_context_cost sort_call_cycles nest_contexts"
    theirs |= dict.fromkeys([*switches.split(), "use_offset"], True)
    ours = {name: value for name, value in asdict(Options()).items() if isinstance(value, int)}
    assert ours == dict.fromkeys(ours, False) | theirs


def packed(*fields):
    """As clang writes them, lowest bit first."""
    text = ""
    for value in fields:
        bits = f"{value:012b}"[::-1]
        text += "1" if value == 0 else f"0{bits[:5]}" + ("0" if value < 32 else f"1{bits[5:]}")
    return int(text[::-1], 2)


def test_every_bit_of_a_line_discriminator():
    values = [0, *(1 << bit for bit in range(12)), 31, 33, 4095]
    for base, factor, copy in product(values, values, (1, 31)):
        raw = Location(3, packed(base, factor, copy))
        assert discriminators.decode(raw, False) == (Location(3, base), factor or 1)


def test_every_bit_of_a_probe_discriminator():
    for index, rest in product([*(1 << bit for bit in range(16)), 0xFFFF], (0, 0x1FF, 0xDFF)):
        value = int(f"{rest:013b}{index:016b}111", 2)
        assert discriminators.probe_index(value) == index
        assert discriminators.decode(Location(3, value), False) == (Location(3, index), 1)
    for index, base, rest in product((1, 0x1000, 0x1FFF), range(8), (0, 0x1FF)):
        value = int(f"1{rest:09b}{base:03b}{index:013b}111", 2)
        assert discriminators.probe_index(value) == index
        assert discriminators.decode(Location(3, value), False) == (Location(3, base), 1)


def test_children_are_visited_by_llvms_hash():
    """The name's MD5 plus 33 times the site, in 64 bits."""
    for name, line, discriminator in product("ab", (0, 1, 2**32 - 1), (0, 3, 2**32 - 1)):
        md5 = int.from_bytes(hashlib.md5(name.encode()).digest()[:8], "little")
        wanted = (md5 + 33 * int(f"{discriminator:08x}{line:08x}", 16)) & 0xFFFF_FFFF_FFFF_FFFF
        assert visiting_order(Call(Location(line, discriminator), name)) == wanted


def order_of(calls, cold=0, sort_cycles=True):
    contexts = {(Frame(name),): FunctionProfile(name) for name in "".join(calls)}
    for (caller, callee), count in calls.items():
        contexts[Frame(caller, Location(1)), Frame(callee)] = FunctionProfile(callee, head=count)
    return "".join(top_down_order(build_tree(contexts), cold, sort_cycles))


def test_callers_come_first_but_for_a_cycles_lightest_call():
    for a, b, c, d in permutations("abcd"):
        assert order_of({a + b: 1, b + c: 1, c + d: 1, a + d: 1}) == a + b + c + d
        assert order_of({a + b: 3, b + c: 2, c + d: 4, d + a: 1}) == a + b + c + d
        assert order_of({a + b: 1, b + c: 3, c + b: 2, c + d: 1, d + d: 9}) == a + b + c + d
        assert order_of({a + b: 5, b + a: 4, b + c: 1, c + d: 2, d + c: 1}) == a + b + c + d
        joined = order_of({a + c: 5, b + c: 4, c + d: 3, d + a: 1, d + b: 2})
        assert joined[2:] == c + d


def test_a_cold_call_orders_nothing():
    """Unrelated functions come in reverse order of name."""
    assert [order_of({"ab": count}, cold=5) for count in (4, 5, 6)] == ["ba", "ba", "ab"]
    assert order_of({"ab": 0}, cold=0) == "ab"


def inlines(size, count, thresholds, was_inlined=False, **options):
    node = Node()
    node.profile = FunctionProfile("f", attributes=Attribute(was_inlined))
    return should_inline(Candidate((), node, count, size), thresholds, Options(**options))


@pytest.mark.parametrize(
    ("count", "hottest", "was_inlined", "cold_limit", "limit"),
    [
        (10, 18, True, 7, 7),
        (9, 18, False, 7, 7),
        (11, 18, False, 7, 300 // 8 + 7 + 1),
        (14, 18, False, 7, 150 + 7 + 1),
        (14, 18, True, 7, (150 + 7 + 1) * 100),
        (99, 18, False, 7, 300 + 7 + 1),
        (11, 10, False, 7, 300 + 7 + 1),
        (10, 18, False, -1, 2**32 - 1),
        (11, 9, False, 7, 2**32 - 300 + 7 + 1),
    ],
)
def test_the_size_limit_of_a_callee(count, hottest, was_inlined, cold_limit, limit):
    """It grows from the cold limit to 100 times the hot one, plus 1. It is an unsigned int."""
    options = {"hot_inline_threshold": 3, "cold_inline_threshold": cold_limit}
    thresholds = Thresholds(hottest, hot=12, cold=10)
    found = [inlines(limit + n, count, thresholds, was_inlined, **options) for n in (-1, 0, 1)]
    assert found == [True, False, False]


def profile_of(*bodies):
    functions = {
        (Frame(str(n)),): FunctionProfile(
            str(n), body={Location(at): c for at, c in enumerate(body)}
        )
        for n, body in enumerate(bodies)
    }
    return Profile(functions)


@pytest.mark.parametrize(("first", "hottest"), [(100_000, 100_000), (99_999, 90_000)])
def test_the_hottest_count_is_that_of_the_top_tenth(first, hottest):
    profile = profile_of([first, *[90_000] * 10, 100_000 - first])
    assert thresholds_of(profile, Options()).hottest == hottest


@pytest.mark.parametrize(
    ("cutoff", "wanted"), [(0, 0), (1, 600_000), (600_000, 600_000), (600_001, 399_999 / 2)]
)
def test_density_is_that_of_the_last_function_needed(cutoff, wanted):
    profile = profile_of([399_998, 1], [], [600_000], [1])
    assert density.density_of(profile, cutoff) == wanted
    assert density.density_of(profile, 1_000_000) == 1
    assert density.density_of(profile_of([10**7], [1]), 1_000_000) == 1


def test_advice_is_for_a_density_below_the_threshold():
    diagnostics = Diagnostics()
    for found in 0.0, 1.0, 2.5, 2.6:
        density.advise(found, 2.5, diagnostics)
    assert [notice.code for notice in diagnostics.warnings] == ["no-density", "low-density"]
    assert "2.5x more" in diagnostics.warnings[1].text


@pytest.mark.parametrize(
    ("body", "site", "total", "count"),
    [
        ({2: 5, 3: 9}, None, 9, 5),
        ({2: 5}, 3, 9, 5),
        ({2: 5}, 2, 9, 30),
        ({2: 5}, 1, 9, 30),
        ({}, 1, 9, 30),
        ({2: 0}, None, 9, 1),
        ({}, None, 9, 1),
        ({}, None, 0, 0),
    ],
)
def test_without_a_head_the_first_location_gives_the_entry_count(body, site, total, count):
    function = FunctionProfile("f", total, body={Location(line): n for line, n in body.items()})
    if site:
        function.inlinee(Location(site), "g").head = 10
        function.inlinee(Location(site), "h").head = 20
    assert entry_count(function) == count


def test_folding_removes_adjacent_repeats_shortest_first():
    random = Random(0)
    for _ in range(400):
        calls, longest = random.choices("abc", k=random.randrange(12)), random.randint(-1, 4)
        wanted = list(calls)
        for length in range(1, 7 if longest < 0 else longest + 1):
            at = 0
            while at < len(wanted):
                if wanted[at : at + length] == wanted[at + length : at + 2 * length]:
                    del wanted[at : at + length]
                else:
                    at += 1
        assert fold_recursion(tuple(calls), longest) == tuple(wanted)


def test_the_remedy_for_a_long_context_works():
    assert LONGEST_CONTEXT == 4096
    longest = (*range(64), *range(LONGEST_CONTEXT - 1), 0)
    assert fold_recursion(longest, 65) == longest[64:]
    assert fold_recursion((*range(70), *range(70))) == tuple(range(70))
    assert len(fold_recursion((*longest, 1, 5), 64)) == LONGEST_CONTEXT + 2
    with pytest.raises(UnsupportedError, match="--compress-recursion=64"):
        fold_recursion((*longest, 5), 65)
