// An unrolled loop, whose lines carry a duplication factor, and a line above its function.
#include "fixture.h"

NOINLINE void fill(unsigned n) {
#pragma clang loop unroll_count(4)
  for (unsigned i = 0; i < n; i++)
    sink = i;
}

int run(void) {
  ROLLED for (unsigned n = 5; n < 35; n++)
    fill(n);
  ROLLED for (unsigned n = 0; n < 30; n++)
#line 3
    sink = n;
  return 0;
}
