// Built at -O0, and inlined by LTO into a caller built at -O2.
extern volatile unsigned seen;

__attribute__((always_inline)) unsigned step(unsigned n) {
  if (n % 3)
    seen = n;
  return n + 1;
}

unsigned stay(unsigned n) {
  if (n % 2)
    seen = n;
  return n;
}
