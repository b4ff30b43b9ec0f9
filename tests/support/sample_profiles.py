"""Strategies for sample profiles, and a way through each format and back."""

import io
from pathlib import Path

from hypothesis import strategies as st

from profref.diagnostics import Diagnostics
from profref.formats.binary_profile import write_binary_profile
from profref.formats.profile import ProfileFormat, read_profile_and_format
from profref.formats.text_profile import write_text_profile
from profref.model.profile import Attribute, Frame, FunctionProfile, Location, Profile

names = st.sampled_from(
    ["a", "ab", "main", "_Z3fooi", "f.__uniq.12", "größe", "bad\udcff", "ns::f<a, b> (int)"]
)
locations = st.builds(
    Location, st.sampled_from([0, 1, 10, 65535]), st.sampled_from([0, 1, 2**32 - 1])
)
counts = st.one_of(st.integers(0, 300), st.integers(0, 2**54))
contexts = st.builds(
    lambda callers, leaf: (*callers, Frame(leaf)),
    st.lists(st.builds(Frame, names, locations), max_size=3),
    names,
)


@st.composite
def functions(draw, name, depth=0):
    function = FunctionProfile(name, total=draw(counts), head=draw(counts))
    function.checksum = draw(st.integers(1, 2**64 - 1))
    function.attributes = Attribute(draw(st.integers(0, 7)))
    function.body = draw(st.dictionaries(locations, counts, max_size=3))
    for location, callee, count in draw(st.lists(st.tuples(locations, names, counts), max_size=2)):
        function.add_call(location, callee, count)
    for location, callee in draw(st.lists(st.tuples(locations, names), max_size=2 - depth)):
        function.inlinees.setdefault(location, {})[callee] = draw(functions(callee, depth + 1))
    return function


@st.composite
def profiles(draw, plain=False):
    profile = Profile(
        context_sensitive=not plain and draw(st.booleans()),
        probe_based=not plain and draw(st.booleans()),
        preinlined=draw(st.booleans()),
        flow_sensitive=draw(st.booleans()),
        symbols=draw(st.none() | st.frozensets(names)),
    )
    keys = contexts if profile.context_sensitive else names.map(lambda name: (Frame(name),))
    for key in draw(st.lists(keys, max_size=3, unique=True)):
        profile.functions[key] = draw(functions(key[-1].function))
    return profile


def to_bytes(profile, kind, **options):
    out = io.BytesIO()
    if kind is ProfileFormat.TEXT:
        write_text_profile(profile, out)
    else:
        write_binary_profile(profile, out, extensible=kind is ProfileFormat.EXTENSIBLE, **options)
    return out.getvalue()


def from_bytes(data, folder, diagnostics=None):
    """The profile and its format. Without `diagnostics`, there must be no warning."""
    path = Path(folder, "profile")
    path.write_bytes(data)
    found = diagnostics or Diagnostics()
    result = read_profile_and_format(path, found)
    assert diagnostics or not found.warnings
    return result
