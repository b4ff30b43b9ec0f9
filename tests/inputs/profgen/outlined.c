// Partial inlining keeps the test in the caller, and outlines the rest with no probe descriptor.
#include "fixture.h"
#define FOUR(x) x; x; x; x

NOINLINE void note(unsigned n) { sink += n; }

void guarded(unsigned n) {
  if (__builtin_expect(n % 4 == 0, 0)) {
    FOUR(note(n));
  }
}

int run(void) {
  ROLLED for (unsigned n = 0; n < 40; n++) {
    guarded(n);
    guarded(n + 1);
  }
  return 0;
}
