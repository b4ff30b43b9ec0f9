/* Recursive descent, a switch, calls through pointers, and two units. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "calc.h"

struct parser {
  const char *text;
  struct instruction *out;
};

static void sum(struct parser *p);

static void emit(struct parser *p, enum op op, long operand) {
  *p->out++ = (struct instruction){op, operand};
}

static int accept(struct parser *p, char wanted) {
  while (*p->text == ' ') p->text++;
  return *p->text == wanted && p->text++;
}

static void factor(struct parser *p) {
  static const char functions[] = "fcd";
  if (accept(p, '-')) {
    factor(p);
    emit(p, NEGATE, 0);
  } else if (accept(p, '(')) {
    sum(p);
    if (!accept(p, ')')) abort();
  } else if (accept(p, 'x')) {
    emit(p, VARIABLE, 0);
  } else if (strchr(functions, *p->text)) {
    long function = strchr(functions, *p->text++) - functions;
    factor(p);
    emit(p, CALL, function);
  } else {
    emit(p, PUSH, strtol(p->text, (char **)&p->text, 10));
  }
}

static void product(struct parser *p) {
  factor(p);
  for (int times; (times = accept(p, '*')) || accept(p, '/');) {
    factor(p);
    emit(p, times ? MULTIPLY : DIVIDE, 0);
  }
}

static void sum(struct parser *p) {
  product(p);
  for (int plus; (plus = accept(p, '+')) || accept(p, '-');) {
    product(p);
    emit(p, plus ? ADD : SUBTRACT, 0);
  }
}

int main(void) {
  static const char *const formulas[] = {
      "f(x) + 3 * (x - 1)", "c(x * x + 7) / (d(x * 1000) + 1)", "-(x + (2 * (x - f(x / 3))))"};
  long total = 0;
  for (int round = 0; round < 90; round++) {
    struct instruction code[64];
    struct parser parser = {formulas[round % 3], code};
    sum(&parser);
    emit(&parser, END, 0);
    for (long x = 0; x < 8; x++) total += execute(code, x + round);
  }
  printf("%ld\n", total);
  return 0;
}
