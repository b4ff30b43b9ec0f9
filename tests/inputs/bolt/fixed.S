// A jump through one fixed entry of a table.
#include "macros.inc"
  .text

function _start
  movslq .Ltable+4(%rip), %rax
  lea .Ltable(%rip), %rcx
  add %rcx, %rax
  jmp *%rax
1:inc %eax
2:ret
end _start

  .section .rodata
.Ltable: .long 1b - .Ltable, 2b - .Ltable, 2b - .Ltable
