// Recursion through one call site, at a depth that varies.
static volatile int sink;

__attribute__((noinline)) int even(int depth);

__attribute__((noinline)) int odd(int depth) {
  sink += depth;
  return depth ? even(depth - 1) ^ sink : 0;
}

__attribute__((noinline)) int even(int depth) {
  for (int i = 0; i < depth; i++)
    sink++;
  if (depth % 3 == 1)
    return even(depth - 1) ^ sink;
  return depth ? odd(depth - 1) + even(depth / 2) : 1;
}

int run(void) {
  int sum = 0;
  for (volatile int depth = 0; depth < 14; depth++)
    sum += even(depth);
  return sum;
}
