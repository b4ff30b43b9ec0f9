// What is particular to AArch64. Nothing here is ever run.
#include "macros.inc"
  .text

function _start
  bl .Lveneer
  bl far
  bl .Lunnamed
  ret
end _start

function signed_return
  paciasp
  cbz w0, 1f
  tbz w0, #3, 1f
  b.ne 1f
.Lcall:
  bl _start
1:
.Lretaa:
  retaa
end signed_return

// The island's words would decode as branches to the `add`s after it.
function island
  ldr x0, 1f
  adr x1, 1f
  cbz x0, 2f
  b 2f
1:.word 0x14000003, 0x14000003
2:add x0, x0, #1
  add x0, x0, #1
  add x0, x0, #1
  ret
end island

// BOLT finds the case that `adr` names, and no other.
function jump_table
  adrp x9, .Lcases
  add x9, x9, :lo12:.Lcases
  adr x10, 2f
  ldrb w11, [x9, x0]
  add x10, x10, x11, lsl #2
  br x10
  nop
2:add x0, x0, #1
3:add x0, x0, #1
  ret
end jump_table

function label_in_data
  add x0, x0, #1
.Lheld:
  ret
end label_in_data

function traps
  cbz w0, 1f
  brk #1
1:cbz w1, 2f
  udf #0
2:svc #0
  ret
end traps

function after_epilogue
  cbz w0, 1f
  ldp x29, x30, [sp], #16
  br x1
1:ret
end after_epilogue

function after_single_restore
  cbz w0, 1f
  ldr x30, [sp], #16
  br x1
1:ret
end after_single_restore

function after_prologue
  cbz w0, 1f
  stp x29, x30, [sp, #-16]!
  ldr x30, [sp]
  br x1
1:ret
end after_prologue

function after_spill
  cbz w0, 1f
  ldr x1, [sp]
  ldr x30, [x0]
  br x1
1:ret
end after_spill

function conditional_tail_call
  cbz w0, .Lentry
  b 1f
1:ret
end conditional_tail_call

function entered
  add x0, x0, #1
.Lentry:
  add x0, x0, #1
.Ltaken:
  ret
end entered

function takes_address
  adr x0, .Ltaken
  ret
end takes_address

// A linker's stub, with no symbol.
.Lveneer:
  adrp x16, entered
  add x16, x16, :lo12:entered
  br x16

function last
  ret
end last

// It is called, so it is not padding.
.Lunnamed:
  ret

// Out of a call's range, so the linker adds a thunk.
  .section .far, "awx"
function far
  ret
end far

  .section .rodata
.Lcases: .byte 0, (3b - 2b) / 4
  .balign 8
  .quad .Lheld
