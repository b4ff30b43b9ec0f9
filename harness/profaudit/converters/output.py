"""What a converter wrote, read by its content."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from profaudit.compare.bolt_profile import block_table, fdata_table, statistics_table, yaml_table
from profaudit.compare.counters import counters_table
from profaudit.compare.sample_profile import Rename, function_weights, profile_table, property_entry
from profaudit.compare.table import Table
from profaudit.compare.thresholds import own_weights
from profref.diagnostics import Diagnostics, Notice
from profref.formats.binary_profile_layout import Flaw, ProfileFormat
from profref.formats.counters_text import read_counters
from profref.formats.detect import FileKind, detect, wrong_kind
from profref.formats.profile import read_profile_and_format
from profref.model.bolt_yaml import YamlProfile
from profref.model.counters import CounterProfile
from profref.model.fdata import BlockProfile, Fdata, Statistics
from profref.model.profile import Profile

SAMPLE_PROFILES = frozenset({FileKind.TEXT_PROFILE, FileKind.BINARY_PROFILE})
BOLT_PROFILES = frozenset({FileKind.FDATA, FileKind.YAML})
PROFILES = SAMPLE_PROFILES | BOLT_PROFILES | {FileKind.COUNTERS}

_FAULTS: dict[str, str] = {
    Flaw.WRONG_SUMMARY: "a summary that does not fit the counts",
    Flaw.PARTIAL: "marked as partial",
    Flaw.NO_INDEX: "no index of functions",
    Flaw.REPEATED_FUNCTION: "a function stored twice",
    Flaw.UNMARKED_SUFFIXES: "unique names that are not marked as such",
    Flaw.NOT_FLAT: "inlinees in a section marked as flat",
    "wrong-percentage": "a percentage that does not fit the numbers",
}
"""By notice: how an output can be wrong though its counts are right."""

Value = Profile | CounterProfile | Fdata | BlockProfile | YamlProfile | Statistics


@dataclass(frozen=True, slots=True)
class Output:
    value: Value | None
    """None for an empty file, which is an empty profile of any format."""
    format: ProfileFormat = ProfileFormat.TEXT
    notices: tuple[Notice, ...] = ()
    """What the reader had to say."""
    short_summary: bool = False
    """Its summary leaves out counts. That is right only where inlinees have been duplicated."""

    @property
    def has_hashed_names(self) -> bool:
        return isinstance(self.value, Profile) and self.value.hashed_names

    def table(
        self, rename: Rename = str, function_at: Callable[[int], str] = lambda _: ""
    ) -> Table:
        table = _value_table(self.value, rename, function_at)
        for notice in self.notices:
            if fault := _FAULTS.get(notice.code):
                table[property_entry(fault)] = 1
        return table

    def weights(self, function_at: Callable[[int], str]) -> Counter[str]:
        """By function, of those that have any."""
        if isinstance(self.value, Profile):
            return function_weights(self.value)
        return +own_weights(self.table(function_at=function_at))


def read_output(path: Path, kinds: frozenset[FileKind], expected: str, base: int = 0) -> Output:
    """Read a file of one of `kinds`, which `expected` names. Counters are offsets from `base`."""
    kind = detect(path)
    if kind is FileKind.EMPTY:
        return Output(None)
    if kind not in kinds:
        raise wrong_kind(path, kind, expected)
    diagnostics = Diagnostics()
    if kind is FileKind.COUNTERS:
        return Output(read_counters(path, base))
    if kind is FileKind.FDATA:
        from profref.formats.fdata import read_fdata

        return Output(read_fdata(path, diagnostics), notices=tuple(diagnostics.warnings))
    if kind is FileKind.YAML:
        from profref.formats.bolt_yaml import read_bolt_yaml

        return Output(read_bolt_yaml(path))
    profile, profile_format = read_profile_and_format(path, diagnostics)
    short_summary = bool(diagnostics.account.tallies["short-summary"])
    return Output(profile, profile_format, tuple(diagnostics.warnings), short_summary)


def _value_table(value: Value | None, rename: Rename, function_at: Callable[[int], str]) -> Table:
    match value:
        case Profile():
            return profile_table(value, rename)
        case CounterProfile():
            return counters_table(value, function_at)
        case Fdata():
            return fdata_table(value)
        case BlockProfile():
            return block_table(value)
        case YamlProfile():
            return yaml_table(value)
        case Statistics():
            return statistics_table(value)
        case None:
            return {}
