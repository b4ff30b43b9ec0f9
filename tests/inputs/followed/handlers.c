// The pointer is rarely `work`, but a stack always shows `work` right under the call through it.
static volatile int sink;

#define STEP(n) if (x & 1 << n % 9) sink = sink * n + x; else sink ^= n;
#define STEPS(n) STEP(n##1) STEP(n##2) STEP(n##3) STEP(n##4) STEP(n##5) STEP(n##6)

// Too large for clang to inline without a profile, and small enough for the pre-inliner.
int work(int x) {
  STEPS(1) STEPS(2) STEPS(3)
  return sink;
}

int left(int x) {
  sink = x;
  return work(x + 1);
}

int right(int x) {
  sink = -x;
  return work(x + 2);
}

int (*volatile handlers[])(int) = {left, right, work};

int run(void) {
  int sum = 0;
  for (int i = 0; i < 1000; i++)
    sum += handlers[i % 37 ? i & 1 : 2](i);
  return sum;
}
