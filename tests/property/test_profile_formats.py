import io
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from profaudit.compare.sample_profile import profile_size, profile_table
from profaudit.compare.table import weight
from profref.diagnostics import Diagnostics, InputError, UnsupportedError
from profref.formats.counters_text import parse_counters, write_counters
from profref.formats.profile import ProfileFormat, as_kept
from profref.model.counters import CounterProfile, Counters
from support.sample_profiles import contexts, from_bytes, profiles, to_bytes

TEXT, PLAIN, EXTENSIBLE = ProfileFormat.TEXT, ProfileFormat.BINARY, ProfileFormat.EXTENSIBLE


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("profiles")


@given(profiles())
def test_text_round_trips(folder, profile):
    assert from_bytes(to_bytes(profile, TEXT), folder) == (as_kept(profile, TEXT), TEXT)


@given(profiles(plain=True))
def test_plain_binary_round_trips(folder, profile):
    assert from_bytes(to_bytes(profile, PLAIN), folder) == (as_kept(profile, PLAIN), PLAIN)


@given(profiles(), st.booleans(), st.booleans())
def test_extensible_round_trips(folder, profile, md5, compress):
    data = to_bytes(profile, EXTENSIBLE, md5=md5, compress=compress)
    assert from_bytes(data, folder) == (as_kept(profile, EXTENSIBLE, md5=md5), EXTENSIBLE)


@given(profiles(), st.sampled_from([TEXT, EXTENSIBLE]))
def test_hashed_names_are_not_hashed_again(folder, profile, kind):
    hashed = as_kept(profile, EXTENSIBLE, md5=True)
    read, _ = from_bytes(to_bytes(hashed, kind, **{"md5": True} if kind != TEXT else {}), folder)
    assert read == as_kept(hashed, kind, md5=True)
    assert read.functions.keys() == hashed.functions.keys()


@given(profiles(plain=True), st.sampled_from([PLAIN, EXTENSIBLE]), st.data())
def test_a_cut_binary_profile_is_refused(folder, profile, kind, data):
    whole = to_bytes(profile, kind)
    with pytest.raises(InputError):
        from_bytes(whole[: data.draw(st.integers(1, len(whole) - 1))], folder)


@given(profiles(), st.sampled_from([TEXT, EXTENSIBLE]), st.randoms(use_true_random=False))
def test_damage_gives_a_profile_or_a_refusal(folder, profile, kind, random):
    whole = to_bytes(profile, kind) or b"\n"
    for _ in range(10):
        damaged = bytearray(whole)
        damaged[random.randrange(len(whole))] = random.choice(b"\0\x01\x7f\xff\n :[9")
        with suppress(InputError, UnsupportedError):
            read, _ = from_bytes(damaged, folder, Diagnostics())
            assert all(key[-1].function == top.name for key, top in read.functions.items())


addresses = st.integers(0, 2**64 - 1)
tables = st.dictionaries(st.tuples(addresses, addresses), addresses, max_size=3).map(
    lambda table: defaultdict(int, table)
)
counters = st.builds(Counters, tables, tables)
keys = st.one_of(contexts, st.lists(addresses, max_size=3).map(tuple))


@given(
    st.one_of(
        counters.map(lambda only: CounterProfile({(): only})),
        st.dictionaries(keys, counters, min_size=1, max_size=3).map(
            lambda table: CounterProfile(table, context_sensitive=True)
        ),
    ),
    addresses,
)
def test_counters_round_trip(profile, base):
    out = io.BytesIO()
    write_counters(profile, out, base)
    lines = out.getvalue().decode(errors="surrogateescape").splitlines()
    assert parse_counters(lines, Path("counters"), base) == profile


@given(profiles())
def test_a_profiles_size_is_that_of_its_table(profile):
    table = profile_table(profile)
    assert profile_size(profile) == (len(table), weight(table))
