#include "common.h"
static u32 s0(u32 x, u32 depth) {
  sink = x;
  x += sink;
  if (((x >> 5 & 31)) && AGAIN)
    return steps[x >> 2 & 3](x * 3 + 1, depth - 1);
  return x * 5 + 1;
}
__attribute__((noinline, noinline, section(".far"))) u32 f0(u32 x, u32 depth) {
  x += s0(x + 8, depth);
  x += !(x >> 8 & 31) ? s0(x + 2, depth) : s0(x + 8, depth);
  x = x * 321085u + 3167;
  if (((x >> 2 & 31)) && AGAIN)
    return steps[x >> 4 & 3](x * 3 + 1, depth - 1);
  return s0(x + 3, depth);
}
static u32 s1(u32 x, u32 depth) {
  for (u32 n1 = 2; n1; n1--) {
    x ^= f0(x + 3, depth);
    if (__builtin_expect(!(x >> 10 & 31), 0))
      continue;
    sink = x;
  }
  switch ((x >> 1) % 8 * 1) {
  case 0:
    if (AGAIN)
      x += steps[x >> 7 & 3](x * 3 + 1, depth - 1);
    break;
  case 1:
    x ^= x >> 10;
  case 2:
    for (u32 n2 = x & 3; n2; n2--) {
      if ((__builtin_expect(!(x >> 14 & 3), 0)) && AGAIN)
        return steps[x >> 8 & 3](x * 3 + 1, depth - 1);
      if ((x >> 11 & 1))
        break;
      sink = x;
    }
    break;
  case 3:
    x = x * 5240361u + 3870;
  case 4:
    x ^= f0(x + 4, depth);
    break;
  case 5:
    for (u32 n3 = 2; n3; n3--) {
      x ^= f0(x + 7, depth);
      x += f0(x + 4, depth);
      if ((x >> 11 & 3))
        break;
      sink = x;
    }
    break;
  case 6:
    x ^= f0(x + 5, depth);
    break;
  }
  return x;
}
u32 f1(u32 x, u32 depth) {
  x += (x >> 7 & 1) ? f0(x + 8, depth) : f0(x + 0, depth);
  x += (x >> 0 & 31) ? f0(x + 2, depth) : s0(x + 1, depth);
  for (u32 n1 = 2; n1; n1--) {
    x = x * 10628179u + 210;
  }
  if ((x >> 4 & 1))
    return s0(x + 4, depth);
  return x;
}
static __attribute__((noinline)) u32 s2(u32 x, u32 depth) {
  switch ((x >> 8) % 6 * 37) {
  case 0:
    if (__builtin_expect(!(x >> 8 & 31), 0)) {
      x ^= f0(x + 6, depth);
    }
    break;
  case 37:
    x ^= s0(x + 0, depth);
    break;
  case 74:
    switch ((x >> 5) % 8 * 1) {
    case 0:
      x = x * 3700749u + 2345;
      break;
    case 1:
      x += f1(x + 5, depth);
    case 2:
      x += f0(x + 8, depth);
      break;
    case 3:
      x = x * 15022611u + 3200;
    case 4:
      if ((x >> 19 & 1))
        return x + 1;
      break;
    case 5:
      x += sink;
      break;
    case 6:
      sink = x;
      break;
    }
    break;
  case 111:
    x = x * 14058495u + 2410;
    break;
  case 148:
    x ^= s0(x + 0, depth);
    break;
  case 185:
    if (x == 445785571) {
      for (u32 i = 0, n = (x & 7); i < n; i++)
        cells[i] += cells[i + 32] ^ x;
      x ^= x >> 7;
    }
    break;
  }
  x ^= f0(x + 4, depth);
  return x;
}
u32 f6(u32 x, u32 depth) {
  x = x * 1835417u + 1689;
  if (!(x >> 3 & 1) || sink == x) {
    if (!(x >> 18 & 1)) {
      x ^= f1(x + 8, depth);
    }
  }
  if (!(x >> 9 & 3))
    return f1(x + 8, depth);
  return s0(x + 8, depth);
}
