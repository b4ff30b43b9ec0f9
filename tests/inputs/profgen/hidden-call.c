// A call that the compiler does not see, and so gives no probe.
#include "fixture.h"

NOINLINE void leaf(void) {
  ROLLED for (unsigned i = 0; i < 3; i++)
    sink = i;
}

NOINLINE void below(void) {
  leaf();
  sink = 1;
}

NOINLINE void above(void) {
  __asm__ volatile("call below" ::: "rax", "rcx", "rdx", "rsi", "rdi", "memory");
  leaf();
}

int run(void) {
  ROLLED for (unsigned round = 0; round < 20; round++)
    above();
  return 0;
}
