"""The options that several commands share, and their number formats."""

import argparse
import math
from collections.abc import Sequence
from typing import Any

from profaudit.converters.case import Allowance
from profaudit.results.status import ExitStatus
from profref.diagnostics import ProfrefError, UnsupportedError

LIMITS = ("max_loss", "min_samples", "min_density")
THRESHOLDS = ("min_overlap", "max_hot_lost", "max_total_change", "min_source_overlap")
JUDGING = (
    *("llvm_version", "max_unverified", "timeout", "final_only", "salvage", "tolerate", "strict"),
    *LIMITS,
    *THRESHOLDS,
)
"""The options that `api.check` and a case of a corpus take under the same names."""


class Once(argparse.Action):
    """Stores a value. A second one must not silently replace the first."""

    def __call__(
        self,
        parser: argparse.ArgumentParser,
        namespace: argparse.Namespace,
        values: str | Sequence[Any] | None,
        option_string: str | None = None,
    ) -> None:
        given = vars(namespace).setdefault("given", set())
        if self.dest in given:
            parser.error(f"{option_string} is given twice, but takes one value")
        given.add(self.dest)
        setattr(namespace, self.dest, values)


def add_limit_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("how far the recording may fall short").add_argument
    add(
        "--max-loss",
        type=percentage,
        default=50.0,
        metavar="PERCENT",
        help="the share of the binary's own counts that the profile may lack (default: 50)",
    )
    add("--min-samples", type=count, metavar="N", help="the fewest usable samples that pass")
    add("--min-density", type=number, metavar="X", help="the least density, as LLVM computes it")


def add_threshold_arguments(parser: argparse.ArgumentParser, title: str) -> None:
    add = parser.add_argument_group(title).add_argument
    add(
        "--min-overlap",
        type=least_share,
        metavar="PERCENT",
        help="the least share of their counts that both must have in the same places",
    )
    add(
        "--min-source-overlap",
        type=least_share,
        metavar="PERCENT",
        help="the least share that both must have in the same source functions, however these "
        "were inlined or split: for profiles of different builds",
    )
    add(
        "--max-hot-lost",
        type=count,
        metavar="N",
        help="how many hot functions may keep under a tenth of their share",
    )
    add(
        "--max-total-change",
        type=percentage,
        metavar="PERCENT",
        help="how much the sum of all counts may rise or fall",
    )


def allowances_of(args: argparse.Namespace) -> tuple[Allowance, ...]:
    from profaudit.check.allow import allowances

    return allowances((name for names in args.allow for name in names.split(",")), args.allow_file)


def chosen(args: argparse.Namespace, *names: str) -> dict[str, Any]:
    return {name: getattr(args, name) for name in names}


def percentage(text: str) -> float:
    """`5` and `5%` are the same."""
    return _finite(text.removesuffix("%"), f"a percentage such as 5%, found {text!r}")


def number(text: str) -> float:
    return _finite(text, f"a number such as 50, found {text!r}")


def count(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"expected a whole number, found {text!r}")
    return int(text)


def least_share(text: str) -> float:
    """Someone who writes 0.95 means 95%. Taken as 0.95%, it would let nearly anything pass."""
    value = percentage(text)
    if 0 < value <= 1 and not text.endswith("%"):
        raise argparse.ArgumentTypeError(f"{text} is ambiguous: write {100 * value:g}% or {text}%")
    if value > 100:
        raise argparse.ArgumentTypeError("a share is at most 100%")
    return value


def _finite(text: str, expected: str) -> float:
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not 0 <= value < math.inf:
        raise argparse.ArgumentTypeError(f"expected {expected}")
    return value


def status_of(error: Exception) -> ExitStatus:
    is_users = isinstance(error, ProfrefError | OSError) and not isinstance(error, UnsupportedError)
    return ExitStatus.BAD_INPUT if is_users else ExitStatus.INCONCLUSIVE
