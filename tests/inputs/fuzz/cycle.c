// `ping` and `pong` jump to each other, and only `ping` jumps on to `leaf`.
#define NOINLINE __attribute__((noinline))
#define JUMP __attribute__((musttail)) return
volatile unsigned sink;

NOINLINE unsigned leaf(unsigned n) {
  _Pragma("nounroll") for (unsigned i = 0; i < 3; i++) sink = n;
  return n;
}

unsigned pong(unsigned n);

NOINLINE unsigned ping(unsigned n) {
  if (sink = n, n)
    JUMP pong(n - 1);
  JUMP leaf(sink);
}

NOINLINE unsigned pong(unsigned n) { JUMP ping(sink = n); }

int run(void) {
  sink = ping(1);
  sink = pong(0);
  return 0;
}
