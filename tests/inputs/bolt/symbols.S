// Symbols and unwind entries that end a function, and those that do not.
#include "macros.inc"
  .text

// With no size, it takes in a local label, and ends at a global one.
function _start
  inc %eax
local_label:
  inc %eax
  .globl global_label
global_label:
  inc %eax
  ret

function sized
  ret
end sized

// Each unwind entry with no symbol is a function.
  .rept 2
  .cfi_startproc
  je 1f
  inc %eax
1:ret
  .cfi_endproc
  .endr

// An unwind entry starts before it, and ends after its start.
  .cfi_startproc
  ret
function in_frame
  je 1f
  inc %eax
1:ret
end in_frame
  .cfi_endproc

// BOLT does not notice the same in the last entry.
  .cfi_startproc
  ret
function in_last_frame
  je 1f
  inc %eax
1:ret
end in_last_frame
  .cfi_endproc
