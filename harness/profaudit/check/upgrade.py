"""Sort the differences between two tools' outputs into changes of policy and miscounts.

The way from the old tool's output to the new one's has three legs, and no gap between them:

    old tool --miscount--> reference, old dialect --policy--> reference, new dialect
             --miscount--> new tool

The middle leg changes one field of the dialect at a time, and names each that has an effect.
"""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from profaudit.check.diff import comparable_tables
from profaudit.check.judge import state_of
from profaudit.compare.comparison import Comparison, compare
from profaudit.compare.drift import Drift, drift
from profaudit.compare.thresholds import Thresholds, lost_hot_functions, measurements
from profaudit.converters.case import Settings
from profaudit.converters.output import Output
from profaudit.converters.reference import Outcome, Reference
from profaudit.converters.runner import stage_command
from profaudit.results.check import (
    Change,
    ChangeKind,
    Judgement,
    Samples,
    Stage,
    StageResult,
    State,
    Upgrade,
)
from profref.dialect import Policy, policies

_NEW_FLAGS = Policy("new_flags", "", "the tool heeds flags that the old one does not have")
_ONE_RUN = Policy("one_run", "", "the tools differ in whether one run takes all the recordings")


class Side(NamedTuple):
    reference: Reference
    outcome: Outcome
    judgement: Judgement
    samples: Samples

    def output(self, stage: Stage) -> Output | None:
        run = self.outcome.runs.get(stage)
        return run.output if run else None


def explain_upgrade(old: Side, new: Side, settings: Settings) -> Upgrade:
    between = {
        stage: _compare(old.reference, before, after)
        for stage in new.reference.stages
        if (before := old.output(stage)) and (after := new.output(stage))
    }
    changes = [*_miscount(old), *_policy_changes(old, new, settings), *_miscount(new)]
    product = new.reference.product
    if product in between and between[product].differing:
        changes += _unmodelled(old, new, between)
    stages = (StageResult(stage, state_of(stage, each), each) for stage, each in between.items())
    return _measured(Upgrade(tuple(stages), tuple(changes)), old, new, settings.thresholds)


def _measured(upgrade: Upgrade, old: Side, new: Side, limits: Thresholds) -> Upgrade:
    product = new.reference.product
    comparison = next((s.comparison for s in upgrade.stages if s.stage is product), None)
    before, after = old.output(product), new.output(product)
    if not (before and after and comparison and comparison.expected_weight):
        return replace(upgrade, unmeasured=limits != Thresholds())
    lost: tuple[str, ...] = ()
    moved: Drift | None = Drift(1.0)
    if comparison.differing:
        tables = comparable_tables(before, after, new.reference.function_at)
        lost, moved = lost_hot_functions(*tables), drift(*tables)
    measured = tuple(measurements(limits, comparison, len(lost), moved))
    return replace(upgrade, measurements=measured, lost_hot_functions=lost)


def _compare(reference: Reference, before: Output, after: Output) -> Comparison:
    return compare(*comparable_tables(before, after, reference.function_at))


def _miscount(side: Side) -> Iterator[Change]:
    judgement = side.judgement
    wrong = [each for each in judgement.stages if each.state in (State.DIFFER, State.FAILED)]
    if wrong:
        name = ", ".join(finding.id for finding in judgement.findings) or judgement.verdict.value
        yield Change(
            ChangeKind.MISCOUNT,
            f"{name} in {judgement.subject}",
            judgement.summary,
            wrong[-1].comparison,
            judgement.reproduce,
        )


def _policy_changes(old: Side, new: Side, settings: Settings) -> Iterator[Change]:
    stages = _shared_stages(old.reference, new.reference)

    def outputs(reference: Reference) -> list[Output]:
        return [reference.output(stage, new.output(stage)) for stage in stages]

    current, goal = outputs(old.reference), outputs(new.reference)
    for policy, reference in _steps(old.reference, new.reference):
        if current == goal:
            return
        settings.step(f"trying the policy {policy.name}")
        previous, current = current, outputs(reference)
        for stage, before, after in zip(stages, previous, current, strict=True):
            if before != after and (comparison := _compare(reference, before, after)).differing:
                yield _policy_change(policy, comparison, stage, old, new)
                break


def _shared_stages(old: Reference, new: Reference) -> list[Stage]:
    """Those modelled for both versions, with the one that matters most to the user first."""
    return [
        stage
        for stage in (Stage.FINAL, Stage.STATISTICS, Stage.RAW, Stage.COUNTERS)
        if all(stage in each.stages and not each.why_not_judged(stage) for each in (old, new))
    ]


def _steps(old: Reference, new: Reference) -> Iterator[tuple[Policy, Reference]]:
    """The references on the way from `old` to `new`, each with what it changes."""
    reference = old
    if old.case.flags != new.case.flags:
        reference = type(new)(new.case, old.llvm_version, old.dialect)
        yield _NEW_FLAGS, reference
    elif old.case.merged != new.case.merged:
        reference = old.of_parts(old.parts, merged=new.case.merged)
        yield _ONE_RUN, reference
    changed = [
        policy
        for policy in policies()
        if policy.tool == new.kind
        and getattr(old.dialect, policy.name) != getattr(new.dialect, policy.name)
    ]
    for policy in changed:
        dialect = replace(reference.dialect, **{policy.name: getattr(new.dialect, policy.name)})
        reference = new if policy is changed[-1] else reference.with_dialect(dialect)
        yield policy, reference


def _policy_change(
    policy: Policy, comparison: Comparison, stage: Stage, old: Side, new: Side
) -> Change:
    holds = policy in (_NEW_FLAGS, _ONE_RUN) or getattr(new.reference.dialect, policy.name)
    undo = policy.flag and f"{policy.flag}={int(not holds)}"
    before = _command(new, stage, "before", undo) if undo else _command(old, stage, "before")
    after = _command(new, stage, "after")
    return Change(
        ChangeKind.POLICY,
        policy.name.replace("_", "-"),
        f"{'Now' if holds else 'No longer true'}: {policy.description}",
        comparison,
        f"{before} && {after}" if stage is Stage.STATISTICS else _diff_command(before, after),
        undo,
    )


def _unmodelled(old: Side, new: Side, between: dict[Stage, Comparison]) -> Iterator[Change]:
    """Where the reference cannot follow a version, compare the tools with each other."""
    product = new.reference.product
    reason = old.reference.why_not_judged(product) or new.reference.why_not_judged(product)
    if not reason:
        return
    text = f"Some of the difference may be policy or a miscount: {reason}"
    commands = _command(old, product, "before"), _command(new, product, "after")
    yield Change(
        ChangeKind.UNMODELLED, "not attributed", text, between[product], _diff_command(*commands)
    )


def _command(side: Side, stage: Stage, name: str, flag: str | None = None) -> str:
    assert side.outcome.tool
    reference = side.reference.with_flag(flag) if flag else side.reference
    return stage_command(side.outcome.tool, reference, stage, Path(f"{name}.out"))


def _diff_command(before: str, after: str) -> str:
    return f"{before} && {after} && profaudit diff before.out after.out"
