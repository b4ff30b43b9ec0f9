"""Small C and C++ programs that end, have no undefined behaviour, and need no input."""

from dataclasses import dataclass, field

from profaudit.fuzz import runtime
from profaudit.fuzz.dice import Dice
from profaudit.fuzz.statements import Body, Feature, Lines

HEADER = "common.h"
FAR_SECTION = ".far"

_IN_ANY_PROGRAM = {
    Feature.RECURSION: 0.5,
    Feature.MUTUAL_RECURSION: 0.4,
    Feature.TAIL_CALLS: 0.6,
    Feature.INDIRECT_CALLS: 0.5,
    Feature.SWITCHES: 0.6,
    Feature.COMPUTED_GOTO: 0.15,
    Feature.ODD_LINES: 0.3,
    Feature.TWINS: 0.3,
    Feature.NAMESAKES: 0.25,
    Feature.FAR_CODE: 0.12,
}
_SUPPORT = {
    Feature.CALLBACKS: (runtime.LIBC, ""),
    Feature.LONGJMP: (runtime.LONGJMP, runtime.LONGJMP_STATE),
    Feature.CLASSES: (runtime.CLASSES, runtime.CLASSES_STATE),
    Feature.COROUTINES: (runtime.COROUTINES, runtime.COROUTINES_STATE),
}
"""For a feature: what goes into the header, and into the first unit."""

_TASKS = {None: 2, Feature.THREADS: 1, Feature.CHILDREN: 1}
_MAINS = {None: runtime.MAIN, Feature.THREADS: runtime.THREADS, Feature.CHILDREN: runtime.CHILDREN}

_SIGNATURE = "(u32 x, u32 depth)"
_RARELY = "round % 64 == 5 && round < 256"
"""An exception takes thousands of branches, nearly all of them in the unwinder."""


@dataclass(frozen=True)
class Program:
    files: dict[str, str]
    features: frozenset[Feature]
    is_cxx: bool
    uses_libc: bool

    @property
    def units(self) -> list[str]:
        return [name for name in self.files if name != HEADER]


@dataclass
class _Unit:
    lines: Lines = field(default_factory=list)
    statics: dict[str, int] = field(default_factory=dict)
    comparators: list[str] = field(default_factory=list)
    generators: list[str] = field(default_factory=list)


def generate(dice: Dice, *, libc: bool = True, cxx: bool = True) -> Program:
    """`libc` and `cxx` say whether the toolchain can link the C library, and C++'s run-time."""
    is_cxx, uses_libc = dice.chance(0.3), libc and dice.chance(0.4)
    chances = dict(_IN_ANY_PROGRAM)
    if is_cxx:
        chances |= {Feature.CLASSES: 0.7, Feature.COROUTINES: 0.4}
    if uses_libc:
        chances[Feature.CALLBACKS] = 0.7
        if not is_cxx:
            chances[Feature.LONGJMP] = 0.5
        elif cxx:
            chances[Feature.EXCEPTIONS] = 0.8
    features = frozenset(dice.some(chances))
    return _Writer(dice, features).program(is_cxx, uses_libc)


