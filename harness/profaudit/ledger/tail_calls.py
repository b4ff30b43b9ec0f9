"""llvm-profgen's bug in restoring the frames of tail calls.

Its search remembers each result, even one that was cut short by a cycle or by the depth limit. So
the answers depend on the order of the questions, which is that of its hash tables. The predictor
tries several orders for each function that is searched for, and keeps the one that fits the tool.
"""

import random
from collections import defaultdict
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import cast

from profaudit.converters.profgen import ProfgenAlteration, ProfgenReference
from profaudit.ledger.effect import Effect, Study
from profaudit.results.check import Stage
from profref.image.arch import Kind
from profref.image.binary import Image
from profref.image.functions import Function
from profref.model.counters import CallSites, CounterContext, CounterProfile, Counters
from profref.model.profile import Profile
from profref.profgen import pipeline

ORDERS_TRIED = 48
PROFILES_TRIED = 64

Answers = tuple[tuple[int, CallSites], ...]
"""For one function: each call that it is found under, and the tail calls that are put between."""


def remembered_dead_ends(study: Study[ProfgenReference]) -> Effect | None:
    reference = study.reference
    counters, options = reference.counters, reference.options
    is_restored = counters and counters.context_sensitive and options.infer_missing_frames
    if not (counters and is_restored and reference.image.probes) or options.skip_symbolization:
        return None
    possible = _Graph(counters, reference.image).possible_answers(options.max_search_depth)
    unsettled = [goal.name for goal, answers in possible.items() if len(answers) > 1]
    if not unsettled:
        return None
    return Effect(
        f"the tail calls that lead to {min(unsettled)} are found in some orders and not in others",
        ProfgenAlteration(raw=lambda _, prediction: _closest_profile(prediction, study)),
    )


def _closest_profile(prediction: ProfgenReference, study: Study[ProfgenReference]) -> Profile:
    reference = study.reference
    assert prediction.counters  # Another bug may have changed them.
    graph = _Graph(prediction.counters, reference.image)
    options = replace(reference.options, infer_missing_frames=False)
    runs = study.outcome.runs if study.outcome else {}
    outputs = [(s, run.output) for s in (Stage.RAW, Stage.FINAL) if (run := runs.get(s))]

    def attempt(choice: dict[Function, Answers]) -> tuple[int, Profile]:
        raw = pipeline.symbolize(graph.restored(choice), reference.image, options).value
        trial = reference.altered(ProfgenAlteration(raw=lambda *_: raw))
        distances = (trial.compare(stage, output).differing for stage, output in outputs if output)
        return next(distances, 0), raw

    possible = graph.possible_answers(options.max_search_depth)
    choice = {goal: answers[0] for goal, answers in possible.items()}
    distance, raw = attempt(choice)
    others = [(goal, other) for goal, answers in possible.items() for other in answers[1:]]
    for goal, other in others[:PROFILES_TRIED]:
        if distance and (trial := attempt(choice | {goal: other}))[0] < distance:
            (distance, raw), choice[goal] = trial, other
    return raw


class _Graph:
    """The sampled calls and tail calls, and the contexts to restore by them."""

    def __init__(self, counters: CounterProfile, image: Image) -> None:
        self._image = image
        self._contexts = cast("dict[CallSites, Counters]", counters.contexts)
        self._callees: defaultdict[int, list[Function]] = defaultdict(list)
        self._jumps: defaultdict[Function, list[tuple[int, Function]]] = defaultdict(list)
        edges = sorted({branch for each in self._contexts.values() for branch in each.branches})
        for source, target in edges:
            instruction = image.code.at(source)
            origin, goal = map(image.functions.at, (source, target))
            if not (instruction and origin and goal):
                continue
            if instruction.kind is Kind.CALL and goal not in self._callees[source]:
                self._callees[source].append(goal)
            is_jump = instruction.kind in (Kind.JUMP, Kind.INDIRECT_JUMP) and origin is not goal
            if is_jump and (source, goal) not in self._jumps[origin]:
                self._jumps[origin].append((source, goal))

    def possible_answers(self, max_depth: int) -> dict[Function, list[Answers]]:
        calls = set()
        for sites, counters in self._contexts.items():
            leaves = {first for first, _ in (*counters.ranges, *counters.branches)}
            calls |= {*pairwise(sites), *((site, leaf) for site in sites[-1:] for leaf in leaves)}
        targets = {goal for jumps in self._jumps.values() for _, goal in jumps}
        questions: defaultdict[Function, set[int]] = defaultdict(set)
        for site, address in sorted(calls):
            goal = self._image.functions.at(address)
            if goal and goal in targets and goal not in self._callees[site]:
                questions[goal].add(site)
        return {
            goal: list(
                dict.fromkeys(
                    self._answers(goal, sorted(sites), max_depth, random.Random(order))
                    for order in range(ORDERS_TRIED)
                )
            )
            for goal, sites in questions.items()
        }

    def _answers(
        self, goal: Function, sites: list[int], max_depth: int, order: random.Random
    ) -> Answers:
        jumps = {function: order.sample(each, len(each)) for function, each in self._jumps.items()}
        search, answers = _Search(goal, jumps, max_depth), {}
        for site in order.sample(sites, len(sites)):
            callees = order.sample(self._callees[site], len(self._callees[site]))
            ways = search.ways([((), callee) for callee in callees], ())
            answers[site] = ways[0] if len(ways) == 1 else ()
        return tuple(sorted(answers.items()))

    def restored(self, choice: dict[Function, Answers]) -> CounterProfile:
        between = {(site, goal): way for goal, answers in choice.items() for site, way in answers}
        contexts: defaultdict[CounterContext, Counters] = defaultdict(Counters)

        def counters_at(sites: CallSites, leaf: int) -> Counters:
            calls = zip(sites, map(self._image.functions.at, (*sites[1:], leaf)), strict=False)
            ways = (
                (site, *(between.get((site, goal), ()) if goal else ())) for site, goal in calls
            )
            return contexts[tuple(site for way in ways for site in way)]

        for sites, counters in self._contexts.items():
            for span, count in counters.ranges.items():
                counters_at(sites, span[0]).ranges[span] += count
            for branch, count in counters.branches.items():
                counters_at(sites, branch[0]).branches[branch] += count
        return CounterProfile(dict(contexts), context_sensitive=True)


@dataclass
class _Search:
    goal: Function
    jumps: dict[Function, list[tuple[int, Function]]]
    max_depth: int
    _remembered: dict[Function, list[CallSites]] = field(default_factory=dict)

    def ways(
        self, steps: list[tuple[CallSites, Function]], passed: tuple[Function, ...]
    ) -> list[CallSites]:
        """The ways that begin with one of `steps`. Two are enough to show that none is unique."""
        found: list[CallSites] = []
        for jump, function in steps:
            if len(found) < 2:
                found += [(*jump, *way) for way in self._ways_from(function, passed)]
        return found

    def _ways_from(self, function: Function, passed: tuple[Function, ...]) -> list[CallSites]:
        if function is self.goal:
            return [()]
        if function in passed:
            return []
        if function not in self._remembered:
            if len(passed) == self.max_depth:
                return []
            steps = [((jump,), callee) for jump, callee in self.jumps.get(function, ())]
            self._remembered[function] = self.ways([*steps], (*passed, function))
        return self._remembered[function]
