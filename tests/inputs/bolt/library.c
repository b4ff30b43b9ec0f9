// Calls through the PLT: to another library, to one of its own names, and to an ifunc.
int imported(int);
int exported(int x) { return x + 1; }

static int chosen(int x) { return x + 2; }
static volatile int fast;
static void *choose(void) { return fast ? chosen : exported; }
static int indirect(int) __attribute__((ifunc("choose")));

int run(int x) { return imported(x) + exported(x) + indirect(x); }

// The loader relocates these pointers, which makes their targets entry points.
int interpret(int x) {
  static void *const steps[] = {&&twice, &&once};
  goto *steps[x];
twice:
  x = imported(x);
once:
  return imported(x) + imported(0);
}
