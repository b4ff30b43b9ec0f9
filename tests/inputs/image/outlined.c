volatile int sink;

__attribute__((noinline)) void note(int x) { sink += x; }

#define NOTES(x) note(x), note(x + 1), note(x + 2), note(x + 3), note(x + 4), note(x + 5)

/* Partial inlining copies the test into run, and makes a new function of the rest. */
void guarded(int x) {
  if (x & 1)
    NOTES(x), NOTES(x * 2), NOTES(x * 3), NOTES(x * 4);
}

int run(void) {
  for (int i = 0; i < sink + 50 && i < 50; i++)
    guarded(i);
  return 0;
}
