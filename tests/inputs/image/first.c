#include "shared.h"

volatile int sink;

/* second.c has another function of this name. */
static NOINLINE int twin(int x) { return outer(x) * 3; }

NOINLINE int same_a(int x) { return x * x + 11; }
NOINLINE int same_b(int x) { return x * x + 11; }

int run(void) {
  for (int i = 0; i < 200; i++)
    sink = twin(i) + second(i) + small(i) + same_a(i) + same_b(sink);
  return 0;
}
