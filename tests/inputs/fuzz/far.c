// A function in a section of its own, which the link puts above the others.
volatile unsigned sink;

__attribute__((noinline, section(".far"))) void distant(unsigned n) {
  if (n & 1)
    sink = n;
}

int run(void) {
  _Pragma("nounroll") for (unsigned n = 0; n < 30; n++) {
    distant(n);
    sink = n;
  }
  return 0;
}
