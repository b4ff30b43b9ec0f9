// Functions that BOLT cannot follow, or that profref cannot vouch for.
#include "macros.inc"
  .text

function _start
  je 1f
  inc %eax
1:ret
end _start

function into_instruction
  je 1f+1
1:mov $0xc3c3c3c3, %eax
  ret
end into_instruction

function into_other_instruction
  je .Lmov+1
  inc %eax
  ret
end into_other_instruction

function victim
  je .Lmov
  inc %eax
.Lmov:
  mov $0, %eax
  ret
end victim

function undecodable
  je 1f
  inc %eax
1:.byte 0x06
  ret
end undecodable

// A function with a size starts inside it.
function outer
  je 1f
  inc %eax
1:nop
function nested
  ret
end nested
end outer

// An unwind entry starts before it, and ends after its start.
  .cfi_startproc
  ret
function overlapped
  je 1f
  inc %eax
1:ret
end overlapped
  .cfi_endproc

function last
  .cfi_startproc
  ret
  .cfi_endproc
end last
