// llvm-bolt makes a fragment of each block. Linked twice over, with and without SECOND.
#include "macros.inc"
  .text
#ifdef SECOND
  .file "second.c"
#else
  .file "first.c"

function _start
  call caller
  hlt
end _start

function caller
  call second_entry
1:call twin
  dec %eax
  jne 1b
  ret
end caller

function entered
  inc %eax
  inc %eax
  inc %eax
  .globl second_entry
second_entry:
  dec %eax
  nopl 0(%rax)
  call twin
  ret
end entered

// llvm-bolt leaves this one where it is.
function skipped
  call second_entry
  test %eax, %eax
  je 1f
  inc %eax
1:ret
end skipped

// The second block becomes a conditional tail call, and is deleted.
function tail_calls
  test %edi, %edi
  jne 1f
  jmp entered
1:jmp caller
end tail_calls

function internal_call
  call 1f
  ret
1:inc %eax
  ret
end internal_call
#endif

function twin, local
  test %edi, %edi
  je 1f
  .rept 8
  inc %eax
  .endr
1:ret
end twin
