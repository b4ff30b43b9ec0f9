// What starts a block, and what ends one. Nothing here is ever run.
#include "macros.inc"
  .text

function _start
  call leaf
  call leaf
.Lafter_calls:
  hlt
  ret
end _start

function leaf
  nop
.Lleaf_ret:
  ret
end leaf

function diamond
  test %edi, %edi
.Lchoice:
  je .Lelse
  inc %eax
.Lelse:
  dec %eax
  jne .Lelse
.Ldiamond_ret:
  ret
end diamond

// The conditional branch and the jump end one block.
function two_way
  test %edi, %edi
  je 1f
  jmp 2f
1:inc %eax
2:ret
  jmp 1b
end two_way

// Each call ends its block, for a different reason.
function caller
  .cfi_startproc
  .cfi_personality 0x1b, leaf
  .cfi_lsda 0x1b, .Lcall_sites
.Lcall:
  call leaf
.Lloop:
  call leaf
.Lmid_block:
  call leaf
.Lentry:
  call leaf
.Lpad:
  dec %eax
.Lno_call:
  dec %eax
  jne .Lno_call
.Lback_edge:
  jne .Lloop
.Lrecursion:
  call caller
.Lcaller_ret:
  ret
  .cfi_endproc
end caller

function enters_caller
  jmp .Lentry
end enters_caller

function tail_calls
  test %edi, %edi
  jne leaf
  jmp 1f
1:jmp leaf
  jmp 1b
  inc %eax
  jmp tail_calls
end tail_calls

function traps
  test %edi, %edi
  je 1f
  ud2
  jmp 2f
1:int3
  syscall
2:ud2
  ret
end traps

// A branch to the padding is how compilers write __builtin_unreachable.
function unreachable
  test %edi, %edi
  jne 1f
  inc %eax
  ret
1:
end unreachable
  int3

// With no padding, the same branch is a tail call.
function into_next
  test %edi, %edi
  jne 1f
  inc %eax
  ret
1:
end into_next

function past_lock
  test %edi, %edi
  je 1f
  lock
1:incl (%rsi)
  ret
end past_lock

function internal_call
  call 1f
  inc %eax
1:pop %rax
  ret
end internal_call

// Symbols inside a function are entry points.
function labelled
  inc %eax
local_label:
  inc %eax
  .globl global_label
global_label:
  inc %eax
function inner
  inc %eax
end inner
.Ltaken:
  inc %eax
.Lrelocated:
  ret
end labelled

function takes_address
  lea .Ltaken(%rip), %rax
  mov $.Lrelocated, %eax
  ret
end takes_address

function split
  test %edi, %edi
  jne split.cold
  inc %eax
.Lrejoin:
  ret
end split

function split.cold, local
  dec %eax
  je 1f
  dec %eax
1:jmp .Lrejoin
end split.cold

// BOLT gives up on this instruction.
function counted_loop
1:inc %eax
  loop 1b
  ret
end counted_loop

// Code follows this one, with no symbol.
function dirty_padding
  je 1f
  inc %eax
1:ret
end dirty_padding
.Ldirt:
  inc %eax
  ret

function clean_padding
  je 1f
  inc %eax
1:ret
end clean_padding
.Lpadding:
  jmp 1f
  nopl 0(%rax)
  .zero 3
1:

// Its last zero is half an instruction.
function ends_in_zeros
  je 1f
  inc %eax
1:ret
  .zero 3
end ends_in_zeros

function no_size
  je 1f
  inc %eax
1:ret

// The symbol says one byte, and the unwind table knows better.
function wrong_size
  .cfi_startproc
  je 1f
  inc %eax
1:ret
  .cfi_endproc
  .size wrong_size, 1

// It has unwind information, and no symbol.
.Lunnamed:
  .cfi_startproc
  je 1f
  inc %eax
1:ret
  .cfi_endproc


function last
  ret
end last

  .section .gcc_except_table, "a"
.Lcall_sites:
  .byte 0xff, 0xff, 1
  .uleb128 2f - 1f
1:.uleb128 0, 5, 0, 0
  .uleb128 .Lloop - caller, 5, .Lpad - caller, 0
2:
