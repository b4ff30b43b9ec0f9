"""The fixed parts of a generated program. They include no system header, which would take longer
to compile than the program does, and would need a sysroot for each architecture."""

COMMON = """\
typedef unsigned u32;
typedef u32 (*step)(u32 x, u32 depth);
extern volatile u32 sink;
extern u32 fuel, escapes, cells[64];
/* Every call that may close a cycle is guarded by this. */
#define AGAIN (depth && fuel && fuel--)
#ifdef __clang__
#define MUSTTAIL __attribute__((musttail))
#else
#define MUSTTAIL
#endif
#ifdef __cplusplus
#define C_LINKAGE extern "C"
#else
#define C_LINKAGE extern
#endif
"""

STATE = """\
volatile u32 sink;
u32 fuel, escapes, cells[64];
"""

LIBC = """\
typedef int (*order)(const void *, const void *);
C_LINKAGE void qsort(void *, unsigned long, unsigned long, order);
C_LINKAGE void *lfind(const void *, const void *, unsigned long *, unsigned long, order);
C_LINKAGE int ffs(int);
C_LINKAGE int rand_r(u32 *);
"""

LONGJMP = """\
typedef struct { long words[64]; } landing;
extern int _setjmp(landing *) __attribute__((returns_twice));
extern void _longjmp(landing *, int) __attribute__((noreturn));
extern landing *handler;
u32 guarded(step body, u32 x, u32 depth);
"""

LONGJMP_STATE = """\
landing *handler;
__attribute__((noinline)) u32 guarded(step body, u32 x, u32 depth) {
  landing here, *volatile outer = handler;
  volatile u32 result = x + 1;
  handler = &here;
  if (!_setjmp(&here))
    result = body(x, depth);
  handler = outer;
  return result;
}
"""

CLASSES = """\
struct Cleanup {
  u32 value;
  ~Cleanup() {
    if (value & 4)
      sink = value;
  }
};
struct Shape {
  virtual u32 apply(u32 x) const { return x + 3; }
};
template <int N> struct Scaled : Shape {
  u32 apply(u32 x) const override { return x & N ? x * N : x + sink; }
};
template <int N> __attribute__((noinline)) u32 fold(u32 x) {
  for (u32 i = 0; i < (x & 3); i++)
    sink = i + N;
  return x + N;
}
template <class Body> u32 twice(Body body, u32 x) { return body(body(x)); }
extern const Shape *shapes[3];
"""

CLASSES_STATE = """\
static const Shape plain;
static const Scaled<2> doubled;
static const Scaled<5> scaled;
const Shape *shapes[3] = {&plain, &doubled, &scaled};
"""

COROUTINES = """\
namespace std {
template <class Result, class...> struct coroutine_traits {
  using promise_type = typename Result::promise_type;
};
template <class Promise = void> struct coroutine_handle {
  void *frame;
  static coroutine_handle from_address(void *frame) noexcept { return {frame}; }
  void *address() const noexcept { return frame; }
  template <class Other> operator coroutine_handle<Other>() const noexcept { return {frame}; }
};
}
struct Pause {
  bool await_ready() const noexcept { return false; }
  void await_suspend(std::coroutine_handle<>) const noexcept {}
  void await_resume() const noexcept {}
};
extern char arena[1 << 20], *arena_top;
struct Generator {
  struct promise_type {
    u32 value;
    static void *operator new(unsigned long) { return (arena_top += 4096) - 4096; }
    static void operator delete(void *frame) { arena_top = (char *)frame; }
    Generator get_return_object() {
      return {__builtin_coro_promise(this, alignof(promise_type), true)};
    }
    Pause initial_suspend() { return {}; }
    Pause final_suspend() noexcept { return {}; }
    Pause yield_value(u32 x) { return value = x, Pause{}; }
    void return_void() {}
    void unhandled_exception() {}
  };
  void *frame;
  u32 drain(u32 x) {
    while (__builtin_coro_resume(frame), !__builtin_coro_done(frame))
      x += ((promise_type *)__builtin_coro_promise(frame, alignof(promise_type), false))->value;
    __builtin_coro_destroy(frame);
    return x;
  }
};
"""

COROUTINES_STATE = """\
alignas(64) char arena[1 << 20];
char *arena_top = arena;
"""

MAIN = """\
int main(void) {
  run();
  return 0;
}
"""

# The generated functions share their state, so one thread or process runs at a time.
THREADS = """\
C_LINKAGE int pthread_create(unsigned long *, const void *, void *(*)(void *), void *);
C_LINKAGE int pthread_join(unsigned long, void **);
static void *thread(void *unused) {
  run();
  return unused;
}
int main(void) {
  for (int i = 0; i < 2; i++) {
    unsigned long id;
    pthread_create(&id, 0, thread, 0);
    pthread_join(id, 0);
  }
  return 0;
}
"""

CHILDREN = """\
C_LINKAGE int fork(void);
C_LINKAGE int execl(const char *, const char *, ...);
C_LINKAGE int wait(int *);
int main(int argc, char **argv) {
  if (argc == 1 && !fork()) {
    run();
    execl(argv[0], argv[0], "again", (char *)0);
    return 1;
  }
  wait(0);
  run();
  return 0;
}
"""

START = """\
/* A PIE with no loader applies its own relocations, which are all relative. */
static void relocate(void) {
#ifdef __PIE__
  extern __attribute__((visibility("hidden"))) long __ehdr_start[], _DYNAMIC[];
  long base = (long)__ehdr_start, table = 0, size = 0;
  for (long *tag = _DYNAMIC; *tag; tag += 2) {
    table = *tag == 7 ? tag[1] : table;
    size = *tag == 8 ? tag[1] : size;
  }
  for (long *entry = (long *)(base + table); size > 0; size -= 24, entry += 3)
    if (entry[1])
      *(volatile long *)(base + entry[0]) = base + entry[2];
  __asm__ volatile("" ::: "memory");
#endif
}
#ifdef __x86_64__
C_LINKAGE __attribute__((force_align_arg_pointer)) void _start(void) {
  relocate();
  run();
  __asm__ volatile("syscall" ::"a"(60), "D"(0));
}
#else
C_LINKAGE void _start(void) {
  relocate();
  run();
  __asm__ volatile("mov x0, 0; mov x8, 93; svc 0");
}
#endif
"""
