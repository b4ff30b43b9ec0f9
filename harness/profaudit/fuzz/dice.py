"""The one source of chance."""

import random
from collections.abc import Mapping
from typing import TypeVar

T = TypeVar("T")


class Dice(random.Random):
    """Seeded by a path such as (seed, case, "build"), so that no choice disturbs another."""

    @classmethod
    def of(cls, *path: int | str) -> "Dice":
        return cls("/".join(map(str, path)))

    def chance(self, probability: float) -> bool:
        return self.random() < probability

    def pick(self, weights: Mapping[T, float]) -> T:
        return self.choices(list(weights), list(weights.values()))[0]

    def some(self, probabilities: Mapping[T, float]) -> list[T]:
        return [each for each, probability in probabilities.items() if self.chance(probability)]
