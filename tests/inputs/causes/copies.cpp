// Built twice. The linker keeps one copy of each inline function, and leaves the other at 0.
inline volatile int sink;

#ifdef SECOND
#define MORE sink = sink + 1 // GNU ld points a copy of the same size at the one that it keeps.
#else
#define MORE
#endif

[[gnu::noinline]] inline void small(int i) {
  sink = i;
  MORE;
}

[[gnu::noinline]] inline void large(int i) {
  if (i > 1000)
    sink = sink * 3;
  sink = sink + i;
  MORE;
}

#ifdef SECOND
void idle(int i) { small(i), large(i); }
#else
extern "C" int run() {
  for (int i = 0; i < 40; i++)
    small(i), large(i);
  return 0;
}
#endif
