// The program behind the recordings. `rare` blocks give llvm-bolt something to split off.
#ifndef RARE
#define RARE 1000
#endif
#ifdef FAR
__attribute__((section(".far")))
#endif
__attribute__((noinline)) int leaf(int x);

volatile int limit = RARE;
volatile int sink;
int table[8];

int leaf(int x) {
  if (x % 3 == 0)
    sink = x;
  return table[x & 7];
}

__attribute__((noinline)) static int step(int x) {
  if (x > limit) {
    sink = leaf(x + 1);
    if (x & 1)
      sink = 2;
  }
  return leaf(x) + 1;
}

int run(void) {
  int sum = 0;
  for (int i = 0; i < 40; i++)
    sum += step(i);
  return sum;
}

#ifdef STRAY
// A relative pointer in data, into a function that never runs.
int unused(int x) { return x * 3; }
__asm__(".section .rodata; .long unused + 1 - .; .text");
#endif

#ifdef KERNEL
const char linux_banner[] = "Linux version 6.1.0 ";
#endif
