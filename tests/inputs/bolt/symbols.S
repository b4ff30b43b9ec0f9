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

// The first landing pad is in the fragment before, so the table is read no further.
function thrower.cold, local
  nop
.Lcold_pad:
  ret
end thrower.cold

function thrower
  .cfi_startproc
  .cfi_personality 0x1b, sized
  .cfi_lsda 0x1b, .Lcall_sites
  inc %eax
.Lunread_pad:
  inc %eax
.Lcomputed:
  ret
  .cfi_endproc
end thrower

// In strict mode it is decoded though it is never sampled, and so starts a block in `thrower`.
function unsampled
  lea .Lcomputed(%rip), %rax
  jmp sized  // The one relocation in code.
end unsampled

// BOLT does not notice the same in the last entry.
  .cfi_startproc
  ret
function in_last_frame
  je 1f
  inc %eax
1:ret
end in_last_frame
  .cfi_endproc

  .section .gcc_except_table, "a"
.Lcall_sites:
  .byte 0x1b
  .long thrower.cold - .
  .byte 0xff, 1, 8
  .uleb128 0, 2, .Lcold_pad - thrower.cold, 0
  .uleb128 2, 2, .Lunread_pad - thrower.cold, 0
