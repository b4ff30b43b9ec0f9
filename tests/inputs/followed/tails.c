// A scanner whose states tail-call each other. Only `scan` is ever called from `run`.
#define KEEP __attribute__((noinline))

static volatile char text[] = "aa bbb c dddd ee f ggg hh iiiii j kk lll m nn ooo pppp q";
static volatile int words, blanks;

KEEP int among_blanks(int at);

KEEP int in_letters(int at) {
  while (text[at] > ' ')
    at++;
  words++;
  return text[at] ? among_blanks(at) : at;
}

KEEP int among_blanks(int at) {
  while (text[at] == ' ')
    at++, blanks++;
  return text[at] ? in_letters(at) : at;
}

KEEP int scan(int at) {
  words = 0;
  return in_letters(at);
}

int run(void) {
  int sum = 0;
  for (volatile int round = 0; round < 40; round++)
    sum += scan(0);
  return sum;
}
