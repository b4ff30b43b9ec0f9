"""What llvm-bolt makes of each function's counts in an fdata or YAML profile."""

from abc import ABC, abstractmethod
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from functools import cached_property

from profaudit.consumer.bolt_matching import Matcher, name_looked_up, stable_part
from profaudit.fit.portions import EXACT, Outcome, Portion
from profaudit.fit.renames import Newcomers
from profaudit.results.fit import Fate, Reason
from profref.bolt.program.binary import Program
from profref.bolt.program.flow import Analysis
from profref.bolt.program.functions import Function
from profref.dialect import Dialect
from profref.model.bolt_yaml import YamlProfile
from profref.model.fdata import Edge, Fdata

_FEWEST_RECORDS_TO_RESEMBLE = 3
_NO_GRAPH = Outcome(Fate.UNKNOWN, Reason.NO_GRAPH)


class Rules(ABC):
    """`weights` has every function that the profile names."""

    follows_volatile_names = True

    def __init__(self, program: Program, weights: Mapping[str, int]) -> None:
        self._program = program
        self._weights = weights
        self._by_name = {name: f for f in program.functions for name in f.names}
        stable = set(filter(None, map(stable_part, weights)))
        named = {f for name, f in self._by_name.items() if name in weights}
        self._volatile: defaultdict[str, list[Function]] = defaultdict(list)
        for name, function in self._by_name.items():
            if (part := stable_part(name)) and part in stable:
                self._volatile[part].append(function)
                named.add(function)
        self._analysis = Analysis(program, named, Dialect(), strict=False)

    def portions(self) -> Iterator[Portion]:
        outcomes = {name: self._by_own_name(name) for name in self._weights}
        taken = {self._by_name[name] for name, outcome in outcomes.items() if outcome == EXACT}
        for name, weight in self._weights.items():
            outcome = outcomes[name]
            if outcome != EXACT and (twin := self._twin(name, taken)):
                taken.add(twin)
                outcome = EXACT
            if weight:
                yield Portion(name, outcome or self._gone(name), weight)

    @abstractmethod
    def _on(self, name: str, function: Function, analysis: Analysis) -> Outcome:
        """What becomes of the counts under `name`, if llvm-bolt gives them to `function`."""

    @abstractmethod
    def _records(self, name: str) -> int:
        """How many there are. The more of them fit, the less likely it is to be by chance."""

    def _called_instead(self, name: str) -> Counter[str]:
        return Counter()

    def _by_own_name(self, name: str) -> Outcome | None:
        function = self._by_name.get(name)
        if function is None:
            return None
        if (used := name_looked_up(function, self._weights)) != name:
            return Outcome(Fate.LOST, Reason.SECOND_NAME, used or "")
        if function.is_stub or not self._records(name):
            return EXACT
        return self._on(name, function, self._analysis)

    def _twin(self, name: str, taken: set[Function]) -> Function | None:
        """A function that has no profile yet, whose name differs only in a volatile number."""
        others = (
            self._volatile.get(stable_part(name) or "", ()) if self.follows_volatile_names else ()
        )
        fitting = (
            f for f in others if f not in taken and self._on(name, f, self._analysis) == EXACT
        )
        return next(fitting, None)

    def _gone(self, name: str) -> Outcome:
        def resembles(new: str) -> bool:
            is_telling = self._records(name) >= _FEWEST_RECORDS_TO_RESEMBLE
            return is_telling and self._on(name, self._by_name[new], self._any_function) == EXACT

        new_name = self._newcomers.likely_name(name, self._called_instead(name), resembles)
        return Outcome(Fate.LOST, Reason.RENAMED if new_name else Reason.GONE, new_name)

    @cached_property
    def _newcomers(self) -> Newcomers:
        functions = self._program.functions
        return Newcomers(f.name for f in functions if not name_looked_up(f, self._weights))

    @cached_property
    def _any_function(self) -> Analysis:
        """llvm-bolt itself decodes only functions that have a profile."""
        return Analysis(self._program, set(self._program.functions), Dialect(), strict=False)

    def _matcher(self, function: Function, analysis: Analysis, bolted: bool) -> Matcher | None:
        graph = analysis.flow(function).graph
        return Matcher(self._program, function, graph, bolted=bolted) if graph else None


