"""`--html`: one page, with no script and nothing to fetch."""

from importlib.resources import files
from typing import NamedTuple

import jinja2

from profaudit.check.result import DiffResult, Samples
from profaudit.corpus.result import CorpusResult
from profaudit.doctor.result import DoctorResult, Result
from profaudit.report import wording

FUNCTIONS_SHOWN = 200
DIFFERENCES_SHOWN = 50


class Slice(NamedTuple):
    """One part of a bar."""

    label: str
    amount: int
    share: float
    colour: str


def render(result: Result | CorpusResult) -> str:
    environment = jinja2.Environment(
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    template = environment.from_string((files(__package__) / "page.html").read_text("utf-8"))
    page = template.render(
        result=result,
        doctor=result if isinstance(result, DoctorResult) else None,
        say=wording,
        functions_shown=FUNCTIONS_SHOWN,
        differences_shown=DIFFERENCES_SHOWN,
        fates_of=_fates,
        hot_of=_hot,
        check=None if isinstance(result, DiffResult | CorpusResult) else result,
        diff=result if isinstance(result, DiffResult) else None,
        corpus=result if isinstance(result, CorpusResult) else None,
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
