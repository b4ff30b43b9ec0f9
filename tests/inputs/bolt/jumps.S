// Indirect jumps. Each case falls into the next, so only its table shows where it starts.
#include "macros.inc"
  .text

function _start
  ret
end _start

function distances
  lea .Ldistances(%rip), %rcx
  movslq (%rcx,%rdi,4), %rax
  add %rcx, %rax
.Lswitch:
  jmp *%rax
.Ld0: inc %eax
.Ld1: inc %eax
  .rept 16
  nop
  .endr
.Ld2: ret
end distances

// Read from the start of the table before, its entries would lead into `distances`.
function neighbour
  nop
.Ln0: nop
.Ln1: nop
  lea .Lneighbour(%rip), %rax
  movslq (%rax,%rdi,4), %rdx
  add %rdx, %rax
  jmp *%rax
end neighbour

function pointers
  test %edi, %edi
  js .Lp2
  jmp *.Lpointers(,%rdi,8)
.Lp0: inc %eax
.Lp1: inc %eax
.Lp2: ret
end pointers

function loaded_pointer
  mov .Lloaded(,%rdi,8), %rax
  inc %ecx
  jmp *%rax
.Ll0: inc %eax
.Ll1: ret
end loaded_pointer

// The table is found, but not in the block of the jump.
function hoisted_base
  lea .Lhoisted(%rip), %rcx
.Lh0: inc %edi
.Lh1: movslq (%rcx,%rdi,4), %rax
  add %rcx, %rax
  jmp *%rax
end hoisted_base

function hoisted_pointer
  mov .Lhoisted_pointers(,%rdi,8), %rax
.Lq0: inc %edi
.Lq1: jmp *%rax
end hoisted_pointer

// One entry and the function's end make a table; one entry alone does not.
function one_case
  jmp *.Lone_case(,%rdi,8)
  nop
.Lo0: ret
.Lo_end:
end one_case
  int3

function not_a_table
  jmp *.Lnot_a_table(,%rdi,8)
  nop
.Lt0: ret
end not_a_table

// The table's symbol ends before its third entry.
function sized_table
  jmp *two_entries(,%rdi,8)
.Ls0: inc %eax
.Ls1: inc %eax
.Ls2: ret
end sized_table

function unknown_jump
  test %edi, %edi
  je 1f
  jmp *%rsi
1:ret
end unknown_jump

function after_epilogue
  test %edi, %edi
  je 1f
  pop %rbp
  jmp *%rsi
1:ret
end after_epilogue

function only_jump
  lea 1f(%rip), %rax
  jmp *%rsi
1:
end only_jump

function through_variable
  je 1f
  jmp *variable(%rip)
1:ret
end through_variable

function through_zeros
  je 1f
  jmp *zeros(%rip)
1:ret
end through_zeros

function through_constant
  je 1f
  jmp *.Lconstant(%rip)
1:inc %eax
.Lc0: ret
end through_constant

function constant_tail_call
  je 1f
  jmp *.Lconstant_callee(%rip)
1:ret
end constant_tail_call

function callee
  inc %eax
.Lcallee_entry:
  ret
end callee

function function_array
  je 1f
  jmp *.Lfunctions(,%rdi,8)
1:ret
end function_array

function computed_goto
  lea 1f(%rip), %rax
  inc %ecx
1:ret
end computed_goto

function absolute_goto
  mov $1f, %eax
  inc %ecx
1:ret
end absolute_goto

// A table that leads into both fragments.
function split
  jmp *.Lsplit(,%rdi,8)
.Lw0: inc %eax
.Lw1: ret
end split

function split.cold, local
  inc %eax
.Lw2: ret
end split.cold

function last
  ret
end last

  .section .rodata
  .balign 8
.Ldistances: .long .Ld0 - .Ldistances, .Ld1 - .Ldistances, .Ld2 - .Ldistances
.Lneighbour: .long .Ln0 - .Lneighbour, .Ln1 - .Lneighbour
.Lhoisted: .long .Lh0 - .Lhoisted, .Lh1 - .Lhoisted
  .balign 8
.Lpointers: .quad .Lp0, .Lp1, .Lp2
.Lloaded: .quad .Ll0, .Ll1
.Lhoisted_pointers: .quad .Lq0, .Lq1
.Lone_case: .quad .Lo0, .Lo_end
.Lnot_a_table: .quad .Lt0, 0
two_entries: .quad .Ls0, .Ls1
  .size two_entries, 16
  .quad .Ls2
.Lconstant: .quad .Lc0
.Lconstant_callee: .quad .Lcallee_entry
.Lfunctions: .quad _start, last
.Lsplit: .quad .Lw0, .Lw2, .Lw1

  .data
variable: .quad last
  .bss
zeros: .zero 8
