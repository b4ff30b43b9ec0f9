// The suffixes that compilers add to names. The build adds `.__uniq.N` to the static function.
#include "fixture.h"

NOINLINE void promoted(unsigned n) __asm__("promoted.llvm.4711");
NOINLINE void partial(unsigned n) __asm__("partial.part.0");
NOINLINE void initializer(unsigned n) __asm__("__cxx_global_var_init.1");

void promoted(unsigned n) { if (n & 1) sink = n; }
void partial(unsigned n) { if (n & 2) sink = n; }
void initializer(unsigned n) { if (n & 4) sink = n; }
static NOINLINE void local(unsigned n) { if (n & 8) sink = n; }

int run(void) {
  ROLLED for (unsigned n = 0; n < 20; n++) {
    promoted(n);
    partial(n);
    initializer(n);
    local(n);
  }
  return 0;
}
