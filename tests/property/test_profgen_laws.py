"""Changes to a recording that must not change its profile, or must change it in a known way."""

from dataclasses import replace
from functools import cache

import pytest
from hypothesis import given
from hypothesis import strategies as st

from profref.diagnostics import Diagnostics
from profref.formats.trace import Recording, open_trace
from profref.model.profile import Frame
from profref.model.trace import BranchRecord, Mmap, Sample
from profref.profgen import pipeline
from profref.profgen.options import Options
from profref.profgen.recursion import CallingFrames, fold_recursion
from support import INPUTS

RAW = Options(preinliner=False, nest_contexts=False, merge_cold_context=False)
FIXED = ["calls", "inline", "recursion", "recursion-probe", "tail-probe"]

recordings = st.tuples(st.sampled_from([*FIXED, "calls-pie", "segments"]), st.booleans())
options = st.builds(
    replace, st.sampled_from([Options(), RAW]), compress_recursion=st.sampled_from([-1, 0, 1])
)


@cache
def load(name, stacks):
    folder = INPUTS / "profgen"
    events = list(open_trace(folder / f"{name}.stacks.perfscript", Diagnostics()))
    samples = [e if stacks else e._replace(stack=()) for e in events if isinstance(e, Sample)]
    image = pipeline.open_image(folder / name, Options(), Diagnostics())
    return image, [e for e in events if isinstance(e, Mmap)], samples


def count(image, events, options):
    diagnostics = Diagnostics()
    counters = pipeline.count(Recording.of(events), image, options).into(diagnostics)
    return counters, diagnostics.account


def convert(image, events, options):
    counters, _ = count(image, events, options)
    raw = pipeline.symbolize(counters, image, options).value
    profile = pipeline.finish(raw, counters, image, options).value
    assert any(function.total for function in profile.functions.values())
    return profile


def slid(sample, distance):
    return sample._replace(
        branches=tuple(BranchRecord(s + distance, t + distance) for s, t, *_ in sample.branches),
        stack=tuple(address + distance for address in sample.stack),
        ip=sample.ip and sample.ip + distance,
    )


@given(recordings, options, st.integers(1, 2**34))
def test_sliding_the_load_changes_nothing(recording, options, pages):
    image, mappings, samples = load(*recording)
    distance = pages * 4096
    moved = [replace(mapping, start=mapping.start + distance) for mapping in mappings]
    moved += [slid(sample, distance) for sample in samples]
    assert convert(image, moved, options) == convert(image, mappings + samples, options)


@given(st.sampled_from(FIXED), st.booleans(), options)
def test_the_mmap_line_is_optional_at_the_preferred_address(name, stacks, options):
    image, mappings, samples = load(name, stacks)
    assert convert(image, samples, options) == convert(image, mappings + samples, options)


@given(recordings, options, st.randoms(use_true_random=True))
def test_the_order_of_samples_changes_nothing(recording, options, random):
    image, mappings, samples = load(*recording)
    shuffled = mappings + random.sample(samples, len(samples))
    assert convert(image, shuffled, options) == convert(image, mappings + samples, options)


@given(recordings, st.integers(2, 4))
def test_repeating_the_samples_scales_the_counts(recording, times):
    image, mappings, samples = load(*recording)
    once = convert(image, mappings + samples, RAW)
    expected = {context: function.copy() for context, function in once.functions.items()}
    for _ in range(times - 1):
        for context, function in once.functions.items():
            expected[context].merge(function)
    weighted = [sample._replace(weight=sample.weight * times) for sample in samples]
    assert convert(image, mappings + samples * times, RAW).functions == expected
    assert convert(image, mappings + weighted, RAW).functions == expected


@given(recordings, st.data())
def test_every_sample_is_used_or_dropped(recording, data):
    image, mappings, samples = load(*recording)
    spoilers = st.sampled_from(
        [
            lambda s: s,
            lambda s: s._replace(branches=()),
            lambda s: s._replace(stack=()),
            lambda s: s._replace(pid=7, weight=5),
            lambda s: slid(s, 1),
            lambda s: slid(s, 2**40),
        ]
    )
    chosen = data.draw(st.lists(st.tuples(spoilers, st.sampled_from(samples)), min_size=1))
    spoiled = [spoil(sample) for spoil, sample in chosen]
    _, account = count(image, data.draw(st.permutations(mappings + spoiled)), Options())
    assert account.used + account.dropped.total() == account.read
    assert account.read == sum(sample.weight for sample in spoiled)


@given(st.lists(st.integers(0, 2), max_size=24), st.integers(-1, 5))
def test_folding_equals_its_definition(calls, longest):
    expected = calls
    for length in range(1, len(calls) if longest < 0 else longest + 1):
        kept = []
        for call in expected:
            kept.append(call)
            if kept[-2 * length : -length] == kept[-length:]:
                del kept[-length:]
        expected = kept
    assert list(fold_recursion(tuple(calls), longest)) == expected


@pytest.mark.parametrize("name", ["inline", "recursion-probe"])
def test_no_stage_changes_its_input(name):
    image, mappings, samples = load(name, True)
    counters, _ = count(image, mappings + samples, Options())
    raw = pipeline.symbolize(counters, image, Options()).value
    before = repr(counters), repr(raw)
    pipeline.finish(raw, counters, image, Options())
    assert (repr(counters), repr(raw)) == before


@given(st.text("abc", max_size=12), st.text("cde", max_size=6), st.sampled_from([-1, 1, 2]))
def test_callers_and_inliners_fold_as_one_sequence(calls, inlined, longest):
    callers, inliners = tuple(map(Frame, calls)), tuple(map(Frame, inlined))
    context = CallingFrames(callers, Options(compress_recursion=longest)).context(inliners, "leaf")
    assert context == (*fold_recursion(callers + inliners, longest), Frame("leaf"))
