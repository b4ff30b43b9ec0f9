"""A draft of an issue for the tool's maintainers. A person should read it before it is filed."""

from collections.abc import Iterator
from pathlib import Path

from profaudit.converters.case import Case
from profaudit.reduce.lit_test import TEST
from profaudit.reduce.reduction import Reduction, Size
from profaudit.report import terminal, wording
from profaudit.results.check import CheckResult, Judgement, Stage, StageResult
from profaudit.text import counted, function_name, readable
from profaudit.tools import Tool

REPORT = "report.md"

_LONGEST_QUOTED_TRACE = 4000


def draft(
    reduction: Reduction,
    case: Case,
    tool: Tool,
    results: tuple[CheckResult, CheckResult],
    folder: Path,
) -> str:
    """`results` are the checks of the original and of `case`, which is in `folder`."""
    original, judgement = results[0].deciding, results[1].deciding
    first = judgement.first_divergence
    assert first
    paragraphs = [
        f"# [{tool.kind.command}] {_title(judgement, first)}",
        f"Version: {tool.version or 'unknown'}",
        *_known(judgement),
        "## To reproduce",
        _block("sh", first.command),
        f"Or run `lit . -D{tool.kind}=EXE` in this folder: `{TEST}` passes once this is fixed.",
        *_trace(reduction, case),
        "## What happens",
        *_observed(judgement, first),
        "## Evidence",
        "The expected values are those of profaudit's reference converter.",
        f"Before it was reduced, from {counted(reduction.before.samples, reduction.unit)}: "
        f"{readable(original.summary)}.",
        *(f"It is {cause.text}." for cause in original.causes),
        *_truth(original),
    ]
    return "\n\n".join(paragraphs).replace(f"{folder}/", "") + "\n"


def _title(judgement: Judgement, first: StageResult) -> str:
    if judgement.findings:
        return "; ".join(finding.title for finding in judgement.findings)
    if first.failure:
        return f"On a sound input, the tool {first.failure.text}"
    function = judgement.witness.function if judgement.witness else ""
    where = f" in {function_name(function)}" if function else ""
    return f"Wrong output{where}, with exit status 0"


def _known(judgement: Judgement) -> Iterator[str]:
    for finding in judgement.findings:
        report = f" It is already reported: {finding.report}" if finding.report else ""
        yield f"profaudit knows this as `{finding.id}`. {finding.explanation}{report}"


def _trace(reduction: Reduction, case: Case) -> Iterator[str]:
    size, content = Size.of(reduction.smallest), case.trace.read_bytes()
    yield f"`{case.trace}` has {counted(size.samples, reduction.unit)}."
    if b"\0" in content and reduction.smallest.samples:
        content = reduction.smallest.as_text().content()
    if b"\0" not in content and len(content) <= _LONGEST_QUOTED_TRACE:
        yield _block("text", content.decode(errors="replace"))


def _observed(judgement: Judgement, first: StageResult) -> Iterator[str]:
    yield f"{readable(judgement.summary)}."
    if first.failure and first.failure.log:
        yield _block("text", first.failure.log)
    if first.comparison:
        lines = terminal.difference_lines(first.comparison, ("expected", "found"))
        yield _block("text", terminal.plain(lines))
    if judgement.witness:
        facts = wording.witness_facts(judgement.witness)
        yield "\n".join(f"- {label}: `{text}`" for label, text in facts)


def _truth(original: Judgement) -> Iterator[str]:
    for stage in original.stages:
        if stage.stage is Stage.TRUTH and stage.comparison and stage.comparison.differing:
            yield "On that whole recording, the tool also differs from what ran under qemu:"
            lines = terminal.difference_lines(stage.comparison, ("ran", "found"))
            yield _block("text", terminal.plain(lines))


def _block(language: str, text: str) -> str:
    return f"```{language}\n{text.strip(chr(10))}\n```"
