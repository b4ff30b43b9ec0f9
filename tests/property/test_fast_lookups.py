"""Lookups in bulk, or from what is remembered, give what single and fresh ones do."""

from random import Random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from profref.diagnostics import Diagnostics
from profref.fast import symbolizing
from profref.fast.array_memo import ArrayMemo
from profref.image.arch import Kind
from profref.image.binary import Image
from profref.profgen.source import Source
from support import INPUTS
from support.fast import small_sizes

KEYS = st.tuples(*[st.sampled_from([0, 1, 2, 3, 5, 2**32, 2**63, 2**64 - 1])] * 2)


@given(st.lists(st.lists(KEYS, min_size=1, max_size=40)), st.sampled_from([1, 2, 4, 6, 20]))
def test_an_array_memo_is_its_function(batches, slot_bits):
    memo = ArrayMemo(2, slot_bits)
    for keys in batches:
        found = memo.of(
            list(np.array(keys, np.uint64).T),
            lambda rows: (a % 7 + b % 11 * 7 for a, b in rows.tolist()),
        )
        assert found.tolist() == [a % 7 + b % 11 * 7 for a, b in keys]


def test_an_array_memo_that_has_room_asks_once_for_each_key():
    memo, asked = ArrayMemo(1, 20), []
    for size in 10, 5000, 60_000, 60_000:
        keys = np.arange(1, size + 1, dtype=np.uint64) * np.uint64(4096)
        assert (memo.of([keys], lambda rows: asked.append(len(rows)) or rows[:, 0]) == keys).all()
    assert sum(asked) == 60_000


def is_small_program(path):
    if not path.is_file() or path.suffix or not 1000 < path.stat().st_size < 40_000:
        return False
    return path.read_bytes()[:18:16] in (b"\x7f\2", b"\x7f\3")


BINARIES = [
    p for d in ("image", "profgen") for p in sorted((INPUTS / d).iterdir()) if is_small_program(p)
]


def inlining(frames):
    return frames[:-1], [frame.function for frame in frames]


@pytest.mark.parametrize("name", ["inline", "outlined", "recursion"])
@given(seed=st.integers(0, 2**32))
def test_any_ranges_weigh_alike_on_arrays(name, seed):
    image, random = Image(INPUTS / "profgen" / name, Diagnostics()), Random(seed)
    listing = image.code.between(0, 2**64)
    starts = random.choices(range(listing[0].address - 9, listing[-1].end + 9), k=20)
    spans = [(start, start + random.randrange(40)) for start in starts]
    counts = [0, 1, 7, random.choice([2**40] * 4 + [2**63])]
    ranges = {span: random.choice(counts) for span in spans[: random.randrange(21)]}
    arguments = ranges, random.sample(spans, random.randrange(4))
    with small_sizes():
        found = symbolizing.Source(image).weigh(*arguments)
    assert list(found.items()) == list(Source(image).weigh(*arguments).items())


@pytest.mark.parametrize("path", BINARIES, ids=lambda path: path.name)
def test_an_image_answers_alike_in_bulk_and_in_any_order(path):
    image, plain, random = Image(path, Diagnostics()), Image(path, Diagnostics()), Random(0)
    listing = image.code.between(0, 2**64)
    assert image.frames_of(listing) == [plain.debug.frames_at(i.address) for i in listing]
    runs = image.frames_between(0, 2**64)
    assert [inlining(frames) for frames, size in runs for _ in range(size)] == [
        inlining(plain.frames_at(i.address)) for i in listing for _ in range(i.size)
    ]

    addresses = [i.address + offset for i in listing for offset in (-1, 0)]
    for address in random.sample(addresses, min(len(addresses), 400)):
        part = image.functions.range_at(address)
        claim = plain.functions._dwarf_claim(address) or plain.functions._symbol_claim(address)
        assert (part and (part.start, part.end, part.function.name)) == claim
        end = address + random.randrange(40)
        kinds = {i.kind for i in plain.code.between(address, end - 1)}
        assert image.code.has_exit(address, end) == bool(
            kinds & {Kind.CALL, Kind.RETURN, Kind.JUMP}
        )
