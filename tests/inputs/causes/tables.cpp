// Calls in several blocks of a function that has landing pads.
volatile unsigned sink;

struct Guard {
  ~Guard() { sink = 1; }
};

extern "C" {
void (*volatile hook)(unsigned);
void __gxx_personality_v0() {}
void _Unwind_Resume() {}
void *__cxa_begin_catch(void *) noexcept { return nullptr; }
void __cxa_end_catch() {}

int run() {
  for (unsigned n = 0; n < sink; n++) {
    try {
      Guard guard;
      if (n & 1)
        hook(n);
      if (n & 2)
        hook(sink);
    } catch (...) {
      sink = 2;
    }
  }
  return 0;
}
}
