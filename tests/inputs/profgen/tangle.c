// Two functions that call themselves and each other in every order.
#include "fixture.h"

unsigned right(unsigned n, unsigned way);

NOINLINE unsigned left(unsigned n, unsigned way) {
  if (n)
    sink = way & 1 ? left(n - 1, way >> 1) + 1 : right(n - 1, way >> 1) * 3;
  return sink + 1;
}

NOINLINE unsigned right(unsigned n, unsigned way) {
  if (n)
    sink = way & 1 ? left(n - 1, way >> 1) + 2 : right(n - 1, way >> 1) * 5;
  return sink + 2;
}

int run(void) {
  ROLLED for (unsigned way = 0; way < 64; way++)
    left(6, way);
  return 0;
}
