"""Add up what a converter makes of each of several recordings."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, TypeVar

from profref.diagnostics import InputError
from profref.merge import Merged, Part, merge_counters, merge_fdata, merge_samples
from profref.merge.parts import add_branches
from profref.model.counters import CounterProfile
from profref.model.fdata import BlockCount, BlockProfile, Fdata, Taken
from profref.model.profile import Profile

V = TypeVar("V")


def total(parts: Sequence[Part[V]]) -> V:
    """Of values of one type. InputError if two of them do not go together."""
    rules: dict[type, Any] = {
        Profile: merge_samples,
        CounterProfile: merge_counters,
        Fdata: merge_fdata,
        BlockProfile: _merge_blocks,
    }
    merged: Merged[V] = rules[type(parts[0].profile)](parts)
    for conflict in merged.conflicts:
        raise InputError(
            conflict.second,
            f"its counts cannot be added to those of {conflict.first} ({conflict.mixture})",
            remedy="record them all alike; if only some have call stacks, "
            "convert with --ignore-stack-samples",
            code=conflict.mixture,
        )
    return merged.profile


def _merge_blocks(parts: Sequence[Part[BlockProfile]]) -> Merged[BlockProfile]:
    counts: dict[BlockCount, Taken] = {}
    for part in parts:
        add_branches(counts, part.profile.counts, part.weight)
    # merge-fdata does not add up the entries from unknown code.
    shapes = {
        name: shape._replace(from_unknown=None)
        for part in parts
        for name, shape in part.profile.shapes.items()
    }
    return Merged(replace(parts[0].profile, counts=counts, shapes=shapes), ())
