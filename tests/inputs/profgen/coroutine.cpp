// A coroutine is split into a ramp, which is called once, and a part that is resumed many times.
#include <coroutine>

static volatile unsigned sink;
alignas(16) static char frame[256];

struct Task {
  struct promise_type {
    static void *operator new(std::size_t) { return frame; }
    static void operator delete(void *) {}
    Task get_return_object() { return {std::coroutine_handle<promise_type>::from_promise(*this)}; }
    std::suspend_always initial_suspend() { return {}; }
    std::suspend_always final_suspend() noexcept { return {}; }
    void return_void() {}
    void unhandled_exception() {}
  };
  std::coroutine_handle<> handle;
};

__attribute__((noinline)) Task counter() {
  for (unsigned n = 0; n < 50; n++) {
    if (n % 3)
      sink = n;
    co_await std::suspend_always{};
  }
}

extern "C" int run() {
  Task task = counter();
  while (!task.handle.done())
    task.handle.resume();
  return 0;
}
