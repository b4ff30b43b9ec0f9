// What makes data a jump table, and where one ends. Each case falls into the next.
#include "../bolt/macros.inc"
  .text

function _start
  jmp elsewhere
end _start

function elsewhere
  inc %eax
.Linside_elsewhere:
  ret
end elsewhere

// In the entries, 0 is the function's start, 1 to 3 are its cases, and 9 is its end.
.macro cases name
1:inc %eax
2:inc %eax
3:ret
9:
end \name
  int3
.endm

.macro pointers name, section, entries:vararg
function \name
0:je 4f
  jmp *5f(,%rdi,8)
4:nop
  cases \name
  .pushsection \section
5:.quad \entries
  .popsection
.endm

pointers two_cases, .rodata, 1b, 2b, 0
pointers start_and_case, .rodata, 0b, 2b, 0
pointers case_and_start, .rodata, 2b, 0b, 3b, 0
pointers end_and_case, .rodata, 9b, 1b, 0
pointers start_twice, .rodata, 0b, 0b, 0
pointers edges_then_case, .rodata, 0b, 9b, 0b, 3b, 0
pointers one_case, .rodata, 2b, 0
pointers one_case_twice, .rodata, 2b, 2b, 0
pointers case_after_gap, .rodata, 1b, 2b, 0, 3b, 0
pointers case_and_stranger, .rodata, 1b, elsewhere, 2b, 0
pointers writable, .data, 1b, 3b, 0
pointers before_next_table, .rodata, 1b, 2b
pointers last_in_section, .rodata, 2b, 3b

// Pointers to this function and to the next.
function start_and_end
0:je 1f
  jmp *5f(,%rdi,8)
1:ret
9:
end start_and_end
  .pushsection .data
5:.quad 0b, 9b, 0
  .popsection

// The second table starts where the first could go on.
function two_tables
  je 4f
  jmp *5f(,%rdi,8)
4:jmp *6f(,%rdi,8)
7:nop
8:nop
  cases two_tables
  .pushsection .data
5:.quad 7b, 8b, 1b
6:.quad 2b, 3b, 0
  .popsection

// Of the table's symbols, the one that has a size bounds it.
function two_symbols
  jmp *sized_name(,%rdi,8)
7:nop
  cases two_symbols
  .pushsection .data
first_name:
sized_name:
last_name:
  .quad 7b, 1b, 2b, 3b, 0
  .size sized_name, 24
  .popsection

.macro distances name, entries:vararg
function \name
0:lea 5f(%rip), %rcx
  movslq (%rcx,%rdi,4), %rax
  add %rcx, %rax
  jmp *%rax
  nop
  cases \name
  .pushsection .rodata.distances, "a"
5:.irp entry, \entries
  .long \entry - 5b
  .endr
  .popsection
.endm

distances near_cases, 1b, 3b
distances near_start, 0b, 2b, 3b
distances near_end, 9b, 2b

// Jumps that differ from a table's in one thing. Their data would do for one.
.macro almost name, first, second, third, jump
function \name
  je 4f
  \first
  \second
  \third
  \jump
4:nop
  cases \name
  .pushsection .data
5:.quad 1b, 2b, 0
  .popsection
.endm

almost other_scale, , , , "jmp *5f(,%rdi,4)"
almost with_base, , , , "jmp *5f(%rsi,%rdi,8)"
almost loaded, "mov 5f(,%rdi,8), %rax", nop, , "jmp *%rax"
almost overwritten, "mov 5f(,%rdi,8), %rax", "inc %eax", , "jmp *%rax"
almost copied, "mov 5f(,%rdi,8), %rcx", "mov %rcx, %rax", , "jmp *%rax"
almost after_pop, "pop %rbx", , , "jmp *5f(,%rdi,8)"
almost after_leave, leave, , , "jmp *%rax"
almost wrong_kind, "lea 5f(%rip), %rcx", "movslq (%rcx,%rdi,4), %rax", "add %rcx, %rax", "jmp *%rax"

function in_zeros
  je 1f
  jmp *zeros(,%rdi,8)
  cases in_zeros

function in_no_section
  je 1f
  jmp *8(,%rdi,8)
  cases in_no_section

// Only its one block makes it simple.
function one_block
  jmp *%rax
end one_block

// Data holds a label that is no case.
function held_label
  inc %eax
4:inc %eax
  cases held_label
  .pushsection .data
  .quad 4b, 0
  .popsection

// A pointer that cannot change leads into another function.
function fixed_elsewhere
  je 1f
  jmp *5f(%rip)
  cases fixed_elsewhere
  .pushsection .rodata.fixed, "a"
5:.quad .Linside_elsewhere
  .popsection

function fixed_to_start
0:je 1f
  jmp *5f(%rip)
  cases fixed_to_start
  .pushsection .rodata.fixed, "a"
5:.quad 0b
  .popsection

// Each fragment's table leads into the other.
function split
  je split.cold
  jmp *5f(,%rdi,8)
.Lhot_case:
  nop
  cases split
  .pushsection .data
5:.quad 1b, .Lcold_case, 2b, 0
  .popsection

function split.cold, local
  jmp *5f(,%rdi,8)
  nop
.Lcold_case:
  nop
  cases split.cold
  .pushsection .data
5:.quad 1b, .Lhot_case, 3b, 0
  .popsection

function last
  ret
end last

  .bss
zeros: .zero 16
