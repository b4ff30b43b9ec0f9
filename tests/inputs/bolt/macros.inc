// `function NAME` and `end NAME` give a symbol its type and its size.
.macro function name, binding=globl
  .\binding \name
  .type \name, %function
\name:
.endm

.macro end name
  .size \name, . - \name
.endm
