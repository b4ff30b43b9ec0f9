#include "common.h"
__attribute__((noinline, noinline, section(".far"))) u32 f2(u32 x, u32 depth) {
  for (u32 n1 = 1; n1; n1--) {
    if ((x >> 0 & 7)) {
      x += (x >> 7 & 1) ? f1(x + 3, depth) : f1(x + 5, depth);
      x += f0(x + 5, depth);
    } else {
      x += x * 5 + 1;
      x ^= x >> 10;
    }
  }
  if (!(x >> 16 & 3)) {
    if ((x >> 6 & 1)) {
      x += __atomic_exchange_n(&cells[x & 63], x, __ATOMIC_RELAXED);
    }
  } else {
    switch ((x >> 1) % 3 * 1) {
    case 0:
      if ((x >> 10 & 3) && (x & 8))
        return x * 5 + 1;
    case 1:
      x += x * 5 + 1;
      break;
    case 2:
      if (AGAIN)
        x += steps[x >> 1 & 3](x * 3 + 1, depth - 1);
      break;
    }
  }
  if (((x >> 1 & 1)) && AGAIN)
    return steps[x >> 4 & 3](x * 3 + 1, depth - 1);
  return x * 5 + 1;
}
static u32 s0(u32 x, u32 depth) {
  x ^= f0(x + 5, depth);
  x += f0(x + 4, depth);
  if ((!(x >> 3 & 7)) && AGAIN)
    return steps[x >> 3 & 3](x * 3 + 1, depth - 1);
  return f0(x + 0, depth);
}
__attribute__((noinline, noinline, section(".far"))) u32 f3(u32 x, u32 depth) {
  for (u32 n1 = 4; n1; n1--) {
    x += f0(x + 1, depth);
    x ^= f0(x + 2, depth);
  }
  { u32 n2 = x & 3;
  do {
    if (AGAIN)
      x += steps[x >> 4 & 3](x * 3 + 1, depth - 1);
    for (u32 n3 = x & 1; n3; n3--) {
      x += !(x >> 11 & 3) ? x * 5 + 1 : x * 5 + 1;
    }
  } while (n2--); }
  if (AGAIN)
    x += steps[x >> 8 & 3](x * 3 + 1, depth - 1);
  x += x * 5 + 1;
  return x;
}
__attribute__((noinline, weak)) u32 f4(u32 x, u32 depth) {
  x ^= f3(x + 5, depth);
  x ^= x * 5 + 1;
  if ((__builtin_expect(!(x >> 13 & 31), 0)) && AGAIN)
    return steps[x >> 8 & 3](x * 3 + 1, depth - 1);
  if ((!(x >> 12 & 1)) && AGAIN)
    return steps[x >> 5 & 3](x * 3 + 1, depth - 1);
  return x * 5 + 1;
}
static __attribute__((noinline)) u32 s1(u32 x, u32 depth) {
  if (AGAIN)
    x += steps[x >> 5 & 3](x * 3 + 1, depth - 1);
  if (((x >> 0 & 1)) && AGAIN)
    return steps[x >> 3 & 3](x * 3 + 1, depth - 1);
  return f1(x + 0, depth);
}
__attribute__((noinline, noinline, section(".far"))) u32 f5(u32 x, u32 depth) {
  if (!(x >> 19 & 31) || sink == x) {
    x += f3(x + 6, depth);
    sink = x;
  } else {
    if (!(x >> 12 & 3))
      return x + 1;
  }
  if (AGAIN)
    x += steps[x >> 3 & 3](x * 3 + 1, depth - 1);
  if (AGAIN)
    x += steps[x >> 2 & 3](x * 3 + 1, depth - 1);
  if (AGAIN)
    x += steps[x >> 6 & 3](x * 3 + 1, depth - 1);
  if (((x >> 5 & 1)) && AGAIN)
    return steps[x >> 3 & 3](x * 3 + 1, depth - 1);
  return x * 5 + 1;
}
volatile u32 sink;
u32 fuel, escapes, cells[64];

step steps[4] = {f5, f3, f4, f1};
static __attribute__((noinline)) void run(void) {
  u32 x = 41913805;
  for (u32 round = 0; round < 118; round++) {
    x = x * 1664525u + 1013904223u;
    fuel = 4;
    escapes = 1;
    x += f6(x, 3);
    x += f6(x, 6);
    x += f0(x, 1);
    x += f2(x, 5);
  }
  sink = x;
}
/* A PIE with no loader applies its own relocations, which are all relative. */
static void relocate(void) {
#ifdef __PIE__
  extern __attribute__((visibility("hidden"))) long __ehdr_start[], _DYNAMIC[];
  long base = (long)__ehdr_start, table = 0, size = 0;
  for (long *tag = _DYNAMIC; *tag; tag += 2) {
    table = *tag == 7 ? tag[1] : table;
    size = *tag == 8 ? tag[1] : size;
  }
  for (long *entry = (long *)(base + table); size > 0; size -= 24, entry += 3)
    if (entry[1])
      *(volatile long *)(base + entry[0]) = base + entry[2];
  __asm__ volatile("" ::: "memory");
#endif
}
#ifdef __x86_64__
C_LINKAGE __attribute__((force_align_arg_pointer)) void _start(void) {
  relocate();
  run();
  __asm__ volatile("syscall" ::"a"(60), "D"(0));
}
#else
C_LINKAGE void _start(void) {
  relocate();
  run();
  __asm__ volatile("mov x0, 0; mov x8, 93; svc 0");
}
#endif

