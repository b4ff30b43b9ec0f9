"""The merge of clang's sample profiles."""

from collections.abc import Iterable

from profref.formats.profile import with_hashed_names
from profref.merge.parts import Agreement, Merged, Mixture, Part, add, add_counts
from profref.model.profile import FunctionProfile, Profile, guid


def merge_samples(parts: Iterable[Part[Profile]]) -> Merged[Profile]:
    """If one part has MD5 names, so has the merge: a hash cannot be turned back into a name."""
    merged, agreement = Profile(), Agreement()
    for part in parts:
        profile = part.profile
        if profile.symbols:
            merged.symbols = profile.symbols | (merged.symbols or frozenset())
        if not profile.functions or not _is_of_one_kind(part, agreement):
            continue
        merged.probe_based = profile.probe_based
        merged.context_sensitive = profile.context_sensitive
        merged.flow_sensitive = profile.flow_sensitive
        merged.preinlined |= profile.preinlined
        if merged.hashed_names and not profile.hashed_names:
            profile = with_hashed_names(profile)
        if profile.hashed_names and not merged.hashed_names:
            merged = with_hashed_names(merged)
            agreement.rename(lambda name: str(guid(name)))
        for name, checksums in _checksums(profile).items():
            agreement.holds(Mixture.CHECKSUM, part.name, checksums, name)
        for context, function in profile.functions.items():
            if context not in merged.functions:
                merged.functions[context] = _without_counts(function)
            _add_function(merged.functions[context], function, part, agreement)
    return Merged(merged, agreement.conflicts)


def _is_of_one_kind(part: Part[Profile], agreement: Agreement) -> bool:
    """The same location means another place in a profile of another kind."""
    profile = part.profile
    return (
        agreement.holds(Mixture.PROBES, part.name, profile.probe_based)
        and agreement.holds(Mixture.CONTEXTS, part.name, profile.context_sensitive)
        and agreement.holds(Mixture.DISCRIMINATORS, part.name, profile.flow_sensitive)
    )


def _checksums(profile: Profile) -> dict[str, set[int]]:
    """By function. Two are a conflict even in two contexts, since no build can match them both."""
    checksums: dict[str, set[int]] = {}
    for record in profile.functions.values() if profile.probe_based else ():
        for function in record.walk():
            if function.checksum:
                checksums.setdefault(function.name, set()).add(function.checksum)
    return checksums


def _without_counts(function: FunctionProfile) -> FunctionProfile:
    """Attributes do not add up: the first part that has a record decides them."""
    return FunctionProfile(function.name, attributes=function.attributes)


def _add_function(
    record: FunctionProfile, addition: FunctionProfile, part: Part[Profile], agreement: Agreement
) -> None:
    pending = [(record, addition)]
    while pending:
        into, function = pending.pop()
        into.checksum = into.checksum or function.checksum
        if function.checksum not in (0, into.checksum):
            agreement.breaks(Mixture.CHECKSUM, part.name, function.name)
            continue
        into.total = add(into.total, function.total, part.weight)
        into.head = add(into.head, function.head, part.weight)
        add_counts(into.body, function.body, part.weight)
        for location, targets in function.calls.items():
            add_counts(into.calls.setdefault(location, {}), targets, part.weight)
        for location, callees in function.inlinees.items():
            inlinees = into.inlinees.setdefault(location, {})
            for name, callee in callees.items():
                if name not in inlinees:
                    inlinees[name] = _without_counts(callee)
                pending.append((inlinees[name], callee))
