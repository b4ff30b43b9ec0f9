// Walks its own frame pointers, so that the recorder's stacks can be compared with real ones.
// Each `report` prints the return addresses that it finds, and then branches to `reported`.
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>

#define NOINLINE __attribute__((noinline))

void *outermost; // The last frame before libc's, which may have no frame pointer.
volatile int sink;

NOINLINE void reported(void) { sink++; }

NOINLINE void report(void) {
  for (void **frame = (void **)__builtin_frame_address(0);; frame = (void **)frame[0]) {
    printf("%lx ", (unsigned long)frame[1]);
    if (frame == outermost)
      break;
  }
  puts("");
  reported();
  sink++;
}

NOINLINE int recurse(int depth) {
  depth ? (void)recurse(depth - 1) : report();
  return sink++;
}

NOINLINE int tail_call(int depth) { __attribute__((musttail)) return recurse(depth); }

int frameless(int (*callee)(int), int argument) __asm__("frameless");
__asm__(".text; .globl frameless; .type frameless, %function; frameless:\n"
#ifdef __x86_64__
        "push %rax; mov %rdi, %rax; mov %esi, %edi; call *%rax; pop %rcx; ret\n"
#else
        "str x30, [sp, -16]!\n mov x2, x0\n mov w0, w1\n blr x2\n ldr x30, [sp], 16\n ret\n"
#endif
        ".size frameless, . - frameless");

static int compare(const void *a, const void *b) {
  outermost = __builtin_frame_address(0);
  report();
  return *(const int *)a - *(const int *)b;
}

// Every level calls setjmp at the same place, and the jump skips the innermost two.
static jmp_buf levels[5];
NOINLINE void jump_from(int depth) {
  if (setjmp(levels[depth]))
    report();
  else if (depth < 4)
    jump_from(depth + 1);
  else
    longjmp(levels[2], 1);
  sink++;
}

#ifdef __cplusplus
struct Guard {
  ~Guard() { report(); }
};

// Unwinding passes activations of the same function that have no handler at their call.
NOINLINE void throw_from(int depth) {
  if (depth == 5)
    throw depth;
  if (depth == 1) {
    try {
      throw_from(depth + 1);
    } catch (int) {
      report();
    }
  } else if (depth >= 3) {
    Guard guard;
    throw_from(depth + 1);
  } else {
    throw_from(depth + 1);
  }
  sink++;
}
#endif

int main(void) {
  int numbers[] = {3, 1, 2};
  qsort(numbers, 3, sizeof *numbers, compare);
  outermost = __builtin_frame_address(0);
  recurse(3);
  tail_call(1);
  frameless(recurse, 1);
  jump_from(0);
#ifdef __cplusplus
  throw_from(0);
#endif
  report();
  return 0;
}
