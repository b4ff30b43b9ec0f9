volatile int sink;

__attribute__((noinline)) void leaf(int x) { sink += x; }

int run(void) {
  for (int i = 0; i < 200; i++)
    leaf(i);
  return 0;
}

/* The linker drops this, and leaves its DWARF at address 0. From there it reaches into run. */
void unused(void) {
  sink = 1;
  __asm__ volatile(".fill 5024, 1, 0x90");
}
