// Runs SQL in a new database in memory, again and again: sqlite SCRIPT ROUNDS
#include <stdio.h>
#include <stdlib.h>

#include "sqlite3.h"

int main(int argc, char **argv) {
  static char script[1 << 16];
  FILE *file = argc == 3 ? fopen(argv[1], "rb") : NULL;
  if (!file || !fread(script, 1, sizeof script - 1, file)) {
    fprintf(stderr, "usage: %s SCRIPT ROUNDS\n", argv[0]);
    return 2;
  }
  for (int round = atoi(argv[2]); round; round--) {
    sqlite3 *database;
    if (sqlite3_open(":memory:", &database) || sqlite3_exec(database, script, NULL, NULL, NULL)) {
      fprintf(stderr, "%s\n", sqlite3_errmsg(database));
      return 1;
    }
    sqlite3_close(database);
  }
  return 0;
}
