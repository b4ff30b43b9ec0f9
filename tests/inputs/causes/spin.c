static volatile int sink;

void spin(int rounds) {
  while (rounds--)
    if (rounds & 1)
      sink = rounds;
}
