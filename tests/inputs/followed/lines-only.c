// `mix` inlines nothing, so with line tables alone DWARF has no entry for it.
static volatile unsigned state;

__attribute__((noinline)) static void mix(unsigned rounds) {
  for (unsigned i = 0; i < rounds; i++)
    if (state++ % 3)
      state ^= i;
}

static inline unsigned rounds_of(unsigned step) { return state % 2 ? 30 + step % 5 : 31; }

int run(void) {
  for (unsigned step = 0; step < 30; step++)
    mix(rounds_of(step));
  return state;
}
