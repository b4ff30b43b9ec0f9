"""Are the parts fit to merge, is the profile their merge, and will its consumer use it?"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from profaudit.check.allow import may_pass, unknown_ids
from profaudit.compare.comparison import compare
from profaudit.compare.sample_profile import with_attributes_of_any_part
from profaudit.compare.table import LABELS, Table, weight
from profaudit.consumer.applying import unmarked_hashes
from profaudit.consumer.obstacle import Consumer, Effect, Obstacle, UseCode
from profaudit.converters.case import Settings
from profaudit.converters.output import Output
from profaudit.converters.reference import Run
from profaudit.converters.sizes import EVERYTHING, size_between, size_of
from profaudit.merge.explaining import Culprit, bugs_of_failure, bugs_of_output, found_weights
from profaudit.merge.parts import Parts
from profaudit.report import merge as words
from profaudit.report.obstacles import cause_of
from profaudit.results.check import Cause, Finding, Size, Verdict
from profaudit.results.merge import MergePart, MergeResult
from profref.diagnostics import Notice
from profref.formats.binary_profile_layout import Flaw, ProfileFormat
from profref.limits import MAX_COUNT
from profref.model.profile import Attribute, Profile


def judge(
    subject: str, parts: Parts, run: Run, settings: Settings, major: int | None = None
) -> MergeResult:
    """`major` is the LLVM version of the tool, if one ran and said so."""
    listed = tuple(
        MergePart(str(path), times, facts.counts)
        for (times, path), facts in zip(parts.inputs, parts.facts, strict=True)
    )
    notes = (*_notes_on(parts), *(Cause(n.code, n.text) for n in unknown_ids(settings.allow)))
    result = MergeResult(
        subject, Verdict.AGREE, listed, command=run.command, failure=run.failure, notes=notes
    )
    if conflicts := parts.right.conflicts:
        return replace(result, verdict=Verdict.BAD_PARTS, problems=words.conflict_causes(conflicts))
    if not any(each.counts for each in listed) and not (run.output and run.output.table()):
        return replace(result, verdict=Verdict.INCONCLUSIVE)
    if run.failure:
        result = replace(result, verdict=Verdict.TOOL_FAILURE)
        return _with_findings(
            result, bugs_of_failure(parts, run.failure, major), EVERYTHING, settings
        )
    if run.output is None:
        result = replace(result, problems=(Cause("unsupported", run.skipped),))
        return replace(result, verdict=Verdict.INCONCLUSIVE)
    return _judge_output(result, parts, run.output, run.obstacle, settings)


def _judge_output(
    result: MergeResult,
    parts: Parts,
    output: Output,
    unloadable: Obstacle | None,
    settings: Settings,
) -> MergeResult:
    settings.step("comparing")
    expected = parts.table(parts.right.profile, output)
    counts = [count for entry, count in expected.items() if entry.kind not in LABELS]
    found = parts.table_as_it_is(_with_faults(output, parts, overflows=sum(counts) > MAX_COUNT))
    if parts.options.partial and output.format is ProfileFormat.EXTENSIBLE:
        expected |= Output(None, notices=(Notice(Flaw.PARTIAL, ""),)).table()
    expected = with_attributes_of_any_part(
        expected, found, (t.profile for t in parts.tables(output))
    )
    comparison = compare(expected, found)
    obstacles = [*filter(None, [unloadable]), *_obstacles(parts, output)]
    faults = [each for each in obstacles if each.fails]
    notes = [cause_of(each) for each in obstacles if not each.fails]
    notes += [words.saturation(counts.count(MAX_COUNT))] * (MAX_COUNT in counts)
    result = replace(result, comparison=comparison, notes=(*result.notes, *notes))
    if not (comparison.differing or faults):
        return replace(result, verdict=Verdict.INCONCLUSIVE) if comparison.vacuous else result

    settings.step("looking for the cause")
    if culprits := bugs_of_output(parts, output, found, {each.code for each in faults}):
        result = _with_findings(
            result, culprits, _size(expected, found, faults, culprits), settings
        )
        explained = {effect.obstacle for _, effect in culprits}
        if not (faults := [each for each in faults if each.code not in explained]):
            return result
        verdict = result.verdict if result.exit_status else Verdict.UNUSABLE_PROFILE
    elif comparison.differing:
        result = _with_weights(result, found_weights(parts, output, expected, found))
        verdict = Verdict.NEW_DIVERGENCE
    else:
        verdict = Verdict.UNUSABLE_PROFILE
    problems = (*result.problems, *map(cause_of, faults))
    return replace(result, verdict=verdict, problems=problems, allowed=False)


def _with_faults(output: Output, parts: Parts, *, overflows: bool) -> Output:
    """No summary can hold a sum past 64 bits. A short one is right if inlinees are duplicates."""
    if overflows:
        return replace(
            output, notices=tuple(n for n in output.notices if n.code != Flaw.WRONG_SUMMARY)
        )
    if output.short_summary:
        records = parts.right.profile.functions.values()
        if not any(
            Attribute.DUPLICATED_INTO_BASE in f.attributes for r in records for f in r.walk()
        ):
            return replace(output, notices=(*output.notices, Notice(Flaw.WRONG_SUMMARY, "")))
    return output


def _obstacles(parts: Parts, output: Output) -> Iterator[Obstacle]:
    if not isinstance(output.value, Profile):
        return
    yield from unmarked_hashes(output.value, output.format)
    if output.format is ProfileFormat.COMPACT:
        yield Obstacle(UseCode.COMPACT, Consumer.CLANG, Effect.REFUSED, fails=False)
    if parts.right.profile.flow_sensitive and output.format is not ProfileFormat.EXTENSIBLE:
        on_purpose = parts.options.format is not None
        yield Obstacle(UseCode.FLOW_SENSITIVE, Consumer.CLANG, Effect.MISREAD, not on_purpose)


def _size(
    expected: Table, found: Table, faults: Sequence[Obstacle], culprits: Sequence[Culprit]
) -> Size:
    """What the consumer does not read, or reads only up to a chance place, is as good as lost."""
    if faults:
        return EVERYTHING
    if any(effect.touches_all for _, effect in culprits):
        return size_of(weight(expected), weight(expected))
    return size_between(expected, found)


def _with_findings(
    result: MergeResult, culprits: Sequence[Culprit], size: Size, settings: Settings
) -> MergeResult:
    findings, notes = [], list(result.notes)
    for entry, effect in culprits:
        if entry.followed and not settings.strict:
            notes.append(Cause(entry.id, f"{entry.affected}: {entry.cause}", entry.remedy))
        else:
            explanation = f"{entry.cause} Here, {effect.trigger}."
            rest = entry.remedy, "", size, entry.followed
            findings.append(Finding(entry.id, entry.title, explanation, *rest))
    if not findings:
        return replace(result, notes=tuple(notes))
    passes, why_not = may_pass(findings, size, settings)
    return replace(
        result,
        verdict=Verdict.KNOWN_DIVERGENCE,
        findings=tuple(findings),
        allowed=passes,
        notes=(*notes, *(Cause(each.code, each.text) for each in why_not)),
    )


def _with_weights(result: MergeResult, weights: Sequence[int] | None) -> MergeResult:
    if weights is None:
        return replace(result, notes=(*result.notes, words.ASSUMED_FLAGS))
    listed = tuple(
        part if found == part.weight else replace(part, found_weight=found)
        for part, found in zip(result.parts, weights, strict=True)
    )
    return replace(result, parts=listed, problems=words.weight_causes(listed))


def _notes_on(parts: Parts) -> Iterator[Cause]:
    paths, facts = [each.path for each in parts.inputs], parts.facts
    if empty := [str(path) for path, each in zip(paths, facts, strict=True) if not each.counts]:
        yield words.empty_parts(empty)
    first = {path.resolve(): place for place, path in reversed(list(enumerate(paths)))}
    if again := [str(path) for place, path in enumerate(paths) if first[path.resolve()] != place]:
        yield words.repeated_parts(again)
    if len(events := {each.events for each in facts} - {frozenset()}) > 1:
        yield words.different_events(frozenset().union(*events))
    if len({each.build_id for each in facts} - {"", "<unknown>"}) > 1:
        yield words.DIFFERENT_BUILD_IDS
    notices = {notice.code: notice for each in facts for notice in each.notices}
    yield from (Cause(notice.code, notice.text) for notice in notices.values())
