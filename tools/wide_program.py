"""A C program as wide as a large service: thousands of functions, nearly all of which run."""

from random import Random

PRELUDE = """\
#include <stdlib.h>
static unsigned state = 1;
volatile unsigned sink;
static inline unsigned draw(unsigned bound) {
  state = state * 1664525 + 1013904223;
  return (state >> 8) % bound;
}
static inline void stir(unsigned x) {
  if (draw(2))
    sink = x * 3;
}
"""
FUNCTION = """\
__attribute__((noinline)) void f{number}(unsigned side) {{
  while (draw(5) < 2)
    if (draw(100) < {odds})
      stir(side);
{calls}  sink = side;
}}
"""
CALL = """\
  if ({condition})
    f{callee}(draw(2));
"""
MAIN = """\
int main(int argc, char **argv) {
  for (int round = atoi(argv[1]); round; round--)
    f1(draw(2));
}
"""


def source(functions: int) -> str:
    """The calls form a binary tree, which each round descends at random, with some shortcuts.

    Those give a function many contexts.
    """
    random = Random(functions)
    parts = [PRELUDE]
    for number in range(functions, 0, -1):
        callees = {
            2 * number: "side == 0",
            2 * number + 1: "side == 1",
            random.randrange(2 * number + 2, 4 * number + 4): "draw(3) == 0",
        }
        calls = "".join(
            CALL.format(condition=condition, callee=callee)
            for callee, condition in callees.items()
            if callee <= functions
        )
        parts.append(FUNCTION.format(number=number, odds=random.randrange(100), calls=calls))
    return "".join([*parts, MAIN])
