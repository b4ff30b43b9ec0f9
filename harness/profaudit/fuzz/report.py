"""A campaign's outcome, as text and as JSON."""

import json
from collections.abc import Iterator

from profaudit.fuzz.campaign import Campaign, Group
from profaudit.fuzz.case import Kind
from profaudit.report.terminal import Line
from profaudit.results.check import Verdict
from profaudit.results.codec import to_data
from profaudit.results.status import ExitStatus
from profaudit.text import counted, readable

VERSION = 1

_OBSTACLES_SHOWN = 5


def summary(campaign: Campaign) -> str:
    kinds = [group.kind for group in campaign.groups.values()]
    if campaign.exit_status is ExitStatus.INCONCLUSIVE:
        return "inconclusive: no conversion could be judged"
    found = {
        "new finding": kinds.count(Kind.NEW),
        "known bug": kinds.count(Kind.KNOWN),
        "fault": kinds.count(Kind.REFERENCE),
    }
    parts = [counted(count, noun) for noun, count in found.items() if count]
    text = ", ".join(parts) + " in the reference" * bool(found["fault"])
    return f"{text or 'nothing found'}, in {progress(campaign)}"


def progress(campaign: Campaign) -> str:
    conversions = counted(campaign.verdicts.total(), "conversion")
    return f"{conversions} of {counted(campaign.cases, 'program')}"


def terminal_lines(campaign: Campaign) -> Iterator[Line]:
    plan, verdicts = campaign.plan, campaign.verdicts
    yield Line(f"tool         {plan.tool.name} ({plan.tool.version or 'version unknown'})")
    yield Line(
        f"search       seed {plan.seed}, {plan.toolchain.architecture}, {campaign.seconds:g} s"
    )
    tally = ", ".join(f"{verdicts[each]:,} {each}" for each in Verdict if verdicts[each])
    yield Line(f"conversions  {tally or 'none'}")
    yield Line(
        f"truth        judged the reference on {counted(campaign.truth_checks, 'recording')}"
    )
    for obstacle, count in campaign.obstacles.most_common(_OBSTACLES_SHOWN):
        yield Line(f"not judged   {count:,}: {obstacle}")
    for group in _ranked(campaign):
        yield Line()
        yield from group_lines(group, "red" if campaign.fails(group) else "")
    yield Line()
    yield Line(
        summary(campaign), {0: "bold green", 1: "bold red"}.get(campaign.exit_status, "bold")
    )


def group_lines(group: Group, style: str = "") -> Iterator[Line]:
    first = f"first in case {group.cases[0]}, after {group.seconds_to_first:g} s"
    yield Line(f"{group.kind}: {group.cause} ({counted(group.count, 'time')}; {first})", style)
    yield Line(f"  {readable(group.summary)}")
    yield from (Line(f"  saved in {folder}") for folder in group.saved)


def render_json(campaign: Campaign) -> str:
    plan = campaign.plan
    document = {
        "schema": "profaudit.fuzz",
        "version": VERSION,
        "exit_status": int(campaign.exit_status),
        "summary": summary(campaign),
        "tool": {"name": plan.tool.name, "kind": plan.tool.kind, "version": plan.tool.version},
        "architecture": plan.toolchain.architecture,
        "seed": plan.seed,
        "seconds": campaign.seconds,
        "cases": campaign.cases,
        "conversions": {verdict.value: campaign.verdicts[verdict] for verdict in Verdict},
        "truth_checks": campaign.truth_checks,
        "not_judged": dict(campaign.obstacles.most_common()),
        "findings": to_data(_ranked(campaign)),
    }
    return json.dumps(document, indent=1) + "\n"


def _ranked(campaign: Campaign) -> list[Group]:
    """What is news comes last, next to the verdict."""
    return sorted(campaign.groups.values(), key=lambda g: (list(Kind).index(g.kind), g.cause))
