// A function with a part that is unlikely, yet runs. Compilers move it to `work.cold`.
#include "fixture.h"

NOINLINE __attribute__((cold)) void complain(unsigned n) {
  if (n & 1)
    sink = n;
}

NOINLINE unsigned work(unsigned n) {
  if (__builtin_expect(n % 3 == 0, 0)) {
    complain(n);
    sink = 0;
    complain(n + 1);
  }
  sink = n;
  return sink;
}

int run(void) {
  ROLLED for (unsigned n = 0; n < 50; n++)
    work(n);
  return 0;
}
