"""The parts of a merge, read one at a time: a thousand must not all be in memory."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from profaudit.compare.sample_profile import profile_size, unhasher
from profaudit.compare.table import Table, weight
from profaudit.converters.output import BOLT_PROFILES, SAMPLE_PROFILES, Output, read_output
from profaudit.ledger.merges.predictors import Form
from profaudit.merge.flags import MERGE_FDATA_FLAGS, PROFDATA_FLAGS, Options, parse_options
from profaudit.merge.inputs import Input
from profaudit.tools import ToolKind
from profref.cli.flags import Flag
from profref.diagnostics import InputError, Notice
from profref.formats.bolt_yaml import read_yaml_profile
from profref.formats.detect import FileKind, detect, wrong_kind
from profref.formats.profile import ProfileFormat, as_kept
from profref.formats.source import read_lines
from profref.merge import Merged, Part, merge_fdata, merge_samples, merge_yaml
from profref.model.bolt_yaml import YamlProfile
from profref.model.fdata import Fdata
from profref.model.profile import Profile


@dataclass(frozen=True, slots=True)
class Family:
    """The formats that can be merged with each other."""

    name: str
    files: frozenset[FileKind]
    merge: Callable[[Iterable[Part[Any]]], Merged[Any]]
    converter: ToolKind
    flags: Sequence[Flag]


_FAMILIES = (
    Family("a sample profile", SAMPLE_PROFILES, merge_samples, ToolKind.PROFGEN, PROFDATA_FLAGS),
    Family(
        "fdata", frozenset({FileKind.FDATA}), merge_fdata, ToolKind.PERF2BOLT, MERGE_FDATA_FLAGS
    ),
    Family("YAML", frozenset({FileKind.YAML}), merge_yaml, ToolKind.PERF2BOLT, MERGE_FDATA_FLAGS),
)


@dataclass(frozen=True, slots=True)
class Facts:
    """What is kept of a part once it has been added."""

    form: Form
    counts: int
    notices: tuple[Notice, ...]
    events: frozenset[str]
    build_id: str


class Parts:
    def __init__(
        self, inputs: Sequence[Input], flags: Sequence[str], announce: Callable[[str], None]
    ) -> None:
        self.inputs, self._announce = inputs, announce
        self.family = _family_of([each.path for each in inputs])
        is_blank = all(detect(each.path) is FileKind.EMPTY for each in inputs)
        self.options = Options() if is_blank else parse_options(flags, self.family.flags)
        self._facts: dict[Path, Facts] = {}

    def read(self, path: Path) -> Output:
        """A part, or a merge of them."""
        if self.family.merge is merge_yaml and detect(path) is FileKind.YAML:
            return Output(read_yaml_profile(path))
        return read_output(path, self.family.files, f"{self.family.name}, as the parts are")

    def __iter__(self) -> Iterator[Part[Any]]:
        return self.weighted([each.weight for each in self.inputs])

    def weighted(self, weights: Sequence[int]) -> Iterator[Part[Any]]:
        """Without the empty files, and those of weight 0."""
        for (_, path), times in zip(self.inputs, weights, strict=True):
            if times and (value := self._value(path)) is not None:
                yield Part(str(path), value, times)

    @cached_property
    def right(self) -> Merged[Any]:
        return self.family.merge(self)

    @property
    def facts(self) -> list[Facts]:
        _ = self.right
        return [self._facts[each.path] for each in self.inputs]

    def table(self, merged: Any, like: Output) -> Table:
        """Of a merge of these parts, as it would read back from a file such as `like`."""
        if isinstance(merged, Profile):
            merged = self._as_written(merged, like)
        return self.table_as_it_is(Output(merged))

    def tables(self, like: Output) -> Iterator[Part[Table]]:
        """One for each part, an empty one too."""
        for times, path in self.inputs:
            value = self._value(path)
            yield Part(str(path), {} if value is None else self.table(value, like), times)

    def table_as_it_is(self, output: Output) -> Table:
        return output.table(self._unhash if output.has_hashed_names else str)

    @cached_property
    def _unhash(self) -> Callable[[str], str]:
        return unhasher(self.right.profile)

    def _as_written(self, profile: Profile, like: Output) -> Profile:
        options = self.options
        symbols = None if options.drop_symbols else profile.symbols
        profile = replace(profile, symbols=self._given_symbols | (symbols or frozenset()))
        kind = options.format or like.format
        needs_metadata = profile.context_sensitive or profile.probe_based
        if needs_metadata and kind not in (ProfileFormat.TEXT, ProfileFormat.EXTENSIBLE):
            return profile  # No file of that format can be right.
        return as_kept(profile, kind, md5=options.use_md5 or like.has_hashed_names)

    @cached_property
    def _given_symbols(self) -> frozenset[str]:
        path = self.options.symbol_file
        lines = map(str.strip, read_lines(path) if path else ())
        return frozenset(line for line in lines if line)

    def _value(self, path: Path) -> Any:
        self._announce(f"reading {path.name}")
        output = self.read(path)
        if path not in self._facts:
            self._facts[path] = _facts_of(output)
        value = output.value
        if isinstance(value, Profile) and self.options.flow_sensitive:
            value.flow_sensitive = True
        return value


def _facts_of(output: Output) -> Facts:
    value = output.value
    counts = profile_size(value)[1] if isinstance(value, Profile) else weight(output.table())
    preinlined = isinstance(value, Profile) and value.preinlined
    return Facts(
        Form(output.format, not counts, output.has_hashed_names, preinlined),
        counts,
        output.notices,
        value.events if isinstance(value, Fdata | YamlProfile) else frozenset(),
        value.build_id if isinstance(value, YamlProfile) else "",
    )


def _family_of(paths: Sequence[Path]) -> Family:
    first: tuple[Family, Path] | None = None
    for path in paths:
        if (kind := detect(path)) is FileKind.EMPTY:
            continue
        if kind not in SAMPLE_PROFILES | BOLT_PROFILES:
            raise wrong_kind(path, kind, "a sample profile, fdata or YAML")
        family = next(each for each in _FAMILIES if kind in each.files)
        first = first or (family, path)
        if family is not first[0]:
            raise InputError(
                path,
                f"is {family.name}, but {first[1]} is {first[0].name}",
                remedy="no tool merges the two: give parts of one kind",
                code="mixed-formats",
            )
    return first[0] if first else _FAMILIES[0]