class _Writer:
    """Writes functions from the leaves up, so that each knows what its callees cost."""

    def __init__(self, dice: Dice, features: frozenset[Feature]) -> None:
        self.dice = dice
        self.features = features
        self.names = [f"f{number}" for number in range(dice.randint(3, 9))]
        self.units = [_Unit() for _ in range(dice.randint(1 + (Feature.NAMESAKES in features), 3))]
        self.shared: dict[str, int] = {}
        """The cost of each finished function that any unit may call."""
        self.inlines: Lines = []

    def program(self, is_cxx: bool, uses_libc: bool) -> Program:
        for number in range(self.dice.randint(0, 2)):
            self._add_inline(f"h{number}", is_cxx)
        for name in self.names:
            unit = self.dice.choice(self.units)
            self._add_helpers(unit)
            self._add_global(name, unit)
        support = [parts for feature, parts in _SUPPORT.items() if feature in self.features]
        header = [runtime.COMMON, *(declarations for declarations, _ in support)]
        header += [f"u32 {name}{_SIGNATURE};" for name in self._globals()]
        header += ["extern step steps[4];", *self.inlines]
        self.units[0].lines += [runtime.STATE, *(state for _, state in support), *self._driver()]
        tasks = self.dice.pick(_TASKS) if uses_libc else None
        self.units[0].lines.append(_MAINS[tasks] if uses_libc else runtime.START)
        files = {HEADER: "\n".join(header) + "\n"}
        for letter, unit in zip("abc", self.units, strict=False):
            text = "\n".join([f'#include "{HEADER}"', *unit.lines])
            files[f"{letter}.{'cpp' if is_cxx else 'c'}"] = text + "\n"
        return Program(files, self.features.union([tasks] if tasks else []), is_cxx, uses_libc)

    def _globals(self) -> list[str]:
        return [name for name in self.shared if name.startswith("f")]

    def _body(self, name: str, unit: _Unit, *, without: tuple[Feature, ...] = ()) -> Body:
        features, callees = self.features - set(without), self.shared | unit.statics
        return Body(
            self.dice, features, name, callees, self.names, unit.comparators, unit.generators
        )

    def _add_inline(self, name: str, is_cxx: bool) -> None:
        """In C++ the linker keeps one unit's copy. In C each unit has its own."""
        body = self._body(name, _Unit(), without=(Feature.COMPUTED_GOTO,))
        lines = [*body.block(3), *body.ending()]
        kind = "inline" if is_cxx else "static inline"
        self.inlines += [f"{kind} u32 {name}{_SIGNATURE} {{", *lines, "}"]
        self.shared[name] = body.cost

    def _add_helpers(self, unit: _Unit) -> None:
        if self.dice.chance(0.6):
            self._add_static(unit)
        if Feature.CALLBACKS in self.features and self.dice.chance(0.4):
            self._add_comparator(unit)
        if Feature.COROUTINES in self.features and self.dice.chance(0.4):
            self._add_generator(unit)

    def _add_static(self, unit: _Unit) -> None:
        everywhere = sum(len(each.statics) for each in self.units)
        name = f"s{len(unit.statics) if Feature.NAMESAKES in self.features else everywhere}"
        attribute = self.dice.pick({"": 3, "noinline": 2, "always_inline": 2})
        body = self._body(name, unit)
        if attribute == "always_inline":
            body = self._body("", unit, without=(Feature.COMPUTED_GOTO, Feature.TAIL_CALLS))
        lines = [*body.block(3), *body.ending()]
        kind = "static inline" if attribute == "always_inline" else "static"
        unit.lines += [f"{kind} {_attributes(attribute)}u32 {name}{_SIGNATURE} {{", *lines, "}"]
        unit.statics[name] = body.cost

    def _add_comparator(self, unit: _Unit) -> None:
        name = f"order{sum(len(each.comparators) for each in self.units)}"
        call = self._body("", unit).call()
        last = self.dice.choice([f"(int)({call})", "x < *(const u32 *)b ? -1 : 1", "ffs(x) - 2"])
        unit.lines += [
            f"static int {name}(const void *a, const void *b) {{",
            "  u32 x = *(const u32 *)a, depth = 0;",
            f"  sink = {call};",
            f"  return {last};",
            "}",
        ]
        unit.comparators.append(name)

    def _add_generator(self, unit: _Unit) -> None:
        name = f"yield{sum(len(each.generators) for each in self.units)}"
        body = self._body("", unit)
        body.may_return, body.generators = False, ()
        unit.lines += [
            f"static Generator {name}{_SIGNATURE} {{",
            "  for (u32 left = x & 3; left; left--) {",
            *(f"  {line}" for line in body.block(repeats=2)),
            "    co_yield x;",
            "  }",
            *body.block(1),
            "}",
        ]
        unit.generators.append(name)

    def _add_global(self, name: str, unit: _Unit) -> None:
        body = self._body(name, unit)
        lines = [*body.block(4), *body.ending()]
        chances = {"noinline": 0.5, "cold": 0.05, "weak": 0.05, "aligned(64)": 0.05}
        if Feature.FAR_CODE in self.features:
            chances[f'noinline, section("{FAR_SECTION}")'] = 0.4
        attributes = _attributes(*self.dice.some(chances))
        has_twin = Feature.TWINS in self.features and self.dice.chance(0.4)
        for each in (name, f"{name}_twin") if has_twin else (name,):
            unit.lines += [f"{attributes}u32 {each}{_SIGNATURE} {{", *lines, "}"]
            self.shared[each] = body.cost

    def _driver(self) -> Lines:
        """Calls the last function, and some others, until a few thousand branches have run."""
        dice, names = self.dice, self._globals()
        roots = [names[-1], *dice.sample(names, dice.randint(1, min(4, len(names))))]
        calls = [f"x += {name}(x, {dice.randint(1, 6)});" for name in roots]
        if Feature.LONGJMP in self.features:
            calls = [f"x += guarded({name}, x, 4);" for name in roots]
        if Feature.EXCEPTIONS in self.features:
            calls = [f"try {{ {call} }} catch (u32) {{ x++; }}" for call in calls]
        rounds = max(60, 60_000 // sum(self.shared[name] + 20 for name in roots))
        return [
            f"step steps[4] = {{{', '.join(dice.choices(names, k=4))}}};",
            f"static {_attributes(*dice.some({'noinline': 0.6}))}void run(void) {{",
            f"  u32 x = {dice.getrandbits(30)};",
            f"  for (u32 round = 0; round < {rounds}; round++) {{",
            "    x = x * 1664525u + 1013904223u;",
            f"    fuel = {dice.randint(3, 12)};",
            f"    escapes = {_RARELY if Feature.EXCEPTIONS in self.features else '1'};",
            *(f"    {call}" for call in calls),
            "  }",
            "  sink = x;",
            "}",
        ]


def _attributes(*names: str) -> str:
    return f"__attribute__(({', '.join(names)})) " if any(names) else ""
