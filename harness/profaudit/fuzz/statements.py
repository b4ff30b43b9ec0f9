"""Random function bodies. Each statement stirs `x`, which then steers the branches.

A body ends: its loops are bounded, a plain call goes to a function that was made earlier, and any
other call is guarded by `AGAIN`, which spends depth and fuel.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import StrEnum

from profaudit.fuzz.dice import Dice

BUDGET = 150
"""Roughly, the statements that one call may run, not counting guarded calls."""

Lines = list[str]


class Feature(StrEnum):
    RECURSION = "recursion"
    MUTUAL_RECURSION = "mutual recursion"
    TAIL_CALLS = "tail calls"
    INDIRECT_CALLS = "indirect calls"
    SWITCHES = "switches"
    COMPUTED_GOTO = "computed goto"
    CALLBACKS = "callbacks"
    LONGJMP = "longjmp"
    CLASSES = "classes"
    EXCEPTIONS = "exceptions"
    COROUTINES = "coroutines"
    ODD_LINES = "odd lines"
    TWINS = "identical functions"
    NAMESAKES = "static namesakes"
    FAR_CODE = "far code"
    THREADS = "threads"
    CHILDREN = "fork and exec"


@dataclass
class Body:
    """What a body may call, and what has been spent on it."""

    dice: Dice
    features: frozenset[Feature]
    name: str
    callees: dict[str, int]
    """Functions that do not lead back here unguarded, and the cost of each."""
    peers: Sequence[str] = ()
    """Functions to call under guard."""
    comparators: Sequence[str] = ()
    generators: Sequence[str] = ()
    may_return: bool = True
    cost: int = 1
    _repeats: int = 1
    _nesting: int = 0
    _labels: int = 0

    def block(self, most: int = 2, repeats: int = 1) -> Lines:
        self._nesting += 1
        self._repeats *= repeats
        lines = [line for _ in range(self.dice.randint(1, most)) for line in self._statement()]
        self._repeats //= repeats
        self._nesting -= 1
        return [f"  {line}" for line in lines]

    def ending(self) -> Lines:
        if Feature.TAIL_CALLS in self.features and self.dice.chance(0.6):
            return [f"  {line}" for line in (*_tail_call(self), f"return {self.call()};")]
        return ["  return x;"]

    def condition(self) -> str:
        dice = self.dice
        bits = f"(x >> {dice.randrange(20)} & {dice.choice([1, 1, 3, 7, 31])})"
        return dice.pick(
            {
                bits: 4,
                f"!{bits}": 4,
                f"{bits} && (x & {1 << dice.randrange(8)})": 1,
                f"!{bits} || sink == x": 1,
                f"__builtin_expect(!{bits}, 0)": 1,
                f"x == {dice.getrandbits(30)}": 1,
            }
        )

    def callee(self) -> str | None:
        left = BUDGET - self.cost
        cheap = [name for name, cost in self.callees.items() if cost * self._repeats <= left]
        if not cheap:
            return None
        name = self.dice.choice(cheap)
        self.cost += self.callees[name] * self._repeats
        return name

    def call(self) -> str:
        name = self.callee()
        return f"{name}(x + {self.dice.randrange(9)}, depth)" if name else "x * 5 + 1"

    def guarded_call(self) -> str | None:
        """A call that may recurse."""
        targets = [self.name] if Feature.RECURSION in self.features and self.name else []
        if Feature.MUTUAL_RECURSION in self.features and self.peers:
            targets += self.dice.choices(self.peers, k=2)
        if Feature.INDIRECT_CALLS in self.features:
            targets.append(f"steps[x >> {self.dice.randrange(9)} & 3]")
        return f"{self.dice.choice(targets)}(x * 3 + 1, depth - 1)" if targets else None

    def label(self) -> str:
        self._labels += 1
        return f"n{self._labels}"

    def _statement(self) -> Lines:
        self.cost += self._repeats
        has_room = self._nesting < 3 and self.cost < BUDGET
        weights = {
            rule: weight
            for rule, weight, feature in (*_SIMPLE, *(_COMPOUND if has_room else ()))
            if feature is None or feature in self.features
        }
        lines = self.dice.pick(weights)(self) or _arithmetic(self)
        if Feature.ODD_LINES in self.features and self.dice.chance(0.2):
            return _on_odd_lines(self.dice, lines)
        return lines


def _on_odd_lines(dice: Dice, lines: Lines) -> Lines:
    """One line needs discriminators. A line before its function's has a negative offset."""
    if dice.chance(0.2) or any("#" in line for line in lines):
        return [f"#line {dice.choice([1, 7, 500, 70000])}", *lines]
    return [" ".join(line.strip() for line in lines)]


def _arithmetic(body: Body) -> Lines:
    dice = body.dice
    forms = {
        f"x = x * {dice.getrandbits(24) | 1}u + {dice.getrandbits(12)};": 6,
        f"x ^= x >> {dice.randint(3, 17)};": 3,
        "sink = x;": 4,
        "x += sink;": 2,
        "x += __atomic_exchange_n(&cells[x & 63], x, __ATOMIC_RELAXED);": 0.3,
        "__atomic_fetch_add(&cells[x & 63], 1, __ATOMIC_RELAXED);": 0.3,
    }
    return [dice.pick(forms)]


def _call(body: Body) -> Lines:
    if body.dice.chance(0.2):
        return [f"x += {body.condition()} ? {body.call()} : {body.call()};"]
    return [f"x {body.dice.choice('+^')}= {body.call()};"]


def _guarded_call(body: Body) -> Lines:
    call = body.guarded_call()
    return ["if (AGAIN)", f"  x += {call};"] if call else []


