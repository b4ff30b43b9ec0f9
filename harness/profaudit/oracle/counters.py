"""llvm-profgen's range and branch counters, summed over their contexts."""

from collections import Counter

from profaudit.oracle.contexts import judge_contexts
from profaudit.oracle.evidence import Evidence, as_decoded, gather, profgen_samples
from profaudit.oracle.relation import Relation, judge
from profaudit.truth.truthfile import Truth
from profref.image.binary import Image
from profref.model.counters import EXTERNAL, Branch, CounterProfile


def judge_counters(truth: Truth, image: Image, counters: CounterProfile) -> list[Relation]:
    evidence = gather(truth, (window for _, window in profgen_samples(truth, image)))
    ranges: Counter[tuple[int, int]] = Counter()
    branches: Counter[Branch] = Counter()
    for each in counters.contexts.values():
        ranges.update(each.ranges)
        branches.update(each.branches)
    executed: Counter[int] = Counter()
    for (first, last), count in ranges.items():
        for instruction in image.code.between(first, last):
            executed[instruction.address] += count

    relations = [
        judge("branches", true_branches(truth, image, evidence), branches, _branch_name),
        judge("instructions", true_instructions(truth, image, evidence), executed, hex),
    ]
    if counters.context_sensitive:
        relations += judge_contexts(truth, image, counters)
    # Under line contexts, ranges are cut where inlined code begins and ends.
    if image.probes or not counters.context_sensitive:
        relations.append(judge("ranges", _true_ranges(truth, image, evidence), ranges, _span))
    return relations


def true_branches(truth: Truth, image: Image, evidence: Evidence) -> Counter[Branch]:
    """Those that arrive in the binary. All other code, the PLT included, is one source."""
    counts: Counter[Branch] = Counter()
    for index, count in evidence.branches.items():
        (*_, source), _, target = truth.steps[index]
        if image.code.at(target):
            counts[source if image.code.at(source) else EXTERNAL, target] += count
    return counts


def true_instructions(truth: Truth, image: Image, evidence: Evidence) -> Counter[int]:
    counts: Counter[int] = Counter()
    for index, count in evidence.ranges.items():
        instructions = truth.steps[index].instructions
        if image.code.at(instructions[0]):
            for address in as_decoded(instructions, image):
                counts[address] += count
    return counts


def _true_ranges(truth: Truth, image: Image, evidence: Evidence) -> Counter[tuple[int, int]]:
    counts: Counter[tuple[int, int]] = Counter()
    for index, count in evidence.ranges.items():
        instructions = truth.steps[index].instructions
        if image.code.at(instructions[0]):
            counts[instructions[0], instructions[-1]] += count
    return counts


def _branch_name(branch: Branch) -> str:
    source, target = branch
    return f"{'external' if source == EXTERNAL else hex(source)} -> {target:#x}"


def _span(span: tuple[int, int]) -> str:
    return f"{span[0]:#x}-{span[1]:#x}"
