#include "calc.h"

static long fibonacci(long n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }

static long small_fibonacci(long n) { return fibonacci(n & 7); }

static long collatz(long n) {
  long steps = 0;
  for (n = (n & 63) + 1; n != 1; steps++) n = n % 2 ? 3 * n + 1 : n / 2;
  return steps;
}

static long digits(long n) {
  long count = 1;
  while (n /= 10) count++;
  return count;
}

static long (*const builtins[])(long) = {small_fibonacci, collatz, digits};

long execute(const struct instruction *code, long x) {
  long stack[32] = {0}, *top = stack;
  for (;; code++) {
    switch (code->op) {
    case PUSH: *++top = code->operand; break;
    case VARIABLE: *++top = x; break;
    case ADD: top--, top[0] += top[1]; break;
    case SUBTRACT: top--, top[0] -= top[1]; break;
    case MULTIPLY: top--, top[0] *= top[1]; break;
    case DIVIDE: top--, top[0] = top[1] ? top[0] / top[1] : 0; break;
    case NEGATE: *top = -*top; break;
    case CALL: *top = builtins[code->operand](*top); break;
    case END: return *top;
    }
  }
}
