"""How often each function was entered: the head counts of a flat sample profile."""

from collections import Counter

from profaudit.oracle.counters import true_branches, true_instructions
from profaudit.oracle.evidence import Evidence, gather, profgen_samples
from profaudit.oracle.relation import Relation, judge
from profaudit.truth.truthfile import Truth
from profref.image.binary import Image
from profref.image.names import canonical_name
from profref.model.profile import Profile


def judge_entry_counts(truth: Truth, image: Image, profile: Profile) -> Relation:
    """`profile` is made without contexts, and is not trimmed."""
    evidence = gather(truth, (window for _, window in profgen_samples(truth, image)))
    count_entries = _entry_probes if profile.probe_based else _arrivals
    # llvm-profgen removes these, since many functions share each name.
    expected = {
        name: count
        for name, count in count_entries(truth, image, evidence).items()
        if not name.startswith(("__cxx_global_var_init", "__tls_init"))
    }
    actual = {function.name: function.head for function in profile.functions.values()}
    return judge("entry counts", expected, actual, str)


def _arrivals(truth: Truth, image: Image, evidence: Evidence) -> Counter[str]:
    """With lines, any branch to a function's entry counts: a call, a tail call or a loop."""
    counts: Counter[str] = Counter()
    for (_, target), count in true_branches(truth, image, evidence).items():
        part = image.functions.range_at(target)
        if part and part.is_entry and part.start == target:
            counts[canonical_name(image.functions.profile_name(part.function))] += count
    return counts


def _entry_probes(truth: Truth, image: Image, evidence: Evidence) -> Counter[str]:
    """With probes, each execution of probe 1 counts, unless a call site places it in a caller."""
    counts: Counter[str] = Counter()
    if image.probes is None:
        return counts
    executed = true_instructions(truth, image, evidence)
    sampled = {*executed}.union(*true_branches(truth, image, evidence))
    parts = filter(None, map(image.functions.range_at, sampled))
    probes = image.probes.of({part.function for part in parts})
    for address, count in executed.items():
        for probe in probes.in_range(address, address):
            if probe.index == 1 and (probe.node.parent is None or probe.node.call_site == 0):
                counts[probe.node.name] += count
    return counts
