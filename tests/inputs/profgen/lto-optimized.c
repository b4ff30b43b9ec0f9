volatile unsigned seen;
unsigned step(unsigned n), stay(unsigned n);

int run(void) {
  unsigned sum = 0;
#pragma clang loop unroll(disable)
  for (unsigned n = 0; n < 50; n++)
    sum += step(n) + stay(n);
  return seen = sum;
}
