// Inlining two deep, one function inlined at two sites, and a call from inlined code.
#include "fixture.h"

NOINLINE unsigned report(unsigned n) {
  if (n & 1)
    sink = n;
  return n + 1;
}

INLINE unsigned clamp(unsigned n) {
  if (n % 5 == 0)
    return report(n);
  sink = n;
  return n;
}

INLINE unsigned blend(unsigned n) {
  unsigned low = clamp(n);
  if (low & 2)
    sink = low;
  return low + clamp(n + 3);
}

static NOINLINE unsigned scan(unsigned n) {
  unsigned sum = 0;
  ROLLED for (unsigned i = 0; i < n; i++)
    sum += blend(i + n);
  return sum;
}

unsigned unused(unsigned n) { return clamp(n) * 7; }

int run(void) {
  unsigned sum = 0;
  ROLLED for (unsigned n = 1; n < 13; n++)
    sum += scan(n);
  return sum;
}
