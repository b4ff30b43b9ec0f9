// Inlinees that leave a probe and no instruction.
#define INLINE __attribute__((always_inline))

volatile int sink;

INLINE void nothing(void) {}

INLINE void store(int n) { sink = n; }

INLINE void wrapper(int n) {
  nothing();
  store(n);
}

int run(void) {
  nothing();
  wrapper(3);
  return sink;
}