def _tail_call(body: Body) -> Lines:
    if not body.may_return:
        return []
    if body.dice.chance(0.5) and (call := body.guarded_call()):
        return [f"if (({body.condition()}) && AGAIN)", f"  return {call};"]
    call = body.call()
    # The compiler refuses a forced tail call that would skip a destructor or a handler.
    may_force = call.endswith(")") and not body.features & {Feature.CLASSES, Feature.EXCEPTIONS}
    forced = "MUSTTAIL " if may_force and body.dice.chance(0.3) else ""
    return [f"if ({body.condition()})", f"  {forced}return {call};"]


def _return(body: Body) -> Lines:
    return [f"if ({body.condition()})", "  return x + 1;"] if body.may_return else []


def _array_loop(body: Body) -> Lines:
    """The optimizer unrolls and vectorizes it, and says so in the discriminators."""
    count = body.dice.choice(["(x & 31)", "(x & 7)", "24"])
    return [f"for (u32 i = 0, n = {count}; i < n; i++)", "  cells[i] += cells[i + 32] ^ x;"]


def _callback(body: Body) -> Lines:
    calls = ["x += rand_r(&cells[1]);"]
    if body.comparators:
        body.cost += 30
        order = body.dice.choice(body.comparators)
        calls += [
            f"{{ u32 keys[] = {{x, x >> 7, x * 9}}; qsort(keys, 3, 4, {order}); x += *keys; }}",
            f"{{ unsigned long n = 3; x += !lfind(cells + 9, cells, &n, 4, {order}); }}",
        ]
    return [body.dice.choice(calls)]


def _longjmp(body: Body) -> Lines:
    if body.dice.chance(0.5) and (name := body.callee()):
        return [f"x += guarded({name}, x, depth);"]
    return [f"if (({body.condition()}) && escapes && escapes--)", "  _longjmp(handler, 1);"]


def _throw(body: Body) -> Lines:
    return [f"if (({body.condition()}) && escapes && escapes--)", "  throw x;"]


def _method(body: Body) -> Lines:
    forms = [
        "x += shapes[x % 3]->apply(x);",
        f"x += fold<{body.dice.randint(1, 3)}>(x);",
        f"x = twice([=](u32 x) {{ return {body.call()}; }}, x);",
    ]
    return [body.dice.choice(forms)]


def _drain(body: Body) -> Lines:
    if not body.generators:
        return []
    body.cost += 30
    return [f"x = {body.dice.choice(body.generators)}(x, depth).drain(x);"]


def _if(body: Body) -> Lines:
    lines = [f"if ({body.condition()}) {{", *body.block()]
    return [*lines, "} else {", *body.block(), "}"] if body.dice.chance(0.5) else [*lines, "}"]


def _loop(body: Body) -> Lines:
    dice, i = body.dice, body.label()
    most = dice.choice([1, 3, 3, 7])
    inside = body.block(repeats=most // 2 + 1)
    if dice.chance(0.3):
        inside += [f"  if ({body.condition()})", f"    {dice.choice(['break', 'continue'])};"]
        inside.append("  sink = x;")
    if dice.chance(0.3):
        return [f"{{ u32 {i} = x & {most};", "do {", *inside, f"}} while ({i}--); }}"]
    count = dice.choice([f"x & {most}", str(most // 2 + 1)])
    return [f"for (u32 {i} = {count}; {i}; {i}--) {{", *inside, "}"]


def _switch(body: Body) -> Lines:
    dice = body.dice
    count, spread = dice.randint(3, 7), dice.choice([1, 1, 1, 37])
    lines = [f"switch ((x >> {dice.randrange(12)}) % {count + dice.randrange(2)} * {spread}) {{"]
    for case in range(count):
        lines += [f"case {case * spread}:", *body.block(1), *["  break;"] * dice.chance(0.8)]
    return [*lines, "}"]


def _computed_goto(body: Body) -> Lines:
    # An indirect jump may not cross a destructor, a handler or a coroutine's suspension.
    if not body.may_return or body.features & {Feature.CLASSES, Feature.EXCEPTIONS}:
        return []
    labels = [body.label() for _ in range(3)]
    table = ", ".join(f"&&{label}" for label in labels)
    lines = [f"{{ static void *const to[] = {{{table}}};", "goto *to[x % 3]; }"]
    for label in labels:
        lines += [f"{label}:", f"  {_arithmetic(body)[0]}"]
    return lines


def _scope(body: Body) -> Lines:
    return [f"{{ Cleanup {body.label()} = {{x}};", *body.block(), "}"]


def _try(body: Body) -> Lines:
    return ["try {", *body.block(), "} catch (u32 thrown) {", "  x += thrown;", "}"]


_Rule = tuple[Callable[[Body], Lines], float, Feature | None]

_SIMPLE: tuple[_Rule, ...] = (
    (_arithmetic, 6, None),
    (_call, 6, None),
    (_guarded_call, 2, None),
    (_return, 0.5, None),
    (_array_loop, 0.4, None),
    (_tail_call, 1.5, Feature.TAIL_CALLS),
    (_computed_goto, 0.7, Feature.COMPUTED_GOTO),
    (_callback, 1.5, Feature.CALLBACKS),
    (_longjmp, 1.5, Feature.LONGJMP),
    (_throw, 1, Feature.EXCEPTIONS),
    (_method, 2, Feature.CLASSES),
    (_drain, 1.5, Feature.COROUTINES),
)
_COMPOUND: tuple[_Rule, ...] = (
    (_if, 5, None),
    (_loop, 3, None),
    (_switch, 2, Feature.SWITCHES),
    (_scope, 1, Feature.CLASSES),
    (_try, 1.5, Feature.EXCEPTIONS),
)
