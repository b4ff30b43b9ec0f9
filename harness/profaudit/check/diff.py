"""Compare two profiles, exactly or within thresholds."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from profaudit.check.spool import spooled
from profaudit.compare.comparison import Comparison, compare
from profaudit.compare.drift import Drift, drift
from profaudit.compare.local_names import respelled
from profaudit.compare.sample_profile import unhasher
from profaudit.compare.table import Table
from profaudit.compare.thresholds import Measurement, Thresholds, lost_hot_functions, measurements
from profaudit.converters.output import PROFILES, Output, read_output
from profaudit.results.check import DiffResult, Verdict
from profref.diagnostics import Notice, UsageError
from profref.formats.binary_profile_layout import ProfileFormat
from profref.formats.detect import detect
from profref.formats.profile import as_kept
from profref.model.counters import CounterProfile
from profref.model.fdata import BlockProfile, Fdata
from profref.model.profile import Profile


def diff_files(first: Path, second: Path, limits: Thresholds) -> DiffResult:
    with spooled(first, second) as (paths, _):
        a, b = (read_output(path, PROFILES, "a profile") for path in paths)
        if a.value is not None and b.value is not None and type(a.value) is not type(b.value):
            raise UsageError(
                f"{first} is {detect(paths[0])}, but {second} is {detect(paths[1])}",
                remedy="give two sample profiles, two fdata, two YAML or two unsymbolized ones",
            )
    if limits.min_source_overlap is not None and isinstance(a.value, CounterProfile):
        raise UsageError(
            f"--min-source-overlap needs functions, but {first} has only addresses",
            remedy="convert it with --unsymbolized-profile, or give --min-overlap",
        )
    notes = (*a.notices, *b.notices)
    if isinstance(a.value, Fdata | BlockProfile) and isinstance(b.value, Fdata | BlockProfile):
        value = respelled(b.value, like=a.value)
        if value is not b.value:
            b = replace(b, value=value)
            notes += (Notice("local-names", "local names with and without their file were paired"),)
    before, after = comparable_tables(a, b)
    comparison = compare(before, after)
    lost = lost_hot_functions(before, after) if comparison.differing else ()
    comparable = comparison.expected_weight and comparison.actual_weight and not _clash(a, b)
    moved = drift(before, after) if comparable and comparison.differing else None
    measured: tuple[Measurement, ...] = ()
    if comparable:
        by_source = moved if comparison.differing else Drift(1.0)
        measured = tuple(measurements(limits, comparison, len(lost), by_source))
    verdict, summary = _decide(comparison, measured, _clash(a, b))
    if a.value is not None and b.value is not None and a.format is not b.format:
        notes += (Notice("formats-differ", "only what both file formats hold was compared"),)
    return DiffResult(
        str(first), str(second), verdict, summary, comparison, measured, lost, notes, moved
    )


def comparable_tables(
    first: Output, second: Output, function_at: Callable[[int], str] = lambda _: ""
) -> tuple[Table, Table]:
    """The same profile gives the same table in any two formats, with names hashed or not."""
    a, b = first.value, second.value
    if not isinstance(a, Profile) or not isinstance(b, Profile):
        return first.table(function_at=function_at), second.table(function_at=function_at)
    return _shared_table(first, a, second, b), _shared_table(second, b, first, a)


def _shared_table(output: Output, profile: Profile, other: Output, theirs: Profile) -> Table:
    rename = unhasher(theirs) if profile.hashed_names else str
    if output.format is not other.format:
        if ProfileFormat.EXTENSIBLE in (output.format, other.format):
            # Text need not show that the pre-inliner ran, which decides what extbinary keeps.
            binary = profile if output.format is ProfileFormat.EXTENSIBLE else theirs
            preinlined = profile.preinlined or binary.preinlined
            profile = as_kept(replace(profile, preinlined=preinlined), ProfileFormat.EXTENSIBLE)
        profile = as_kept(profile, ProfileFormat.TEXT)
    if (output.format, profile.hashed_names) != (other.format, theirs.hashed_names):
        profile = replace(profile, hashed_names=False)
    return replace(output, value=profile).table(rename)


def _clash(first: Output, second: Output) -> bool:
    """A probe's index and a line's offset can be equal, but they are not the same place."""
    a, b = first.value, second.value
    return isinstance(a, Profile) and isinstance(b, Profile) and a.probe_based != b.probe_based


def _decide(
    comparison: Comparison, measured: tuple[Measurement, ...], clash: bool
) -> tuple[Verdict, str]:
    if comparison.vacuous:
        return Verdict.INCONCLUSIVE, "both profiles are empty, so there is nothing to compare"
    if not comparison.expected_weight or not comparison.actual_weight:
        which = "second" if comparison.expected_weight else "first"
        return Verdict.NEW_DIVERGENCE, f"the {which} profile is empty"
    if clash:
        return Verdict.NEW_DIVERGENCE, "one profile counts probes, the other lines"
    if comparison.agrees:
        return Verdict.AGREE, f"the profiles are equal, in all {comparison.compared:,} entries"
    if failed := [f"--{each.measure}" for each in measured if not each.passed]:
        return Verdict.NEW_DIVERGENCE, f"the profiles differ beyond {' and '.join(failed)}"
    if measured:
        return Verdict.AGREE, "the profiles differ, within the thresholds"
    return (
        Verdict.NEW_DIVERGENCE,
        f"the profiles differ in {comparison.differing:,} of {comparison.compared:,} entries",
    )
