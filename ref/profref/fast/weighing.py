"""`Source.weigh`, on arrays."""

from collections.abc import Mapping, Sequence
from itertools import chain
from operator import itemgetter

import numpy as np

from profref.image.binary import Image
from profref.model.counters import Range
from profref.model.profile import Context


def weigh(
    ranges: Mapping[Range, int], zeros: Sequence[Range], image: Image
) -> dict[Context, tuple[int, int]]:
    ends = np.fromiter(chain(*ranges, *zeros), np.uint64).reshape(-1, 2)
    ends[:, 1] += np.uint64(1)
    cuts, places = np.unique(ends.ravel(), return_inverse=True)
    steps = np.ones((len(ends), 2), np.int64)
    steps[:, 0] = [*ranges.values(), *[0] * len(zeros)]
    changes = np.zeros((len(cuts), 2), np.int64)
    np.add.at(changes, places[::2], steps)
    np.subtract.at(changes, places[1::2], steps)
    levels, depths = changes.cumsum(axis=0).T

    covered = cuts[np.diff(depths != 0, prepend=False)].reshape(-1, 2).tolist()
    instructions = [each for start, end in covered for each in image.code.between(start, end - 1)]
    addresses = np.fromiter(map(itemgetter(0), instructions), np.uint64)
    counts = levels[cuts.searchsorted(addresses, side="right") - 1]
    bytes_run = counts * np.fromiter(map(itemgetter(1), instructions), np.int64)

    # Equal stacks are mostly one object, and an identity is far cheaper to compare.
    stacks = image.frames_of(instructions)
    identities = np.fromiter(map(id, stacks), np.uint64)
    _, firsts, numbers = np.unique(identities, return_index=True, return_inverse=True)
    totals, highest = np.zeros((2, len(firsts)), np.int64)
    np.add.at(totals, numbers, bytes_run)
    np.maximum.at(highest, numbers, counts)
    order = firsts.argsort()
    weights: dict[Context, tuple[int, int]] = {}
    found = zip(totals[order].tolist(), highest[order].tolist(), strict=True)
    for frames, new in zip(map(stacks.__getitem__, firsts[order].tolist()), found, strict=True):
        if (known := weights.setdefault(frames, new)) is not new:
            weights[frames] = known[0] + new[0], max(known[1], new[1])
    return weights
