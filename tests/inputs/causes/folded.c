volatile int sink;

/* Each copy has a line of its own. */
#define COPY(n) __attribute__((noinline)) void copy##n(int x) { sink += x; }
COPY(0)
COPY(1)
COPY(2)
COPY(3)
COPY(4)
COPY(5)
COPY(6)
COPY(7)
COPY(8)
COPY(9)
COPY(10)
COPY(11)
COPY(12)
COPY(13)
COPY(14)
COPY(15)
COPY(16)
COPY(17)
COPY(18)
COPY(19)

#define FIVE(a, b, c, d, e) copy##a(i), copy##b(i), copy##c(i), copy##d(i), copy##e(i)

int run(void) {
  for (int i = 0; i < 10; i++) {
    FIVE(0, 1, 2, 3, 4), FIVE(5, 6, 7, 8, 9);
    FIVE(10, 11, 12, 13, 14), FIVE(15, 16, 17, 18, 19);
  }
  return 0;
}
