// A little of everything: loops, inlining, an indirect call, recursion and a tail call.
#define NOINLINE __attribute__((noinline))

volatile unsigned sink;

static inline unsigned mix(unsigned x) {
  if (x % 3 == 0)
    sink = x;
  return x * 2654435761u >> 7;
}

static inline unsigned mix_twice(unsigned x) { return mix(x) ^ mix(x + 1); }

NOINLINE unsigned checksum(unsigned n) {
  unsigned sum = 0;
#pragma clang loop unroll(disable)
  for (unsigned i = 0; i < n; i++)
    sum += mix_twice(sum + i);
  return sum;
}

NOINLINE unsigned fibonacci(unsigned n) {
  if (n < 2)
    return n;
  unsigned sum = fibonacci(n - 1) + fibonacci(n - 2);
  sink = sum;
  return sum;
}

NOINLINE unsigned forward(unsigned n) {
  sink = n;
  __attribute__((musttail)) return checksum(n + 2);
}

NOINLINE unsigned never_called(unsigned n) { return sink + n; }

int run(void) {
  // Filled at run time, because nothing applies a -nostdlib PIE's relocations.
  unsigned (*volatile task)(unsigned);
  unsigned total = 0;
  for (unsigned round = 0; round < 150; round++) {
    task = round % 4 ? checksum : fibonacci;
    total += task(round % 7);
    if (round % 5 == 0)
      total += forward(round % 3);
    if (sink == 0xdead)
      total += never_called(total);
  }
  return total;
}
