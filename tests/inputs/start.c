// The entry point of every -nostdlib fixture. It is in C so that it has line information.
#ifdef __cplusplus
extern "C" {
#endif

int run(void);

#if defined(__x86_64__)
__attribute__((force_align_arg_pointer)) void _start(void) {
  run();
  __asm__ volatile("syscall" ::"a"(60), "D"(0));
}
#elif defined(__aarch64__)
void _start(void) {
  run();
  __asm__ volatile("mov x0, 0; mov x8, 93; svc 0");
}
#endif

#ifdef __cplusplus
}
#endif