class BranchRules(Rules):
    """A record belongs to the function that it starts in."""

    def __init__(self, fdata: Fdata, program: Program) -> None:
        self._bolted = fdata.bolted
        self._edges: defaultdict[str, list[Edge]] = defaultdict(list)
        self._calls: defaultdict[str, list[Edge]] = defaultdict(list)
        weights: Counter[str] = Counter()
        for edge, taken in fdata.branches.items():
            self._edges[edge.source.name].append(edge)
            weights.update({edge.target.name: 0})
            weights[edge.source.name] += taken.times
            if edge.target.offset == 0:
                self._calls[edge.target.name].append(edge)
        del weights[""]
        super().__init__(program, weights)

    def _on(self, name: str, function: Function, analysis: Analysis) -> Outcome:
        matcher = self._matcher(function, analysis, self._bolted)
        if matcher is None:
            return _NO_GRAPH
        if edge := matcher.first_misfit(self._edges[name]):
            target = f"{edge.target.offset:#x}" if edge.target.name == name else str(edge.target)
            place = f"edge {edge.source.offset:#x} -> {target}"
            return Outcome(Fate.LOST, Reason.GRAPH_CHANGED, place=place)
        return EXACT

    def _records(self, name: str) -> int:
        return len(self._edges[name])

    def _called_instead(self, name: str) -> Counter[str]:
        called: Counter[str] = Counter()
        for source, _ in self._calls[name]:
            if caller := self._by_name.get(source.name):
                body = self._program.body(caller)
                place = body.index.get(caller.address + source.offset)
                target = None if place is None else body.instructions[place].target
                callee = self._program.functions.containing(target or 0)
                if callee and callee.address == target:
                    called[callee.name] += 1
        return called


class BasicRules(Rules):
    """llvm-bolt checks nothing: a sample counts for the block that holds its offset now."""

    follows_volatile_names = False

    def __init__(self, fdata: Fdata, program: Program) -> None:
        self._offsets: defaultdict[str, list[int]] = defaultdict(list)
        weights: Counter[str] = Counter()
        for (name, offset), count in fdata.hits.items():
            self._offsets[name].append(offset)
            weights[name] += count
        del weights[""]
        super().__init__(program, weights)

    def _on(self, name: str, function: Function, analysis: Analysis) -> Outcome:
        """A sample is at the start of an instruction, unless the code has changed."""
        if not analysis.flow(function).graph:
            return _NO_GRAPH
        starts = self._program.body(function).index
        for offset in self._offsets[name]:
            is_padding = function.size <= offset < function.reach
            if function.address + offset not in starts and not is_padding:
                return Outcome(Fate.MISPLACED, Reason.CODE_MOVED, place=f"{offset:#x}")
        return EXACT

    def _records(self, name: str) -> int:
        return len(self._offsets[name])


class YamlRules(Rules):
    def __init__(self, profile: YamlProfile, program: Program) -> None:
        self._profile = profile
        # After its first name, a function that has several is marked `(*N)`.
        self._functions = {f.name.partition("(*")[0]: f for f in reversed(profile.functions)}
        weights = {
            name: sum(
                block.events
                + sum(t.times for t in (*block.successors.values(), *block.calls.values()))
                for block in function.blocks.values()
            )
            for name, function in self._functions.items()
        }
        super().__init__(program, weights)

    def _on(self, name: str, function: Function, analysis: Analysis) -> Outcome:
        matcher = self._matcher(function, analysis, False)
        if matcher is None:
            return _NO_GRAPH
        if matcher.has_blocks_of(self._functions[name], depth_first=self._profile.depth_first):
            return EXACT
        return Outcome(Fate.LOST, Reason.GRAPH_CHANGED, place="such blocks")

    def _records(self, name: str) -> int:
        return self._functions[name].block_count
