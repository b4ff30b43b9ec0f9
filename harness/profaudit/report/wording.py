"""The phrases that all reports share."""

from profaudit.compare.comparison import Comparison, Difference
from profaudit.compare.table import Entry, Kind
from profaudit.compare.thresholds import Measure, Measurement
from profaudit.results.check import Judgement, Samples, Share, StageResult, State, Witness
from profaudit.text import counted, function_name, percent, readable

_NOUNS = {
    Kind.TOTAL: "total",
    Kind.HEAD: "head count",
    Kind.BODY: "count at",
    Kind.CALL: "calls at",
    Kind.MISPREDICTS: "mispredictions of",
    Kind.SAMPLES: "samples at",
    Kind.MEMORY: "memory access",
}


def entry_text(entry: Entry) -> str:
    """`count at 3.1, inlined at 2: leaf, in [main:1 @ work]`"""
    text = f"{_NOUNS.get(entry.kind, entry.kind.value)} {entry.place}".rstrip()
    if entry.target:
        text += f" -> {entry.target}"
    if entry.inlined:
        text += f", inlined at {' > '.join(entry.inlined)}"
    if entry.context:
        text += f", in [{entry.context}]"
    return readable(text)


def value_text(value: int | None) -> str:
    return "absent" if value is None else str(value)


def change_text(difference: Difference) -> str:
    """`+1`, or nothing where subtraction means nothing."""
    if not difference.size:
        return ""
    return f"{(difference.actual or 0) - (difference.expected or 0):+}"


def comparison_text(comparison: Comparison) -> str:
    entries = counted(comparison.compared, "entry", "entries")
    if not comparison.differing:
        return (
            entries if comparison.vacuous else f"{entries}, weight {comparison.expected_weight:,}"
        )
    if comparison.vacuous:
        return f"{comparison.differing:,} of {entries}"
    return (
        f"{comparison.differing:,} of {entries}"
        f", in {counted(len(comparison.functions), 'function')}"
        f"; weight {comparison.expected_weight:,} -> {comparison.actual_weight:,}"
        f"; overlap {percent(comparison.overlap)}"
    )


def stage_text(stage: StageResult) -> str:
    if stage.failure:
        return stage.failure.text
    if stage.state is State.EMPTY:
        return "neither side has a count"
    return comparison_text(stage.comparison) if stage.comparison else stage.reason


def subject_text(judgement: Judgement) -> str:
    facts = [f"LLVM {judgement.version}"] if judgement.version else []
    if judgement.judged_as and str(judgement.judged_as) != (judgement.version or "").split(".")[0]:
        facts.append(f"judged as LLVM {judgement.judged_as}")
    return judgement.subject + (f" ({', '.join(facts)})" if facts else "")


def witness_facts(witness: Witness) -> list[tuple[str, str]]:
    facts = [
        ("function", function_name(witness.function)),
        ("source", readable(witness.source)),
        ("addresses", " ".join(map(hex, witness.addresses))),
        ("sample", witness.sample and f"{witness.sample_place}: {witness.sample}"),
    ]
    return [(label, text) for label, text in facts if text]


def samples_text(samples: Samples | Share) -> str:
    drops = [f"{count:,} dropped as {reason}" for reason, count in samples.dropped.items()]
    return ", ".join([f"{samples.read:,} read", f"{samples.used:,} used", *drops])


def shortfalls_text(samples: Samples) -> str:
    parts = [] if samples.density is None else [f"density {samples.density:.1f}"]
    if samples.weight and samples.own_counts_kept is not None:
        loss = round(1 - samples.own_counts_kept / 100, 9)
        parts.append(f"lacks {percent(loss) if loss else 'none'} of the binary's own counts")
    return ", ".join(parts)


def share_name(share: Share) -> str:
    return share.name if share.pid is None else f"{share.pid} {share.name}".rstrip()


def drops_text(share: Share) -> str:
    return ", ".join(f"{count:,} {reason}" for reason, count in share.dropped.items())


def measurement_text(measurement: Measurement) -> str:
    value, limit = measurement.value, measurement.limit
    if measurement.measure is Measure.HOT_LOST:
        return f"{counted(int(value), 'hot function')} lost (at most {limit:g})"
    if measurement.measure is Measure.OVERLAP:
        return f"overlap {percent(value / 100)} (at least {limit:g}%)"
    if measurement.measure is Measure.SOURCE_OVERLAP:
        return f"overlap by source function {percent(value / 100)} (at least {limit:g}%)"
    return f"total change {percent(value / 100)} (at most {limit:g}%)"
