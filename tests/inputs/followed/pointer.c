// One call in the source reaches `leaf` in two ways: itself, and through a tail call.
static volatile int sink;

__attribute__((noinline)) int leaf(int x) { return sink = x * 3; }

__attribute__((noinline)) int via(int x) {
  sink = x;
  return leaf(x + 1);
}

static inline __attribute__((always_inline)) int apply(int (*f)(int), int x) { return f(x) + 1; }

__attribute__((noinline)) int both(int x) { return apply(via, x) + apply(leaf, x + 2); }

int run(void) {
  for (int i = 0; i < 500; i++)
    sink = both(i);
  return 0;
}
