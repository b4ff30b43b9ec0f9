// Code in two executable segments. Padding makes each two pages long, so it can be mapped in parts.
#include "fixture.h"
#define PAD(section, name)                                                                         \
  __asm__(".pushsection " section ", \"ax\"\n.type " name ", %function\n" name ":\n"               \
          ".fill 4096, 1, 0x90\n.size " name ", 4096\n.popsection")

PAD(".far", "far_padding");
PAD(".text", "near_padding");

NOINLINE __attribute__((section(".far"))) void distant(unsigned n) {
  ROLLED for (unsigned i = 0; i < n; i++)
    sink = i;
}

NOINLINE void nearby(unsigned n) {
  distant(n % 4);
  sink = n;
}

int run(void) {
  ROLLED for (unsigned n = 0; n < 30; n++)
    nearby(n);
  return 0;
}
