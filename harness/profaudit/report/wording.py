"""The phrases that all reports share."""

import re
from functools import cache

from profaudit.check.result import Judgement, Samples, StageResult, State, Witness
from profaudit.compare.comparison import Comparison, Difference
from profaudit.compare.table import Entry, Kind
from profaudit.compare.thresholds import Measure, Measurement
from profaudit.doctor.result import Share

_MANGLED = re.compile(r"(?<![\w$])_[ZR][\w$]+")
_UNPRINTABLE = "[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]"
_LONGEST_NAME = 100

_NOUNS = {
    Kind.TOTAL: "total",
    Kind.HEAD: "head count",
    Kind.BODY: "count at",
    Kind.CALL: "calls at",
    Kind.MISPREDICTS: "mispredictions of",
    Kind.SAMPLES: "samples at",
    Kind.MEMORY: "memory access",
}


def readable(text: str) -> str:
    """Demangle every C++ or Rust name in `text`, and shorten those that no one could read."""
    text = _MANGLED.sub(lambda match: _shortened(_demangle(match[0])), text)
    return re.sub(r"(\.__uniq\.\d{4})\d+", r"\1...", text)


def demangled(text: str) -> str:
    """In full. Suffixes such as `.cold` stay as they are."""
    return _MANGLED.sub(lambda match: _demangle(match[0]), text)


@cache
def _shortened(name: str) -> str:
    """Leave out template arguments, and if that is not enough, parameters."""
    for opening, closing in "<>", "()":
        if len(name) > _LONGEST_NAME:
            name = _elided(name, opening, closing)
    return name


def _elided(name: str, opening: str, closing: str) -> str:
    kept, depth = [], 0
    for token in re.findall(r"operator(?:<=>|[<>]{1,2}=?|->\*?|\(\))|->|\(\)|.", name):
        if token == closing:
            depth -= 1
        if not depth:
            kept.append(f"{opening}..." if token == opening else token)
        if token == opening:
            depth += 1
    return name if depth else "".join(kept)


@cache
def _demangle(name: str) -> str:
    import pycxxfilt

    try:
        return pycxxfilt.demangle(name) or name
    except ValueError:
        return name


def printable(text: str) -> str:
    """Names, paths and a tool's messages can hold any bytes; a terminal or XML cannot."""

    def escape(match: re.Match[str]) -> str:
        code = ord(match[0])
        if 0xDC80 <= code <= 0xDCFF:  # A byte that is not UTF-8.
            code -= 0xDC00
        return f"\\x{code:02x}" if code < 0x100 else f"\\u{code:04x}"

    return text if text.isprintable() else re.sub(_UNPRINTABLE, escape, text)


def counted(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def percent(share: float) -> str:
    """Never rounds to all or to nothing."""
    value = 100 * share
    return f"{min(max(value, 0.01), 99.99) if 0 < share < 1 else value:.2f}%"


def function_name(name: str) -> str:
    return readable(name) or "(no function)"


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


def samples_text(samples: Samples) -> str:
    drops = [f"{count:,} dropped as {reason}" for reason, count in samples.dropped.items()]
    return ", ".join([f"{samples.read:,} read", f"{samples.used:,} used", *drops])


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
    return f"total change {percent(value / 100)} (at most {limit:g}%)"
