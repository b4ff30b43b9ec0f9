// Spends most of its time in another unit, which the recipes build in other ways.
void spin(int rounds);

int run(void) {
  for (int i = 0; i < 20; i++)
    spin(i);
  return 0;
}
