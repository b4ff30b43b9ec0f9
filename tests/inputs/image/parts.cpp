// Functions whose symbols, DWARF names and probes disagree.
#include <coroutine>

volatile int sink;
static char arena[256];

struct Counter {
  struct promise_type {
    static void *operator new(std::size_t) { return arena; }
    static void operator delete(void *) {}
    Counter get_return_object() { return {std::coroutine_handle<promise_type>::from_promise(*this)}; }
    std::suspend_always initial_suspend() { return {}; }
    std::suspend_always final_suspend() noexcept { return {}; }
    void return_void() {}
    void unhandled_exception() {}
  };
  std::coroutine_handle<> handle;
};

__attribute__((noinline)) Counter count() {
  for (;;) {
    sink = sink + 1;
    co_await std::suspend_always{};
  }
}

// No DWARF describes these.
asm(R"(
  .text
  .type bare, @function
  .type bare_alias, @function
  .type bare.cold, @function
bare:
bare_alias:
  jmp bare.cold
  .size bare, . - bare
  .size bare_alias, . - bare
bare.cold:
  ret
  .size bare.cold, 1
)");
extern "C" void bare();

extern "C" int run() {
  Counter counter = count();
  for (int i = 0; i < 200; i++) {
    counter.handle.resume();
    bare();
  }
  return 0;
}
