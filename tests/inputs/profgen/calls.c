// Calls and no inlining: a direct one, an indirect one, a rare one, and one never made.
#include "fixture.h"

NOINLINE unsigned even(unsigned n) {
  if (n & 2)
    sink = n;
  return n / 2;
}

NOINLINE unsigned odd(unsigned n) {
  if (n & 4)
    sink = n;
  return 3 * n + 1;
}

NOINLINE unsigned rare(unsigned n) { return sink += n; }

NOINLINE unsigned unused(unsigned n) { return sink * n; }

NOINLINE unsigned walk(unsigned n) {
  unsigned steps = 0;
  while (n != 1) {
    unsigned (*volatile step)(unsigned) = n & 1 ? odd : even;
    n = step(n);
    steps++;
  }
  return steps;
}

int run(void) {
  unsigned sum = 0;
  ROLLED for (unsigned n = 2; n < 13; n++) {
    sum += walk(n);
    if (n == 6)
      sum += rare(n);
    if (sink == 0xdead)
      sum += unused(n);
  }
  return sum;
}
