// Direct recursion inside mutual recursion, so that contexts repeat with periods of 1 and more.
#include "fixture.h"

unsigned ping(unsigned n);

NOINLINE unsigned countdown(unsigned n) {
  if (n)
    sink = countdown(n - 1);
  sink = n;
  return sink;
}

NOINLINE unsigned pong(unsigned n) {
  sink = ping(n - 1);
  return sink + 1;
}

NOINLINE unsigned ping(unsigned n) {
  sink = n ? pong(n) : countdown(3);
  return sink + 2;
}

int run(void) {
  ROLLED for (unsigned round = 0; round < 16; round++)
    ping(3);
  return 0;
}
