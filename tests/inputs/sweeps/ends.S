// References to the first and last bytes of functions, and of their padding. For both machines.
#include "../bolt/macros.inc"
#ifdef __aarch64__
#define STEP add x0, x0, 1
#define BRANCH cbz w0,
#define JUMP b
#define CALL bl
#define ADDRESS(label) adr x1, label
#define INDIRECT br x1
#define TRAP brk 1
#else
#define STEP cltq
#define BRANCH je
#define JUMP jmp
#define CALL call
#define ADDRESS(label) lea label(%rip), %rax
#define INDIRECT jmp *%rax
#define TRAP ud2
#endif
  .text

// A call in the first block, a loop to the first byte, and each kind of call at a block's end.
function calls
  CALL last
1:BRANCH calls
  BRANCH 1b
  BRANCH last
2:CALL calls
3:BRANCH 2b
  BRANCH 3b
  CALL .Lbranched_to_2
  INDIRECT
4:JUMP 4b
end calls

function _start
  JUMP last
end _start

// .LNAME_1 is the second instruction, .LNAME_2 the last, and .LNAME_3 the end.
.macro target name, padding=0
function \name
  nop
.L\name\()_1:
  nop
.L\name\()_2:
  ret
.L\name\()_3:
end \name
  .rept \padding
  nop
  .endr
.L\name\()_4:
.endm

target branched_to
target computed
target held
target padding_called, 2
target padding_computed, 1
target padding_unused, 2

function brancher
  BRANCH .Lbranched_to_1
  CALL .Lpadding_called_3
  JUMP .Lbranched_to_2
end brancher

function computer
  ADDRESS(.Lcomputed_1)
  ADDRESS(.Lcomputed_2)
  ADDRESS(.Lpadding_computed_3)
  ADDRESS(held)
  ret
end computer

function own_start
  ADDRESS(own_start)
  BRANCH 1f
  STEP
1:ret
end own_start

function own_second
  nop
1:ADDRESS(1b)
  ret
end own_second

function own_last
  ADDRESS(1f)
1:ret
end own_last

// Which jumps join the block before them.
function joins
1:BRANCH 1b
  JUMP last
  BRANCH last
  JUMP 1b
  TRAP
  JUMP last
  JUMP 1b
  JUMP 1b
  TRAP
  JUMP 1b
  BRANCH 1b
  BRANCH 1b
  ret
  JUMP 1b
  STEP
end joins

function ends_in_branch
1:STEP
  BRANCH 1b
end ends_in_branch

// A symbol is at its end, in the padding.
function labelled_end
  BRANCH 1f
  STEP
1:ret
end labelled_end
end_label:
  nop

#ifndef __aarch64__
// Each is at an odd address.
  .balign 2, 0x90
  nop
function own_odd
  nop
1:ADDRESS(1b)
  ret
  nop
end own_odd

function own_twice
  mov $1f, %ecx
  ADDRESS(1f)
1:ret
end own_twice

  .balign 2, 0x90
  nop
function counted_loop
1:nop
  loop 1b
  ret
end counted_loop

// Its last bytes do not decode, and are not all zeros.
function undecodable
  BRANCH 1f
  STEP
1:ret
  .byte 6, 0
end undecodable
#endif

// Its first landing pad is in a later fragment, so the table is read no further.
function split
  .cfi_startproc
  .cfi_personality 0x1b, last
  .cfi_lsda 0x1b, .Lcall_sites
  BRANCH split.cold.0
  BRANCH split.warm
  STEP
.Lunread_pad:
  STEP
.Lrejoin:
  ret
  .cfi_endproc
end split

.irp name, split.cold.0, split.warm
function \name, local
  BRANCH 1f
  STEP
1:JUMP .Lrejoin
end \name
.endr

#ifdef __aarch64__
// Data in the middle, at the end, and after the end.
function islands
  BRANCH 1f
  ldr w0, 2f
1:JUMP 3f
island_label:
2:.word 0xd65f03c0
3:BRANCH 4f
  ADDRESS(5f)
4:ret
5:.word 0x14000001
end islands
  .word 0x14000001

// A relocation explains the address, so the function stays simple.
function own_page
  adrp x1, .Lown_page
  add x1, x1, :lo12:.Lown_page
.Lown_page:
  ret
end own_page
#endif

  .section .init, "ax"
function _init
  BRANCH 1f
  STEP
1:ret
end _init

function beside_init
  BRANCH 1f
  STEP
1:ret
end beside_init

  .text
function last
  ret
end last

  .data
  .quad held, .Lheld_1, .Lheld_2

  .section .gcc_except_table, "a"
.Lcall_sites:
  .byte 0xff, 0xff, 1, 8
  .uleb128 0, 1, split.warm - split, 0
  .uleb128 1, 1, .Lunread_pad - split, 0
