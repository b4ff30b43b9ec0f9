/* An expression compiler and the stack machine that runs its code. */
enum op { PUSH, VARIABLE, ADD, SUBTRACT, MULTIPLY, DIVIDE, NEGATE, CALL, END };

struct instruction {
  enum op op;
  long operand;
};

long execute(const struct instruction *code, long x);
