"""`--html`: one page, with no script and nothing to fetch."""

import re
from contextlib import suppress
from importlib.resources import files
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import jinja2
from markupsafe import Markup

from profaudit import text
from profaudit.report import fit, merge, wording
from profaudit.report.verdicts import size_text
from profaudit.results import Result
from profaudit.results.check import CheckResult, DiffResult, Samples
from profaudit.results.corpus import CorpusResult
from profaudit.results.doctor import DoctorResult
from profaudit.results.fit import Fate, FitResult, Weights
from profaudit.results.merge import MergeResult
from profaudit.text import function_name, printable
from profref.formats.output import note_input

FUNCTIONS_SHOWN = 200
DIFFERENCES_SHOWN = 50
LINES_AROUND = 3
WIDEST_LINE = 200

_FIT_COLOURS = {
    Fate.EXACT: "hsl(150 50% 38%)",
    Fate.GUESSED: "hsl(45 85% 50%)",
    Fate.MISPLACED: "hsl(25 80% 52%)",
    Fate.LOST: "hsl(3 70% 50%)",
    Fate.UNKNOWN: "hsl(212 10% 60%)",
}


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
    environment.filters["prose"] = _prose
    template = environment.from_string((files(__package__) / "page.html").read_text("utf-8"))
    page = template.render(
        result=result,
        doctor=result if isinstance(result, DoctorResult) else None,
        say=wording,
        text=text,
        functions_shown=FUNCTIONS_SHOWN,
        differences_shown=DIFFERENCES_SHOWN,
        size_text=size_text,
        source_lines=_source_lines,
        fates_of=_fates,
        hot_of=_hot,
        check=result if isinstance(result, CheckResult | DoctorResult) else None,
        merge=result if isinstance(result, MergeResult) else None,
        part_text=merge.part_text,
        fit=result if isinstance(result, FitResult) else None,
        fit_words=fit,
        fit_slices=_fit_slices,
        diff=result if isinstance(result, DiffResult) else None,
        corpus=result if isinstance(result, CorpusResult) else None,
    )
    return printable(page)


def _prose(words: str) -> Markup:
    """What stands between backquotes is code. All of it stays text."""
    parts = re.split("`([^`]+)`", text.readable(words))
    return Markup().join(
        Markup("<code>{}</code>").format(part) if index % 2 else part
        for index, part in enumerate(parts)
    )


def _source_lines(place: str) -> list[tuple[int, str, bool]]:
    """The lines around `file:line`, and which is that one. None if the file is not at hand."""
    name, _, digits = place.rpartition(":")
    number = int(digits)
    with suppress(OSError, ValueError):
        if number and Path(name).is_file():
            note_input(Path(name))
            with Path(name).open(encoding="utf-8", errors="replace") as source:
                lines = enumerate(islice(source, number + LINES_AROUND), 1)
                near = ((n, line) for n, line in lines if n >= number - LINES_AROUND)
                return [(n, line.rstrip()[:WIDEST_LINE], n == number) for n, line in near]
    return []


def _fates(samples: Samples) -> list[Slice]:
    """Used samples are green, and each reason for a drop has a warm colour of its own."""
    if not samples.read:
        return []
    slices = [Slice("used", samples.used, samples.used / samples.read, "hsl(150 50% 38%)")]
    for index, (reason, count) in enumerate(samples.dropped.items()):
        colour = f"hsl({(35 - 32 * index) % 360} 75% 52%)"
        slices.append(Slice(f"dropped: {reason}", count, count / samples.read, colour))
    return slices


def _fit_slices(weights: Weights) -> list[Slice]:
    return [
        Slice(fit.FATES[fate], weights.of(fate), weights.share(fate), _FIT_COLOURS[fate])
        for fate in filter(weights.of, Fate)
    ]


def _hot(samples: Samples) -> list[Slice]:
    if not samples.weight:
        return []
    slices = [
        Slice(function_name(name), count, count / samples.weight, "hsl(212 60% 50%)")
        for name, count in samples.hottest.items()
    ]
    if rest := samples.weight - sum(samples.hottest.values()):
        slices.append(Slice("all other functions", rest, rest / samples.weight, "hsl(212 10% 60%)"))
    return slices
