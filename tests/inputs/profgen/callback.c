// Code outside the binary, which calls back into it. It is copied to a page at 0x70000000.
#include "fixture.h"

typedef void Callback(void);

static const volatile unsigned char code[] = {
    0x55, 0x48, 0x89, 0xe5, // push %rbp; mov %rsp, %rbp
    0xeb, 0x01, 0x90,       // a jump that stays outside
    0xff, 0xd7,             // call *%rdi
    0x5d, 0xc3,             // pop %rbp; ret
};

NOINLINE void helper(void) {
  ROLLED for (unsigned i = 0; i < 3; i++)
    sink = i;
}

NOINLINE void callback(void) {
  helper();
  sink = 0;
}

NOINLINE void caller(void (*outside)(Callback *)) {
  helper();
  outside(callback);
  helper();
}

int run(void) {
  unsigned char *page;
  register long flags __asm__("r10") = 0x32, file __asm__("r8") = -1, offset __asm__("r9") = 0;
  __asm__ volatile("syscall" // mmap: private, fixed, anonymous; read, write, execute
                   : "=a"(page)
                   : "a"(9), "D"(0x70000000), "S"(4096), "d"(7), "r"(flags), "r"(file), "r"(offset)
                   : "rcx", "r11", "memory");
  ROLLED for (unsigned i = 0; i < sizeof code; i++)
    page[i] = code[i];
  ROLLED for (unsigned round = 0; round < 16; round++)
    caller((void (*)(Callback *))page);
  return 0;
}
