"""The outcome of testing one relation between the truth and a converter's output."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

Key = TypeVar("Key")


class Violation(NamedTuple):
    place: str
    expected: int
    actual: int

    def __str__(self) -> str:
        return f"{self.place}: the truth is {self.expected}, not {self.actual}"


@dataclass(frozen=True)
class Relation:
    name: str
    compared: int
    """How many numbers either side has."""
    weight: int
    """The sum of the true counts that were compared."""
    violations: tuple[Violation, ...]
    """Largest first."""
    undetermined: int = 0
    """The sum of the true counts that the samples do not determine, and that were left out."""

    @property
    def holds(self) -> bool:
        """A relation that compared nothing was not shown to hold."""
        return self.weight > 0 and not self.violations

    def __str__(self) -> str:
        outcome = "holds" if self.holds else f"{len(self.violations)} violations"
        outcome = outcome if self.weight or self.violations else "nothing to compare"
        left_out = f", {self.undetermined} undetermined" if self.undetermined else ""
        return f"{self.name}: {outcome} ({self.weight} counts{left_out})"


def judge(
    relation: str,
    expected: Mapping[Key, int],
    actual: Mapping[Key, int],
    name: Callable[[Key], str],
    *,
    slack: Callable[[Key], int] = lambda _: 0,
    undetermined: int = 0,
) -> Relation:
    """Each actual count equals the expected one, or exceeds it by at most its slack."""
    violations = []
    keys = expected.keys() | actual.keys()
    for key in keys:
        true, found = expected.get(key, 0), actual.get(key, 0)
        if found != true and not true < found <= true + slack(key):
            violations.append(Violation(name(key), true, found))
    violations.sort(key=lambda each: (-abs(each.expected - each.actual), each.place))
    return Relation(relation, len(keys), sum(expected.values()), tuple(violations), undetermined)
