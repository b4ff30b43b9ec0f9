#define NOINLINE __attribute__((noinline))
#define INLINE static inline __attribute__((always_inline))

extern volatile int sink;
int second(int);
int small(int);

INLINE int inner(int x) {
  for (int i = 0; i < (x & 3); i++)
    sink += i;
  return sink;
}

INLINE int outer(int x) {
  int total = inner(x);
  {
    /* A block with a variable: the call in it is a sibling of the one before, not a callee. */
    volatile int again = x + total;
    total += inner(again);
  }
  return total;
}
