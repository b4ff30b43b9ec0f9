// An indirect call for llvm-bolt to promote, with blocks after it.
volatile int sink;

__attribute__((noinline)) void callee(int x) { sink = x; }
void (*volatile hook)(int) = callee;

int run(void) {
  for (int i = 0; i < 40; i++) {
    hook(i);
    if (i & 1)
      sink = 1;
    if (i & 2)
      sink = 2;
  }
  return 0;
}
