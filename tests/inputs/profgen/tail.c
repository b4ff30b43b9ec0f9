// Tail calls leave no frame. One chain leads to `only`; two lead to `either`.
#include "fixture.h"
#define TAIL __attribute__((musttail)) return

NOINLINE unsigned only(unsigned n) {
  ROLLED for (unsigned i = 0; i < n; i++)
    sink = i;
  return n;
}

NOINLINE unsigned second(unsigned n) { sink = n; TAIL only(n + 1); }
NOINLINE unsigned first(unsigned n) { sink = n; TAIL second(n + 2); }

NOINLINE unsigned either(unsigned n) {
  ROLLED for (unsigned i = 0; i < n; i++)
    sink += i;
  return n;
}

NOINLINE unsigned left(unsigned n) { sink = 1; TAIL either(n + 3); }
NOINLINE unsigned right(unsigned n) { sink = 2; TAIL either(n + 4); }

NOINLINE unsigned choose(unsigned n) {
  if (n & 1)
    TAIL left(n);
  TAIL right(n);
}

int run(void) {
  ROLLED for (unsigned round = 0; round < 20; round++) {
    first(round % 3);
    choose(round % 4);
  }
  return 0;
}
