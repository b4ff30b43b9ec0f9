"""The name under which clang looks a function up in a sample profile."""

import re
from collections.abc import Callable
from functools import cache

from profref.formats.profile import ProfileFormat
from profref.formats.profile_syntax import names
from profref.image.names import canonical_name
from profref.model.profile import Profile

UNIQUE = ".__uniq."
_UNIQUE_SUFFIX = re.compile(r"\.__uniq\.[^.]*$")


def lookup_rule(profile: Profile, saved_as: ProfileFormat) -> Callable[[str], str]:
    """clang cuts `.llvm.N` and `.part.N` from a function's name, and never from the profile's.

    It cuts `.__uniq.N` too, if the file says that none of its names has that. Only extbinary can,
    and only of names that it spells out.
    """
    says_so = saved_as is ProfileFormat.EXTENSIBLE and not profile.hashed_names
    if says_so and not any(UNIQUE in name for name in names(profile)):
        return cache(lambda name: _UNIQUE_SUFFIX.sub("", canonical_name(name)))
    return canonical_name
