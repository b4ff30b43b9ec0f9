"""Which counts are hot and which are cold."""

from dataclasses import dataclass

from profref.model.profile import Profile
from profref.model.summary import summarize_profile
from profref.profgen.options import Options

_TOP_TENTH = 100_000


@dataclass(frozen=True, slots=True)
class Thresholds:
    """Each is the least of the largest counts that make up some share of the whole."""

    hottest: int
    """10%. The single largest count varies too much between runs to measure heat against."""
    hot: int
    cold: int


def thresholds_of(profile: Profile, options: Options) -> Thresholds:
    """Contexts are merged first, or splitting a function's counts would make it look colder."""
    summary = summarize_profile(profile)
    hot, cold = options.hot_count, options.cold_count
    return Thresholds(
        hottest=summary.min_count(_TOP_TENTH),
        hot=summary.min_count(options.cutoff_hot) if hot is None else hot,
        cold=summary.min_count(options.cutoff_cold) if cold is None else cold,
    )
