#include "shared.h"

NOINLINE __attribute__((cold)) void complain(int x) { sink = -x; }

static NOINLINE int twin(int x) { return inner(x) * 5; }

/* gcc moves the complaints to second.cold. */
NOINLINE int second(int x) {
  if (x == 1000) {
    complain(x);
    complain(sink);
    return 0;
  }
  return twin(x) + 1;
}

/* Only LTO can inline this into first.c. */
int small(int x) { return sink >> (x & 1); }
