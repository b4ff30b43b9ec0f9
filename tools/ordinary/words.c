/* Counts words with uthash. Much of the time goes to libc, which calls back. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <uthash.h>

struct word {
  char text[16];
  int count;
  UT_hash_handle hh;
};

static struct word *table;

static void count(const char *text) {
  struct word *word;
  HASH_FIND_STR(table, text, word);
  if (!word) {
    word = calloc(1, sizeof *word);
    strcpy(word->text, text);
    HASH_ADD_STR(table, text, word);
  }
  word->count++;
}

static int by_count(const void *a, const void *b) {
  const struct word *first = *(struct word *const *)a, *second = *(struct word *const *)b;
  int difference = second->count - first->count;
  return difference ? difference : strcmp(first->text, second->text);
}

int main(void) {
  unsigned state = 1;
  for (int i = 0; i < 600; i++) {
    char text[16];
    state = state * 1103515245 + 12345;
    snprintf(text, sizeof text, "w%x", (state >> 16) % (i + 1));
    count(text);
  }
  struct word **ranking = malloc(HASH_COUNT(table) * sizeof *ranking), **end = ranking;
  for (struct word *word = table; word; word = word->hh.next) *end++ = word;
  qsort(ranking, end - ranking, sizeof *ranking, by_count);
  puts(ranking[0]->text);
  return 0;
}
