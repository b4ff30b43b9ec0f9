"""Whether a profile has enough samples for its size."""

from profref.diagnostics import Diagnostics
from profref.model.profile import Profile


def density_of(profile: Profile, cutoff: int) -> float:
    """The least mean body count among the densest functions that hold `cutoff` millionths of
    all counts. Inlinees count as part of their function."""
    functions = []
    for function in profile.functions.values():
        counts = [count for nested in function.walk() for count in nested.body.values()]
        if counts:
            functions.append((sum(counts) / len(counts), sum(counts)))
    wanted = sum(samples for _, samples in functions) * cutoff / 1_000_000
    density, seen = 0.0, 0
    for mean, samples in sorted(functions, reverse=True):
        if seen >= wanted:
            break
        density, seen = mean, seen + samples
    return density


def advise(density: float, threshold: float, diagnostics: Diagnostics) -> None:
    if density == 0:
        diagnostics.warn(
            "no-density",
            "The output profile is empty or the --profile-density-cutoff-hot option "
            "is set too low.",
        )
    elif density < threshold:
        diagnostics.warn(
            "low-density",
            f"Sample PGO is estimated to optimize better with {threshold / density:.1f}x more "
            "samples. Please consider increasing sampling rate or profiling for longer duration "
            "to get more samples.",
        )
