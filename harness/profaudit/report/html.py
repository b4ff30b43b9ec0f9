"""`--html`: one page, with no script and nothing to fetch."""

from importlib.resources import files
from typing import Any, NamedTuple

import jinja2

from profaudit.check.result import CheckResult, DiffResult, Samples
from profaudit.report import wording

FUNCTIONS_SHOWN = 200
DIFFERENCES_SHOWN = 50


class Slice(NamedTuple):
    """One part of a bar."""

    label: str
    amount: int
    share: float
    colour: str


def render(result: CheckResult | DiffResult) -> str:
    environment = jinja2.Environment(
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    template = environment.from_string((files(__package__) / "page.html").read_text("utf-8"))
    values: dict[str, Any] = {"check": None, "diff": result}
    if isinstance(result, CheckResult):
        samples = result.samples
        values = {"check": result, "diff": None, "fates": _fates(samples), "hot": _hot(samples)}
    page = template.render(
        result=result,
        say=wording,
        functions_shown=FUNCTIONS_SHOWN,
        differences_shown=DIFFERENCES_SHOWN,
        **values,
    )
    return wording.printable(page)


def _fates(samples: Samples) -> list[Slice]:
    """Used samples are green, and each reason for a drop has a warm colour of its own."""
    if not samples.read:
        return []
    slices = [Slice("used", samples.used, samples.used / samples.read, "hsl(150 50% 38%)")]
    for index, (reason, count) in enumerate(samples.dropped.items()):
        colour = f"hsl({(35 - 32 * index) % 360} 75% 52%)"
        slices.append(Slice(f"dropped: {reason}", count, count / samples.read, colour))
    return slices


def _hot(samples: Samples) -> list[Slice]:
    if not samples.weight:
        return []
    slices = [
        Slice(wording.function_name(name), count, count / samples.weight, "hsl(212 60% 50%)")
        for name, count in samples.hottest.items()
    ]
    if rest := samples.weight - sum(samples.hottest.values()):
        slices.append(Slice("all other functions", rest, rest / samples.weight, "hsl(212 10% 60%)"))
    return slices
