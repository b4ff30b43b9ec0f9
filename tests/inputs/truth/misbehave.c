// Does what its argument names. `dlopen` also runs code that it has copied.
#include <dlfcn.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

static ucontext_t outer, inner;
static void nothing(int unused) {}
static void coroutine(void) { swapcontext(&inner, &outer); }

int main(int argc, char **argv) {
  const char *deed = argv[1];
  if (!strcmp(deed, "fault")) {
    signal(SIGSEGV, _exit);
    *(volatile int *)8 = 0;
  } else if (!strcmp(deed, "ignore")) {
    signal(SIGUSR1, SIG_IGN);
    raise(SIGUSR1);
  } else if (!strcmp(deed, "die")) {
    raise(SIGTERM);
  } else if (!strcmp(deed, "close")) {
    for (int descriptor = 3; descriptor < 1024; descriptor++)
      close(descriptor);
  } else if (!strcmp(deed, "spin")) {
    for (;;) {
    }
  } else if (!strcmp(deed, "coroutine")) {
    static char stack[1 << 16];
    getcontext(&inner);
    inner.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
    makecontext(&inner, coroutine, 0);
    swapcontext(&outer, &inner);
  } else if (!strcmp(deed, "dlopen")) {
    void *page = mmap(0, 4096, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(page, (void *)nothing, 32);
    mprotect(page, 4096, PROT_READ | PROT_EXEC);
    ((void (*)(int))page)(0);
    printf("%p\n", dlsym(dlopen("libm.so.6", RTLD_NOW), "cbrt"));
  } else {
    return 7;
  }
  return 0;
}
